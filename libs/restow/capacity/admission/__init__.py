"""Predicts what the API server's admission makes of a pod template.

`chain.admit` takes an `EstimateRequest` and returns a `PodInfo`, which may carry a refusal. Each
other module models one admission step. `quota.py` also caps the count after the rules have run.
"""
