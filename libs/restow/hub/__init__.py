"""A hub as the scheduler and the descheduler see it.

The hub's objects go in. For each binding a `SchedulingInput` comes out: everything that a decision
reads, except for the room in the members (see `restow.estimates`).

- What is watched? `informers` has `Hub`, the entry point. `bindings` reads and patches bindings.
- What does a workload need in each member? `workloads` works that out, after `overrides`.
  On a live hub, `workload_cache` watches the workloads and remembers the result.
- Which replicas are placed but not running yet? `reservations`.
- Which workloads must a Service stay with? `anchors`.
"""
