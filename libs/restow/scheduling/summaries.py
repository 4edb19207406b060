"""Moved to scheduling.room."""

from restow.scheduling.room import Summaries, demand, free

__all__ = ["Summaries", "demand", "free"]
