"""Give each tenant a fair share of an API server, through API Priority and Fairness.

Tenants go in (`sources`, `tenants`), and priority levels and flow schemas come out
(`objects`). `controller` keeps them applied, and `commands` has the one-off commands.
"""
