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
    """Never earlier than they really got stuck."""
    cause: StuckCause = StuckCause.UNSCHEDULABLE


class StuckReport(View):
    """Every number is from one look at the member."""

    asked: int
    """The replicas that the member's copy asks for."""
    floor: int
    """The lowest count of replicas that removes no pod with a node."""
    stuck: tuple[StuckReplicas, ...]
    """The oldest first, whatever the threshold."""
    message: str = ""
    """What kube-scheduler or the quota said about the oldest."""
    rolling: bool = False
    """A rollout is under way, so a lower count would cost running pods of another revision."""
    ordered: bool = False
    """Lowering the count removes the highest ordinals, whether they run or not."""
    claims: bool = False
    """Its pods use persistent volume claims."""
    changing: bool = False
    """The member has changed since this look, and another report follows."""

    @property
    def count(self) -> int:
        return sum(replicas.count for replicas in self.stuck)
