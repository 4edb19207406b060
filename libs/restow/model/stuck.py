"""What a member reports about one workload's stuck replicas. Times are seconds since the epoch."""

from enum import StrEnum

from restow.model.view import View


class StuckCause(StrEnum):
    UNSCHEDULABLE = "Unschedulable"
    QUOTA = "QuotaExceeded"


class StuckReplicas(View):
    """Replicas that got stuck in the same way at the same time."""

    count: int
    since: float
    """When they got stuck. In doubt it errs late, so that the threshold is never cut short."""
    cause: StuckCause = StuckCause.UNSCHEDULABLE


class StuckReport(View):
    """One workload's stuck replicas in one member. All numbers are from the same moment."""

    asked: int
    """The replicas that the member's copy asks for."""
    floor: int
    """The lowest replica count that the copy can be scaled to without losing a scheduled pod."""
    stuck: tuple[StuckReplicas, ...]
    """All stuck replicas, oldest first, even those that have not reached the threshold."""
    message: str = ""
    """The message of kube-scheduler or of the quota about the oldest stuck replica."""
    rolling: bool = False
    """A rollout is under way, so a lower count would cost running pods of another revision."""
    ordered: bool = False
    """Lowering the count removes the highest ordinals, whether they run or not."""
    claims: bool = False
    """Whether the workload's pods use persistent volume claims."""
    changing: bool = False
    """The member has changed since this report was computed, and another report follows."""

    @property
    def count(self) -> int:
        return sum(replicas.count for replicas in self.stuck)
