"""Local control planes made of Kubernetes' own programs, for the demo, playground and tests.

Start at `sandbox.open_sandbox`. `plane` is one cluster, and `fleet` a hub with members. `kubelet`
and `provisioner` stand in for nodes and storage. `story` is the demo.
"""
