"""Karmada's resource interpreter: an object goes in; its replicas, health or status come out.

Start at `interpreter`. `tiers` picks who implements each operation.
"""
