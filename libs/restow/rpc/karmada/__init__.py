"""Karmada's estimator service: generated stubs, and the conversion of its requests."""
