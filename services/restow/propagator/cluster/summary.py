"""Sum up a member's nodes and pods, for a scheduler that has no estimator to ask."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from sys import intern
from typing import NamedTuple

from restow.capacity.pods.records import record_of
from restow.kube.api import Api
from restow.kube.cache import Cache
from restow.kube.listing import Scope
from restow.kube.resources import NODES, PODS
from restow.kube.watch import Watch
from restow.kube.wire import JsonWire, Malformed
from restow.model.meta import Condition, Key, Object, is_true
from restow.model.node import NodeSpec
from restow.model.pod import Pod
from restow.model.quantity import ResourceList, amounts, format_amount
from restow.model.view import Json, Tree, View, decode

Requests = tuple[tuple[str, int], ...]

_UNFINISHED = Scope(fields="status.phase!=Succeeded,status.phase!=Failed")


class _NodeStatus(View):
    allocatable: ResourceList = {}
    conditions: tuple[Condition, ...] = ()


class _Node(Object):
    spec: NodeSpec = NodeSpec()
    status: _NodeStatus = _NodeStatus()

    def __post_init__(self) -> None:
        amounts(self.status.allocatable)  # a bad quantity makes this node malformed, not the sum


class _Use(NamedTuple):
    node: str
    requests: Requests


_use = lru_cache(maxsize=65536)(_Use)


def _read_pod(raw: Json) -> tuple[Key, _Use]:
    pod = decode(raw, Pod)
    record = record_of(pod)
    requests = record.shape.requests if record else ()
    return pod.metadata.key, _use(intern(pod.spec.node_name), requests)


class _Pods:
    """Counts pods by their node and requests, and keeps nothing else of them."""

    def __init__(self) -> None:
        self.counts: Counter[_Use] = Counter()
        self._uses: dict[Key, _Use] = {}
        self._listing: dict[Key, _Use] = {}

    def begin_list(self) -> None:
        self._listing = {}

    def listed(self, items: Iterable[tuple[Key, _Use] | Malformed]) -> None:
        self._listing.update(item for item in items if not isinstance(item, Malformed))

    def end_list(self) -> None:
        self._uses, self._listing = self._listing, {}
        self.counts = Counter(self._uses.values())

    def changed(self, item: tuple[Key, _Use] | Malformed, deleted: bool) -> None:
        if (old := self._uses.pop(item[0], None)) is not None:
            self.counts[old] -= 1
            if not self.counts[old]:
                del self.counts[old]
        if not (deleted or isinstance(item, Malformed)):
            self._uses[item[0]] = item[1]
            self.counts[item[1]] += 1


class Summary:
    def __init__(self, api: Api) -> None:
        self._nodes, self._pods = Cache(api, NODES, _Node), _Pods()
        pods = Watch(api, PODS, JsonWire(_read_pod), self._pods, _UNFINISHED)
        self.watches = self._nodes.watch, pods

    def status(self) -> Tree:
        """Nodes that are cordoned or not ready offer nothing, and their pods take nothing."""
        ready = [node for node in self._nodes if is_true(node.status.conditions, "Ready")]
        usable = {node.metadata.name: node for node in ready if not node.spec.unschedulable}
        sums: dict[str, Counter[str]] = {
            part: Counter() for part in ("allocatable", "allocated", "allocating")
        }
        for node in usable.values():
            sums["allocatable"].update(amounts(node.status.allocatable))
        for (name, requests), count in self._pods.counts.items():
            if not name or name in usable:
                part = sums["allocated" if name else "allocating"]
                for resource, amount in requests:
                    part[resource] += amount * count
        return {
            "nodeSummary": {"totalNum": len(self._nodes), "readyNum": len(ready)},
            "resourceSummary": {
                name: {resource: format_amount(resource, it) for resource, it in part.items()}
                for name, part in sums.items()
            },
        }
