"""The work behind `restow plan`, `audit`, `status` and `explain`. Nothing here writes to a hub.

A hub, saved (`source`) or live (`live_hub`), and a user's files go in. `plan` lays the files over
the hub (`overlay`), and decides the bindings that would change (`proposals`).
"""
