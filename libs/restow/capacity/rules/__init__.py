"""kube-scheduler's filters, with a module for each. `table.py` lists them in order.

A rule reads the pod and the cluster from a `CycleState`, and adds its limits to that state.
"""
