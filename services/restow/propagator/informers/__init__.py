"""From watches of the hub and the members to the state that the other folders read.

- hub: bindings and clusters, with `resources`, `policies` and `job_ledgers` as its parts.
- member: one member's copies, with `dependencies` and `sent_kinds` as its parts.
- record, history: which objects are our copies, and whether their resource was deleted.
"""
