"""The work behind `restow plan`, `audit`, `status` and `explain`. Nothing here writes to a hub.

A hub, live or saved, and a user's files go in. Forecasts, findings and problems come out.

- What would happen if these files were applied? `plan`. It reads them with `manifests`, lays them
  over the hub (`overlay`), and finds the bindings that would change (`proposals`).
- Which hub? `source` reads a saved one, and `live_hub` a running one.
- Which shares do not fit in their members? `audit`.
- What is the fleet's state? `status`. What is wrong with one resource? `problems`.
"""
