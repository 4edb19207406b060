"""What users ask for during a soak, and whether the members did just that."""

import copy
import math
import time
from dataclasses import dataclass

from restow.kube.resources import Resource
from restow.model.meta import Key
from restow.sandbox import story
from tests.e2e.manifests import JOBS, job
from tests.e2e.soak.gangs import GANGS, gang

SETTLING = 3


def deployment(name, replicas, min_ready_seconds=0):
    tree = copy.deepcopy(story.DEPLOYMENT)
    tree["metadata"]["name"] = name
    tree["spec"] |= {"replicas": replicas, "minReadySeconds": min_ready_seconds}
    tree["spec"]["selector"]["matchLabels"] = {"app": name}
    tree["spec"]["template"]["metadata"]["labels"] = {"app": name}
    return tree


class Workload:
    """A Deployment. It may lose pods only down to the least that was asked since it stood still."""

    def __init__(self, name, witness, min_ready_seconds):
        self.key, self.asked, self.frame = Key("default", name), 0, None
        self._witness, self._min_ready_seconds = witness, min_ready_seconds
        self._floor, self._asked_at, self._ready_losses = 0, 0, []
        self._available_floors = [(0, 0)]

    @property
    def settled(self):
        return self.frame.shares == self.frame.ready and sum(self.frame.ready) == self.asked

    @property
    def available(self):
        return self._witness.available(self.key, self._min_ready_seconds, time.time())

    def ask(self, replicas):
        """Note a new count, and give the manifest that asks for it."""
        available_floor = self._available_floors[-1][1]
        if self.settled and time.monotonic() - self._asked_at > SETTLING:
            self._floor = self.asked
            if self.available == self.asked:
                available_floor = self.asked
        self._floor, self._asked_at = min(self._floor, replicas), time.monotonic()
        self._available_floors.append((time.time(), min(available_floor, replicas)))
        self.asked = replicas
        return deployment(self.key.name, replicas, self._min_ready_seconds)

    def see(self, frame):
        if self.frame and sum(frame.ready) < min(sum(self.frame.ready), self._floor):
            self._ready_losses.append((time.time(), sum(frame.ready), self._floor))
        self.frame = frame

    def breaches(self):
        for at, left, floor in self._ready_losses:
            yield f"{clock(at)}: {self.key} fell to {left} ready pods, below {floor}"
        for at, left in self._witness.losses(self.key, self._min_ready_seconds):
            floor = next(floor for since, floor in reversed(self._available_floors) if since <= at)
            if left < floor:
                yield f"{clock(at)}: {self.key} fell to {left} available pods, below {floor}"


@dataclass
class Work:
    """A Job or a gang, which must run exactly `pods` pods."""

    resource: Resource
    manifest: dict
    pods: int
    indexed: bool = False
    whole: bool = False
    """All its pods must run in one member."""
    first_complete_at: float = math.inf
    """When the hub first said that it had succeeded."""

    @property
    def key(self):
        return Key(**self.manifest["metadata"])

    def is_done(self, witness, by):
        return sum(pod.succeeded_at <= by for pod in witness.runs(self.key)) >= self.pods

    def breaches(self, witness):
        runs = witness.runs(self.key)
        members = sorted(pod.member for pod in runs)
        if len(runs) != self.pods:
            yield f"{self.key} ran {len(runs)} pods, not {self.pods}, in {members}"
        if self.whole and len(set(members)) > 1:
            yield f"{self.key} was split over {members}"
        if self.indexed and (indexes := sorted(int(pod.index) for pod in runs)) != [
            *range(self.pods)
        ]:
            yield f"{self.key} ran the indexes {indexes}"
        if self.first_complete_at == math.inf:
            yield f"{self.key} is not complete on the hub"
        elif not self.is_done(witness, self.first_complete_at):
            yield f"{clock(self.first_complete_at)}: {self.key} was complete with work undone"


def new_work(number, random):
    """Each of the four sorts in turn."""
    sort = ("plain", "divided", "indexed", "gang")[number % 4]
    key, lasts = Key("default", f"{sort}-{number}"), f"{random.randint(200, 2500)}ms"
    pods = random.randint(3, 6)
    if sort == "plain":
        return Work(JOBS, job(key, lasts), 1)
    if sort == "divided":
        return Work(JOBS, job(key, lasts, completions=pods, parallelism=random.randint(1, 4)), pods)
    if sort == "indexed":
        manifest = job(key, lasts, completions=pods, parallelism=2, completionMode="Indexed")
        return Work(JOBS, manifest, pods, indexed=True, whole=True)
    return Work(GANGS, gang(key, lasts, workers=pods - 1), pods, whole=True)


def clock(at):
    """A time as the services' logs have it."""
    return f"{time.strftime('%H:%M:%S', time.gmtime(at))}.{int(at % 1 * 1000):03}"
