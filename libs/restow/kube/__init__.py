"""A client for Kubernetes API servers. A kubeconfig goes in; raw JSON and cached views come out.

Start at `api`, or at `cache`: the informer, which runs a `watch`, which starts with a `listing`.
"""
