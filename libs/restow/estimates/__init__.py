"""Asks the estimators how much room each member has for a batch of bindings.

`SchedulingInput`s go in. A `CapacitySnapshot` comes out, which gives each binding's `Room`.

- Who starts a snapshot, and sends the reservations to the estimators? `client`.
- Where does a binding's room come from, and when is it asked for again? `snapshot`.
- How do earlier decisions reduce the room of later ones? `assumed`.
- Who answers: a live estimator or a saved member? When is one skipped as slow? `sources`.
"""
