"""A hub as the scheduler and the descheduler see it. `informers.Hub` is the entry point.

The hub's objects go in. For each binding a `SchedulingInput` comes out: everything that a decision
reads, except for the room in the members (see `restow.estimates`).
"""
