"""Reads a member's objects into the `Inventory` that estimates are made from.

`live.py` watches a running member, `capture.py` saves one to a file, and `snapshot.py` reads that.
`workloads.py` turns a workload into an estimate request, and `offline.py` answers those of files.
"""
