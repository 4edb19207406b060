"""`restow drain`: empty nodes while limiting how many volumes detach at once.

Start at `pool.drain`. `plan` and `checks` decide which pods go, `emptying` evicts them, and
`progress` collects the report. `cluster` watches the API server.
"""
