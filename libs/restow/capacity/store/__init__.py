"""Holds a cluster's objects in the form that the rules read fastest. Start at `cluster.py`."""
