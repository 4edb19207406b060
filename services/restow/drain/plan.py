"""What a drain will do with each pod of a node, and in which order."""

import asyncio
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from restow.drain.budgets import never_allows
from restow.drain.checks import CheckResult, judge
from restow.drain.cluster import LiveCluster
from restow.drain.disks import Disk, held_by
from restow.drain.progress import PodReport, PodState
from restow.drain.views import Node, Pod
from restow.model.meta import Key

_STATES: dict[str, PodState] = {"evict": "waiting", "ignore": "ignored", "refuse": "refused"}


@dataclass(frozen=True, slots=True)
class PodPlan:
    pod: Pod
    check: CheckResult
    disks: tuple[Disk, ...] = ()
    """The pod's volumes that are attached to the node."""
    hopeless: str = ""
    """Why the pod's budgets can never allow its eviction, if so."""

    @property
    def key(self) -> Key:
        return self.pod.metadata.key

    @property
    def goes(self) -> bool:
        return self.check.action == "evict"

    @property
    def queued(self) -> bool:
        return self.goes and bool(self.disks) and not self.pod.terminating


async def plan_node(cluster: LiveCluster, node: Node, pods: Iterable[Pod]) -> list[PodPlan]:
    options = cluster.options
    held = held_by(node, cluster.attachments_on(node.metadata.name))

    async def entry(pod: Pod) -> PodPlan:
        check = judge(pod, options, time.time(), await cluster.is_orphaned(pod))
        disks = tuple(disk for disk in await cluster.disks_of(pod) if disk.attachment in held)
        guarded = check.action == "evict" and pod.ready and not pod.terminating
        budgets = cluster.budgets_of(pod) if guarded and not options.disable_eviction else []
        return PodPlan(pod, check, disks, never_allows(budgets))

    return in_order(await asyncio.gather(*map(entry, pods)))


def in_order(entries: Collection[PodPlan]) -> list[PodPlan]:
    """Pods that go at once, then the queue by priority, then those that stay.

    Among equals, pods that share a disk go back to back: the first is down until the last has left.
    """
    by_priority = sorted(entries, key=lambda entry: (-entry.pod.spec.priority, entry.key))
    first_user: dict[str, int] = {}
    place: dict[Key, int] = {}
    for index, entry in enumerate(by_priority):
        names = [disk.attachment for disk in entry.disks] if entry.queued else []
        place[entry.key] = min((first_user.get(name, index) for name in names), default=index)
        first_user |= dict.fromkeys(names, place[entry.key])
    return sorted(
        by_priority,
        key=lambda entry: (
            not entry.goes,
            entry.queued,
            -entry.pod.spec.priority,
            place[entry.key],
        ),
    )


def reports_of(entries: Iterable[PodPlan], turns_taken: int = 0) -> list[PodReport]:
    reports = []
    for entry in entries:
        turns_taken += entry.queued
        reports.append(
            PodReport(
                *entry.key,
                state=_STATES[entry.check.action],
                reason="; ".join(filter(None, [entry.hopeless, entry.check.reason])),
                priority=entry.pod.spec.priority,
                turn=turns_taken if entry.queued else None,
                volumes=tuple(disk.volume for disk in entry.disks),
            )
        )
    return reports


def refusal_of(entries: Iterable[PodPlan]) -> str:
    """Why the node's drain may not start, if so."""
    refused = sum(entry.check.action == "refuse" for entry in entries)
    return f"safety checks refuse {refused} of its pods, so none is evicted" if refused else ""
