"""Moved. Import these names from where they are defined."""

from restow.estimates.snapshot import Outcome, outcome
from restow.hub.reservations import growth
from restow.planner.source import by_priority

__all__ = ["Outcome", "by_priority", "growth", "outcome"]
