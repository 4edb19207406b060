"""From the dispatchers' reports on copies to the status of a binding and of its resource.

- controller: `aggregatedStatus`, and the FullyApplied and Healthy conditions. The entry point.
- dependencies: which dependencies of a workload are missing in a member.
- jobs: the status of work that runs to completion.
"""
