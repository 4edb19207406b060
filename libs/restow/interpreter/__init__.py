"""Karmada's resource interpreter: an object goes in; its replicas, health or status come out.

- `interpreter` has the calls, and `hub` keeps an interpreter in step with a hub.
- `tiers` picks who implements an operation: a user's script (`customizations`, run by `lua`), the
  catalog (`predefined`), `builtin`, or a CRD's scale subresource (`definitions`).
- `conventions` judges kinds that none of those describe. `aggregation` merges statuses.
- `authoring` serves `restow interpret`.
"""
