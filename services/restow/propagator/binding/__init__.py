"""From a resource and the policies that select it to its binding, which the scheduler fills in.

- binder: which policy owns the resource, and what its binding says. The entry point.
- adoption: copies that run in members although the binding does not list them.
- eviction: when a binding leaves a member with a NoExecute taint.
- deletion: when the binding of a deleted resource is deleted.
- policy_warnings: events about the parts of a policy that have no effect.
"""
