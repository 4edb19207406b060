"""The scheduler: reads bindings, clusters and estimates, and writes each binding's shares.

`queue` says when a binding is decided, `cycle` how, and `writer` how the result reaches the hub.
`recorder` keeps and announces decisions, and `explain` and `grpc_service` show them to users.
The decisions themselves are in `restow.scheduling` and `restow.migration`.
"""
