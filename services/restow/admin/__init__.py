"""The work of the commands that change a hub: `install`, `membership`, `pause`, `rebalance`.

`apis`, `schemas`, `strictness` and `roles` build the manifests that `install` applies.
"""
