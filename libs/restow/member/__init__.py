"""Reads a member's objects, live or from files, into the `Inventory` that estimates use."""
