"""Watch what a drain depends on: attachments and budgets, and each node's pods and disks."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Container, Hashable, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any, Literal, TypeAlias

from restow.drain.checks import daemon_set_of, given_up_at
from restow.drain.disks import Disk, all_claims, disks_of, held_by
from restow.drain.options import Options
from restow.drain.views import ATTACHMENTS, BUDGETS, Attachment, DisruptionBudget, Node, Pod
from restow.kube.api import Api
from restow.kube.cache import Cache, watching
from restow.kube.listing import Scope, field_equals
from restow.kube.resources import CLAIMS, DAEMON_SETS, NODES, PODS, VOLUMES, Resource
from restow.model.errors import InputError
from restow.model.meta import Key
from restow.model.storage import Claim, PersistentVolume
from restow.model.view import decode
from restow.runtime.tasks import running

Topic: TypeAlias = tuple[Literal["pod", "pods", "disks", "volume", "budget"], Hashable]
"""What can be waited on: a pod by uid, a node's pods or disks, a volume, or a budget."""

_LOOKUPS_AT_ONCE = 16
_EVICTIONS_AT_ONCE = 32
_DAEMON_SET_LASTS = 60.0


class Changes:
    def __init__(self) -> None:
        self._waiting: dict[Topic, dict[asyncio.Event, None]] = {}

    def tell(self, *topics: Topic) -> None:
        for topic in topics:
            for changed in self._waiting.get(topic, ()):
                changed.set()

    async def until(
        self, topics: Collection[Topic], holds: Callable[[], object], seconds: float | None = None
    ) -> bool:
        """Wait until `holds()`, checking whenever a topic changes. False if the time runs out."""
        changed = asyncio.Event()
        for topic in topics:
            self._waiting.setdefault(topic, {})[changed] = None
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while not holds():
                        changed.clear()
                        await changed.wait()
                    return True
            return bool(holds())
        finally:
            for topic in set(topics):
                del self._waiting[topic][changed]
                if not self._waiting[topic]:
                    del self._waiting[topic]


class LiveCluster:
    def __init__(self, api: Api, options: Options) -> None:
        self.api, self.options = api, options
        self.attachments = Cache(api, ATTACHMENTS, Attachment)
        self.budgets = Cache(api, BUDGETS, DisruptionBudget)
        self._on_node = self.attachments.index(lambda each: [each.spec.node_name])
        self._of_volume = self.attachments.index(lambda each: [each.volume])
        self._in_namespace = self.budgets.index(lambda each: [each.metadata.namespace])
        self._budgets_of: dict[str, dict[str, list[DisruptionBudget]]] = {}
        self._volumes: dict[str, dict[str, PersistentVolume]] = {}
        self._lookups = asyncio.Semaphore(_LOOKUPS_AT_ONCE)
        self._daemon_sets: dict[Key, float] = {}
        """Until when each DaemonSet is assumed to exist without another lookup."""
        self.evictions = asyncio.Semaphore(_EVICTIONS_AT_ONCE)
        """Limits concurrent evictions, since each takes a connection of its own."""
        self.asking = Counter[Key]()
        """The number of evictions in flight for each budget."""
        self.changes = Changes()
        self.attachments.subscribe(self._attachment_changed)
        self.budgets.subscribe(self._budget_changed)

    def attachments_on(self, node: str) -> list[Attachment]:
        return [each for key in self._on_node.get(node, ()) if (each := self.attachments.get(key))]

    def attached_elsewhere(self, disk: Disk, node: str) -> bool:
        found = map(self.attachments.get, self._of_volume.get(disk.volume, ()))
        return any(each and each.status.attached and each.spec.node_name != node for each in found)

    def budgets_of(self, pod: Pod) -> list[DisruptionBudget]:
        """The pod's budgets. They are cached, since each blocked pod asks after every change."""
        namespace, uid = pod.metadata.namespace, pod.metadata.uid
        known = self._budgets_of.setdefault(namespace, {})
        if uid not in known:
            nearby = map(self.budgets.get, self._in_namespace.get(namespace, ()))
            known[uid] = [budget for budget in nearby if budget and budget.covers(pod)]
        return known[uid]

    async def disks_of(self, pod: Pod) -> tuple[Disk, ...]:
        if pod.metadata.uid not in self._volumes:
            async with self._lookups:
                found = {claim: await self._volume_of(pod, claim) for claim in all_claims(pod)}
            self._volumes[pod.metadata.uid] = {claim: v for claim, v in found.items() if v}
        volumes = self._volumes[pod.metadata.uid]
        return disks_of(pod, volumes, self.attachments_on(pod.spec.node_name))

    async def is_orphaned(self, pod: Pod) -> bool:
        if key := daemon_set_of(pod):
            async with self._lookups:
                if time.monotonic() >= self._daemon_sets.get(key, 0):
                    if await self._find(DAEMON_SETS, key) is None:
                        return True
                    self._daemon_sets[key] = time.monotonic() + _DAEMON_SET_LASTS
        return False

    def _attachment_changed(self, old: Attachment | None, new: Attachment | None) -> None:
        if attachment := new or old:
            self.changes.tell(("disks", attachment.spec.node_name), ("volume", attachment.volume))

    def _budget_changed(self, old: DisruptionBudget | None, new: DisruptionBudget | None) -> None:
        if budget := new or old:
            self._budgets_of.pop(budget.metadata.namespace, None)
            self.changes.tell(("budget", budget.metadata.key))

    async def _volume_of(self, pod: Pod, claim: str) -> PersistentVolume | None:
        raw = await self._find(CLAIMS, Key(pod.metadata.namespace, claim))
        name = decode(raw, Claim).spec.volume_name if raw else ""
        raw = await self._find(VOLUMES, Key("", name)) if name else None
        return decode(raw, PersistentVolume) if raw else None

    async def _find(self, resource: Resource, key: Key) -> bytes | None:
        with suppress(InputError):  # a pod may refer to a name that nothing can have
            return await self.api.find(resource, key)
        return None


def pods_on(node: str, labels: str = "", *, recent: bool = False) -> Scope:
    return Scope(labels=labels, fields=field_equals("spec.nodeName", node), recent=recent)


@asynccontextmanager
async def following(*caches: Cache[Any]) -> AsyncIterator[None]:
    """Run the watches, which retry through an outage, but fail if a permission is missing."""

    async def fail_if_forbidden() -> None:
        while True:
            await asyncio.sleep(0.5)
            for cache in caches:
                if cache.watch.failure and cache.watch.forbidden:
                    raise cache.watch.failure

    async with running(fail_if_forbidden()), watching(*caches):
        yield


class LiveNode:
    def __init__(self, cluster: LiveCluster, name: str) -> None:
        self.cluster, self.name = cluster, name
        self.evicted: set[str] = set()
        """The uids of the pods that we evicted, which the watch may not show yet."""
        api, selector = cluster.api, cluster.options.pod_selector
        self._node = Cache(api, NODES, Node, Scope(fields=field_equals("metadata.name", name)))
        self.pods = Cache(api, PODS, Pod, pods_on(name))
        self._selected = Cache(api, PODS, Pod, pods_on(name, selector)) if selector else self.pods
        self._disks: dict[str, tuple[Disk, ...]] = {}
        self._node.subscribe(lambda *_: cluster.changes.tell(("pods", name), ("disks", name)))
        for cache in {self.pods, self._selected}:
            cache.subscribe(self._pod_changed)

    def followed(self) -> AbstractAsyncContextManager[None]:
        return following(self._node, *{self.pods, self._selected})

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        for pod in filter(None, (old, new)):
            self.cluster.changes.tell(("pod", pod.metadata.uid), ("pods", self.name))
            if self._disks.get(pod.metadata.uid):
                self.cluster.changes.tell(("disks", self.name))

    @property
    def node(self) -> Node | None:
        return self._node.get(Key("", self.name))

    @property
    def silent(self) -> bool:
        """Whether the node is gone or unreachable, so that no detach will be reported."""
        return self.node is None or self.node.unreachable

    @property
    def reopened(self) -> bool:
        """Whether somebody has uncordoned the node, or a new node has taken its name."""
        return self.node is not None and not self.node.spec.unschedulable

    def selected(self, but: Container[str]) -> list[Pod]:
        """The pods that --pod-selector matches, except those whose uid is in `but`."""
        return [pod for pod in self._selected if pod.metadata.uid not in but and self.current(pod)]

    def current(self, pod: Pod) -> Pod | None:
        """The pod as it is now. None if it is gone, or another pod has taken its name."""
        found = self.pods.get(pod.metadata.key)
        return found if found and found.metadata.uid == pod.metadata.uid else None

    def is_leaving(self, pod: Pod) -> bool:
        found = self.current(pod)
        return found is None or found.terminating or pod.metadata.uid in self.evicted

    def pods_without_disk_lookup(self) -> list[Pod]:
        return [pod for pod in self.pods if pod.metadata.uid not in self._disks]

    async def look_up_disks(self) -> None:
        for pod in self.pods_without_disk_lookup():
            self._disks[pod.metadata.uid] = await self.cluster.disks_of(pod)
        self.cluster.changes.tell(("disks", self.name))

    def held(self) -> dict[str, str]:
        """The disks that should leave the node and have not: no pod that stays uses them."""
        if self.node is None or self.silent:
            return {}
        held = held_by(self.node, self.cluster.attachments_on(self.name))
        for pod in filter(self._keeps_disks, self.pods):
            for disk in self._disks.get(pod.metadata.uid, ()):
                held.pop(disk.attachment, None)
        return held

    def awaited(self, disks: Iterable[Disk]) -> list[Disk]:
        held = self.held()
        return [disk for disk in disks if disk.attachment in held]

    def _keeps_disks(self, pod: Pod) -> bool:
        given_up = given_up_at(pod, self.cluster.options)
        if given_up is not None and given_up <= time.time():
            return True
        return not (pod.finished or self.is_leaving(pod))
