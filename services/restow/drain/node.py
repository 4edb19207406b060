"""One node's pods and disks as they are now."""

import time
from collections.abc import Container, Iterable
from contextlib import AbstractAsyncContextManager

from restow.drain.checks import given_up_at
from restow.drain.cluster import Cluster, following, pods_on
from restow.drain.disks import Disk, held_by
from restow.drain.options import Options
from restow.drain.views import Node, Pod
from restow.kube.cache import Cache
from restow.kube.listing import Scope, field_equals
from restow.kube.resources import NODES, PODS
from restow.model.meta import Key


class LiveNode:
    def __init__(self, cluster: Cluster, name: str, options: Options) -> None:
        self.cluster, self.name, self._options = cluster, name, options
        self.evicted: set[str] = set()
        """The uids of the pods that we evicted, which the watch may not show yet."""
        api, selector = cluster.api, options.pod_selector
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
        given_up = given_up_at(pod, self._options)
        if given_up is not None and given_up <= time.time():
            return True
        return not (pod.finished or self.is_leaving(pod))
