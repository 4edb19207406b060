"""gRPC between Restow's services. Estimate requests and reservations go in; estimates come out.

- How is an estimator called? `pool` keeps a `link` to each member's estimator, at the address that
  `locate` finds. A link reconnects, and makes its calls through a `client` on a `channel`.
- How is a service served? `server`. `tls` loads the certificates of both ends.
- What is sent? `messages` converts Restow's messages (`v1`), and `karmada` converts Karmada's.
- `errors`, `limits` and `locate` do not import gRPC, so that offline commands can use them.
"""
