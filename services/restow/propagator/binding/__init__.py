"""From a resource and the policies that select it to its binding, which the scheduler fills in.

- binder: which policy owns the resource, what its binding says, and when that goes.
- adoption: copies that run in members although the binding does not list them.
- eviction: when a binding leaves a member with a NoExecute taint.
- policy_warnings: events about the parts of a policy that have no effect.
"""
