"""Moved to descheduling.stuck."""

from restow.descheduling.stuck import DeschedulePatch, patch_of, take_out, withdrawal, without_room

__all__ = ["DeschedulePatch", "patch_of", "take_out", "withdrawal", "without_room"]
