"""From a copy that a member no longer needs to its deletion or release.

- decision: why a copy is deleted, released or kept. The entry point.
- availability: how many of its replicas stay until other members have replaced them.
- removal: the requests that delete or release it.
- garbage_collection: when its pods have gone, so that its name can be used again.
"""
