"""Adds up the room on the nodes, within limits on topology domains such as zones.

`counting.count` takes the rules' `CycleState` and returns the fewest and the most replicas that
fit. `nested.py` solves the usual case, in which one key's domains lie within another's.
"""
