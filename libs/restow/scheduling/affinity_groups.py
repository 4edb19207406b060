"""Moved to scheduling.triggers."""

from restow.scheduling.triggers import (
    as_applied,
    current_group,
    group_at,
    is_adopted,
    known_to_run,
    placement_changed,
)

__all__ = [
    "as_applied",
    "current_group",
    "group_at",
    "is_adopted",
    "known_to_run",
    "placement_changed",
]
