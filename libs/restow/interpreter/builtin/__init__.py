"""Kubernetes' own kinds, interpreted in Python. `kinds` is the table that lists them."""
