"""Decide which replicas should leave their cluster. No I/O.

In: a binding, its members' reports of stuck replicas, and the room in other clusters.
Out: a DeschedulePatch, which lowers shares or asks for a move. The scheduler places the replicas.
"""
