"""How the tenants share the server. Each field is the flag of the same name."""

from dataclasses import dataclass

from restow.model.errors import InputError

MAX_BUDGET = 10_000


@dataclass(frozen=True, kw_only=True)
class FairnessSettings:
    budget: int = 100
    lendable_percent: int = 50
    borrowing_limit_percent: int = 100

    def __post_init__(self) -> None:
        if not 1 <= self.budget <= MAX_BUDGET:
            raise InputError(f"--budget must be from 1 to {MAX_BUDGET}")
        if not 0 <= self.lendable_percent <= 100:
            raise InputError("--lendable-percent must be from 0 to 100")
        if not 0 <= self.borrowing_limit_percent <= 100_000:
            raise InputError("--borrowing-limit-percent must be from 0 to 100000")
