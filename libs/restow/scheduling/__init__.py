"""Decide where a binding's replicas should end up. No I/O.

In: a SchedulingContext (`context`), made of a binding, the clusters (`fleet`), their `room`, what
else is known of the workload (`binding_info`) and which replicas are ready (`readiness`).
Out: the Target shares, which `restow.migration` then approaches in safe steps.

`triggers`    Does the binding need a decision at all?
`target`      Runs the next four stages. Start reading here.
`filters`     Why was a cluster ruled out?
`scoring`     Why was one cluster preferred to another?
`spread`      Which clusters do the spread constraints allow together?
`assignment`  How many replicas does each chosen cluster get?
`messages`    What does the Scheduled condition say when scheduling fails?
"""
