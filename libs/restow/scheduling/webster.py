"""Moved to shares.py."""

from restow.scheduling.shares import webster

__all__ = ["webster"]
