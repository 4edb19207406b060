"""What happens to pods and claims in the members, whatever the hub says about it."""

import math
import time
from collections import defaultdict
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

from restow.kube.cache import Cache, watching
from restow.kube.resources import CLAIMS, PODS
from restow.model.meta import Condition, Key, Object, find_condition
from restow.model.view import Tree, View

INDEX = "batch.kubernetes.io/job-completion-index"


class _Status(View):
    phase: str = ""
    conditions: tuple[Condition, ...] = ()


class _Pod(Object):
    spec: Tree = {}
    status: _Status = _Status()


@dataclass
class PodRecord:
    """One pod's life. A gain has the member's own time, so a watch that lags cannot hide it."""

    member: str
    index: str | None
    image: str
    ran: bool = False
    gone: bool = False
    succeeded_at: float = math.inf
    ready_spans: list[list[float]] = field(default_factory=list)

    @property
    def is_ready(self):
        return bool(self.ready_spans) and self.ready_spans[-1][1] == math.inf


class Witness:
    """A workload's pods are those of its namespace with the label app=NAME."""

    def __init__(self, members):
        self._members = list(members)
        self._pods = defaultdict(dict)
        self.deleted_claims = set()
        """(member, key) pairs."""

    def pods(self, key):
        return list(self._pods[key].values())

    def runs(self, key):
        return [pod for pod in self.pods(key) if pod.ran]

    def ready(self, key):
        """The number of ready pods in each member that has any."""
        members = [pod.member for pod in self.pods(key) if pod.is_ready]
        return {name: members.count(name) for name in self._members if name in members}

    def available(self, key, min_ready_seconds, at):
        spans = (span for pod in self.pods(key) for span in pod.ready_spans)
        return sum(start + min_ready_seconds <= at < end for start, end in spans)

    def losses(self, key, min_ready_seconds=0):
        """(time, available pods left) for each time that an available pod stopped being ready."""
        spans = (span for pod in self.pods(key) for span in pod.ready_spans)
        ends = sorted(end for start, end in spans if start + min_ready_seconds <= end < math.inf)
        return [(end, self.available(key, min_ready_seconds, end)) for end in ends]

    def see_pod(self, member, old, new):
        if old and new and old.metadata.uid != new.metadata.uid:
            self.see_pod(member, old, None)
        pod = new or old
        meta, ready = pod.metadata, find_condition(pod.status.conditions, "Ready")
        record = self._pods[Key(meta.namespace, meta.labels.get("app", ""))].setdefault(
            meta.uid,
            PodRecord(member, meta.annotations.get(INDEX), pod.spec["containers"][0]["image"]),
        )
        record.gone = new is None or meta.deletion_timestamp is not None
        record.ran |= pod.status.phase in ("Running", "Succeeded")
        if pod.status.phase == "Succeeded":
            record.succeeded_at = ready.last_transition_time.timestamp()
        is_ready = not record.gone and ready is not None and ready.status == "True"
        if is_ready and not record.is_ready:
            record.ready_spans.append([ready.last_transition_time.timestamp(), math.inf])
        elif record.is_ready and not is_ready:
            record.ready_spans[-1][1] = time.time()

    def see_claim(self, member, old, new):
        replaced = old and new and old.metadata.uid != new.metadata.uid
        if new is None or new.metadata.deletion_timestamp or replaced:
            self.deleted_claims.add((member, (new or old).metadata.key))


@asynccontextmanager
async def witnessing(fleet):
    witness, caches = Witness(fleet.members), []
    for name, member in fleet.members.items():
        pods, claims = Cache(member.api, PODS, _Pod), Cache(member.api, CLAIMS, Object)
        pods.subscribe(partial(witness.see_pod, name))
        claims.subscribe(partial(witness.see_claim, name))
        caches += pods, claims
    async with watching(*caches):
        yield witness
