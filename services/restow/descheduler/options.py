"""The descheduler's own flags. Times are in seconds."""

from dataclasses import dataclass

from restow.model.errors import InputError
from restow.model.settings import Settings


@dataclass(frozen=True, slots=True)
class Options:
    threshold: float = 300
    interval: float = 120
    moves_per_minute: int = 120
    """0 sets no limit."""
    dry_run: bool = False

    def __post_init__(self) -> None:
        if self.interval <= 0:
            raise InputError("--descheduling-interval must be more than 0")
        if self.moves_per_minute < 0:
            raise InputError("--max-moves-per-minute must be 0, for no limit, or more")

    def threshold_for(self, settings: Settings) -> float:
        own = settings.unschedulable_threshold
        return self.threshold if own is None else own
