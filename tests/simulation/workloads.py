"""A workload's copy in one member, with its controller, after Kubernetes' rules."""

import math
from dataclasses import dataclass, field

from restow.estimator.stuck.report import LivePod, RefusedPods, StuckSince, WorkloadPods, carry_over
from restow.model.stuck import StuckCause


@dataclass(frozen=True)
class Revision:
    number: int
    cpu: int
    starts_in: int


@dataclass(eq=False)
class Pod:
    revision: Revision
    slot: int = 0
    node: str | None = None
    ready_at: float = math.inf
    stuck_since: float | None = None


@dataclass
class Copy:
    """`reconcile(now, allowed)` does one round, in which a quota allows that many new pods."""

    revision: Revision
    asked: int = 0
    pods: list[Pod] = field(default_factory=list)
    refused: list[RefusedPods] = field(default_factory=list)

    def ready(self, now):
        return sum(pod.ready_at <= now for pod in self.pods)

    def updated(self):
        return sum(pod.revision == self.revision for pod in self.pods)

    def runs_old_pods(self):
        return any(pod.node and pod.revision != self.revision for pod in self.pods)

    def workload_pods(self, **kind):
        pods = [
            LivePod(str(pod.revision.number), bool(pod.node), _stall(pod.stuck_since), pod.slot)
            for pod in self.pods
        ]
        return WorkloadPods(self.asked, pods, str(self.revision.number), self.refused, **kind)

    def _note_refused(self, missing, now):
        refusals = (
            RefusedPods(str(revision.number), count, StuckSince(now, StuckCause.QUOTA))
            for revision, count in missing.items()
            if count > 0
        )
        self.refused = [each for seen in refusals for each in carry_over(self.refused, seen, now)]


def _stall(since):
    return None if since is None else StuckSince(since, StuckCause.UNSCHEDULABLE)


@dataclass
class Deployment(Copy):
    """With a surge and an unavailability of 25%."""

    sets: dict[Revision, int] = field(default_factory=dict)

    def workload_pods(self):
        return super().workload_pods(unfinished_rollout=self.updated() < len(self.pods))

    def scale(self, asked, now):
        """During a rollout every ReplicaSet scales in proportion."""
        active = {revision: count for revision, count in self.sets.items() if count}
        if len(active) < 2 or not asked:
            self.sets = {next(iter(active), self.revision): asked}
        else:
            allowed, total = asked + math.ceil(asked / 4), sum(active.values())
            self.sets = {revision: round(n * allowed / total) for revision, n in active.items()}
            self.sets[max(active, key=active.get)] += allowed - sum(self.sets.values())
        self.asked = asked
        self._trim(now)

    def reconcile(self, now, allowed):
        if len(self.sets) > 1 or self.sets.get(self.revision) != self.asked:
            self._roll(now)
        missing = {}
        for revision, count in self.sets.items():
            wanted = count - len(self._of(revision))
            made = min(wanted, allowed)
            self.pods += [Pod(revision) for _ in range(made)]
            missing[revision], allowed = wanted - made, allowed - made
        self._note_refused(missing, now)

    def _roll(self, now):
        new = self.sets.get(self.revision, 0)
        spare = self.asked + math.ceil(self.asked / 4) - sum(self.sets.values())
        self.sets[self.revision] = new = min(self.asked, new + max(spare, 0))
        least = self.asked - self.asked // 4
        ready = {one: sum(pod.ready_at <= now for pod in self._of(one)) for one in self.sets}
        budget = sum(self.sets.values()) - least - (new - min(new, ready[self.revision]))
        old = [one for one in self.sets if one != self.revision]
        for one in old:
            unhealthy = max(min(budget, self.sets[one] - ready[one]), 0)
            self.sets[one], budget = self.sets[one] - unhealthy, budget - unhealthy
        budget = min(budget, sum(ready.values()) - least)
        for one in old:
            healthy = max(min(budget, self.sets[one]), 0)
            self.sets[one], budget = self.sets[one] - healthy, budget - healthy
        self.sets = {one: n for one, n in self.sets.items() if n or one == self.revision}
        self._trim(now)

    def _of(self, revision):
        return [pod for pod in self.pods if pod.revision is revision]

    def _trim(self, now):
        """Pods without a node go first, then those that are not ready."""
        best_first = sorted(self.pods, key=lambda pod: (pod.ready_at > now, not pod.node))
        left, self.pods = dict(self.sets), []
        for pod in best_first:
            if left.get(pod.revision, 0) > 0:
                left[pod.revision] -= 1
                self.pods.append(pod)


@dataclass
class StatefulSet(Copy):
    one_by_one: bool = True

    def workload_pods(self):
        return super().workload_pods(ordered=True, one_by_one=self.one_by_one)

    def scale(self, asked, now):
        self.asked, self.pods = asked, [pod for pod in self.pods if pod.slot < asked]

    def reconcile(self, now, allowed):
        old = [pod for pod in self.pods if pod.revision != self.revision]
        if old and self.ready(now) == self.asked:
            self.pods.remove(max(old, key=lambda pod: pod.slot))
        slots, refused = {pod.slot: pod for pod in self.pods}, False
        for slot in range(self.asked):
            if slot not in slots:
                if refused := allowed <= 0:
                    break
                slots[slot], allowed = Pod(self.revision, slot), allowed - 1
                self.pods.append(slots[slot])
            if self.one_by_one and slots[slot].ready_at > now:
                break
        self._note_refused({self.revision: self.asked - len(self.pods) if refused else 0}, now)
