"""Holds a cluster's objects in the form that the rules read fastest.

Watch events go into the `ClusterStore` of `cluster.py`, which passes each to the table for its
kind: `nodes.py`, `pods.py`, `volumes.py` or `objects.py`. The rules read NumPy columns from these.
"""
