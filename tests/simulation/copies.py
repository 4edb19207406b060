"""The copies that the members of `hub_histories` run: one that serves, and one that ends."""

from dataclasses import dataclass, field

from restow.model.traits import Progress
from restow.policy.adoption import Origin


@dataclass
class Server:
    """Its pods are Ready soon, and available only once they have stayed so for a while."""

    uid: str
    origin: Origin
    min_ready_seconds: int
    replicas: int = 0
    healthy_for: list[int] = field(default_factory=list)

    def tick(self, seconds, new_pods_fail):
        self.healthy_for += [0] * (self.replicas - len(self.healthy_for))
        self.healthy_for = [
            age + seconds if age > self.min_ready_seconds or not new_pods_fail else 0
            for age in self.healthy_for
        ]

    def scale(self, replicas):
        self.replicas = replicas
        self.healthy_for = sorted(self.healthy_for, reverse=True)[:replicas]

    @property
    def available(self):
        return self.available_for(0)

    def available_for(self, seconds):
        return sum(age > self.min_ready_seconds + seconds for age in self.healthy_for)

    @property
    def status(self):
        counts = dict.fromkeys(
            ("replicas", "updatedReplicas", "readyReplicas"), len(self.healthy_for)
        )
        counts["availableReplicas"] = self.available
        return {name: count for name, count in counts.items() if count}


@dataclass
class Batch:
    """A Job or a gang. Each tick of a pod does a tenth of a completion."""

    uid: str
    origin: Origin
    completions: int
    replicas: int = 0
    tenths: int = 0

    def tick(self, _seconds, new_pods_fail):
        if self.tenths or not new_pods_fail:
            self.tenths = min(self.tenths + self.replicas, 10 * self.completions)

    def scale(self, replicas):
        self.replicas = replicas

    @property
    def progress(self):
        if self.tenths == 10 * self.completions:
            return Progress.FINISHED
        return Progress.STARTED if self.tenths else Progress.NOT_STARTED

    @property
    def status(self):
        return {"progress": self.progress}
