"""A client for Kubernetes API servers. A kubeconfig goes in; raw JSON and cached views come out.

- How is a request sent? `api`, with `kubeconfig` and `credentials`. It fails with one of `errors`.
- What is a kind's URL? `resources` has the well-known kinds, and `discovery` finds the others.
- How are objects kept current? `cache` is the informer. It runs a `watch`, which starts with a
  `listing`. `wire` and `protobuf` decode the responses.
- Who leads? `lease`. How are events recorded? `events`.
- `hub_config` reads settings that a hub stores, and `flowcontrol` builds FlowSchemas.
"""
