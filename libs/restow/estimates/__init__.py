"""Asks the estimators how much room each member has for a batch of bindings.

`SchedulingInput`s go into `client`. Out comes a `CapacitySnapshot`, with each binding's `Room`.
"""
