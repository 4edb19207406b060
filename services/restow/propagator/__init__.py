"""Bind resources to policies, copy them to members, and bring their status back to the hub.

A resource crosses binding/, the scheduler, execution/ and status/. cleanup/ removes copies,
cluster/ connects to members, and informers/ has the caches that all of them read.
"""
