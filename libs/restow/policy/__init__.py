"""What policies do to a resource, as pure functions: objects go in, decisions come out. No I/O.

- Is a policy valid? `reading`, and `support` for its warnings.
- Which policy owns a resource? `selection` and `ownership`.
- What binding results? `bindings`, and `adoption` for copies that already run.
- What does a member get? `shares`, `overrides`, and `parts` for Jobs.
- What happens when a member fails? `eviction` and `unready`.
"""
