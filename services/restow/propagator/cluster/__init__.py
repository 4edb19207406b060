"""From a Cluster object to a connection to its member, and back to the Cluster's status.

- connections: the connected members, and the tasks that run for each.
- controller: a Cluster's conditions, taints and finalizer.
- health, summary: whether a member is ready, and what its nodes offer.
"""
