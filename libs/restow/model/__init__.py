"""Typed views of Kubernetes and Karmada objects: JSON goes in, frozen records come out. No I/O.

- `view` decodes JSON. `meta`, `selectors` and `taints` serve every kind.
- The hub's objects are in `binding`, `state`, `cluster`, `policy`, `placement` and `override`.
- A member's objects are in `pod`, `node`, `storage` and `admission`.
- `settings` reads a policy's `restow.dev/…` annotations, and `pause` the record of pauses.
"""
