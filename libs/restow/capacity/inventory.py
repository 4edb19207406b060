"""One member as the engine sees it: its objects, and the pods that are about to take room.

The kinds of object that decide how many pods fit.
"""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from msgspec.structs import replace

from restow.capacity.admission import quota, validation
from restow.capacity.admission.chain import admit
from restow.capacity.admission.quota import Creatable
from restow.capacity.node_pools import NodePool, Pools
from restow.capacity.pending.groups import Group, Waiting
from restow.capacity.pods.pod_info import Demand, demand_of
from restow.capacity.pods.records import PodRecord
from restow.capacity.request import Component, EstimateRequest, Reason
from restow.capacity.rules.table import run_rules
from restow.capacity.store.cluster import Contents
from restow.capacity.topology.counting import count
from restow.capacity.topology.nested import Supply
from restow.model import admission, node, pod, storage
from restow.model.admission import ResourceQuota
from restow.model.errors import InputError
from restow.model.meta import Object
from restow.model.pod import PodSpec, PodTemplate, TemplateMeta
from restow.model.view import decode

SETTLED_AT_ONCE = 16

_REMEMBERED = 512


class Kind(NamedTuple):
    view: type[Object]
    api_version: str
    kind: str
    plural: str
    spared: bool = False
    """It only ever adds a doubt, so a role that may not read it goes without."""


_ADMISSION = "admissionregistration.k8s.io/v1"
_STORAGE = "storage.k8s.io/v1"

KINDS = (
    Kind(node.Node, "v1", "Node", "nodes"),
    Kind(pod.Pod, "v1", "Pod", "pods"),
    Kind(admission.Namespace, "v1", "Namespace", "namespaces"),
    Kind(admission.ResourceQuota, "v1", "ResourceQuota", "resourcequotas"),
    Kind(admission.LimitRange, "v1", "LimitRange", "limitranges"),
    Kind(admission.RuntimeClass, "node.k8s.io/v1", "RuntimeClass", "runtimeclasses"),
    Kind(admission.PriorityClass, "scheduling.k8s.io/v1", "PriorityClass", "priorityclasses"),
    Kind(
        admission.MutatingWebhookConfiguration,
        _ADMISSION,
        "MutatingWebhookConfiguration",
        "mutatingwebhookconfigurations",
    ),
    *(
        Kind(view, _ADMISSION, view.__name__, plural, spared=True)
        for view, plural in (
            (admission.ValidatingWebhookConfiguration, "validatingwebhookconfigurations"),
            (admission.ValidatingAdmissionPolicy, "validatingadmissionpolicies"),
            (admission.ValidatingAdmissionPolicyBinding, "validatingadmissionpolicybindings"),
        )
    ),
    Kind(storage.Claim, "v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
    Kind(storage.PersistentVolume, "v1", "PersistentVolume", "persistentvolumes"),
    Kind(storage.StorageClass, _STORAGE, "StorageClass", "storageclasses"),
    Kind(storage.CsiNode, _STORAGE, "CSINode", "csinodes"),
    Kind(storage.CsiDriver, _STORAGE, "CSIDriver", "csidrivers"),
    Kind(storage.VolumeAttachment, _STORAGE, "VolumeAttachment", "volumeattachments"),
    Kind(node.ResourceSlice, "resource.k8s.io/v1", "ResourceSlice", "resourceslices"),
)


class _Round:
    """One pass over some waiting pods. It ends before the next starts, so none is starved."""

    def __init__(self) -> None:
        self.due: dict[Hashable, None] = {}
        self.room: Hashable = None

    def start(self, room: Hashable, keys: Iterable[Hashable]) -> None:
        if not self.due and room != self.room:
            self.due, self.room = dict.fromkeys(keys), room


class Inventory(Contents):
    """Whether a waiting pod can get a node at all is costly to find out, and changes with the room.

    With `auto_settle`, each estimate first brings that up to date. A service turns it off and calls
    `settle` a few times a second; until its turn comes, a new waiting pod is taken to fit.
    """

    def __init__(self, auto_settle: bool = True, pools: Iterable[NodePool] = ()) -> None:
        super().__init__()
        self.waiting = Waiting(self)
        self.pools = Pools(self.nodes, pools) if pools else None
        self._creatable = Creatable(self)
        self._auto_settle = auto_settle
        self._unjudged: dict[Hashable, None] = {}
        self._stuck, self._all = _Round(), _Round()
        self._admitted: dict[Hashable, tuple[Hashable, Demand]] = {}

    def admit(self, question: EstimateRequest) -> list[Demand]:
        """A scheduler reserves for what it has just asked about, which then needs no admission."""
        demands = admit(self, question)
        if question.owner:
            if len(self._admitted) >= _REMEMBERED:
                self._admitted.clear()
            self._admitted[question.namespace, question.owner] = self._basis(question), demands[0]
        return demands

    def reserve(self, key: Hashable, question: EstimateRequest, count: int) -> None:
        """Hold room for pods that are still to be created, as far as they can be. 0 lets go."""
        self._set(("reserved", key), self._reservation(question, count) if count > 0 else None)
        self.version += 1

    def release(self, key: Hashable) -> None:
        self._set(("reserved", key), None)
        self.version += 1

    def reserved(self, key: Hashable) -> int:
        """The pods for which a reservation holds room."""
        self._apply_quotas()
        group = self.waiting.groups.get(("reserved", key))
        return group.landing if group else 0

    def to_come(self, demand: Demand, count: int, basis: Hashable) -> Group:
        """Pods that are still to be created. Raises InputError for a claim that cannot be read."""
        if demand.own_claims:
            quota.usage_of(self, demand)  # Or it would fail another template's estimate.
        return Group(demand, count, count, basis)

    def quota_limits(self, demand: Demand) -> list[Reason]:
        if (ResourceQuota, demand.namespace) not in self.objects.held:
            return []
        return [*quota.limits(self, demand, self.waiting.charges.of(demand.namespace))]

    @contextmanager
    def assuming(self, components: Iterable[Component]) -> Iterator[None]:
        """Reserve for the length of the block."""
        keys: list[object] = []
        try:
            for component in components:
                keys.append(object())
                if component.replicas > 0:
                    self._set(keys[-1], self._reservation(component.question, component.replicas))
            yield
        finally:
            for key in keys:
                self._set(key, None)

    def prepare(self) -> bool:
        """Bring the pools and the waiting pods up to date. Says whether any pool can grow."""
        growing = self.pools is not None and self.pools.plan()
        if self.pods.pending:
            self._take_pending()
        if self._creatable.stale:
            self._apply_quotas()
        if self._auto_settle and self.waiting.groups:
            while self.settle():
                pass
        return growing

    def settle(self, limit: int = SETTLED_AT_ONCE) -> bool:
        """Judge up to `limit` templates of waiting pods anew. Says whether more are due."""
        self._take_pending()
        self._apply_quotas()
        room = self.nodes.version, self.pods.version, self.objects.version
        # Stuck pods have a round of their own: to miss that one fits now overstates the room.
        self._stuck.start(room, self.waiting.stuck)
        self._all.start(room, self.waiting.groups)
        for due in self._queues():
            for _ in range(min(limit, len(due))):
                self._judge(due.popitem()[0])
        self._apply_quotas()
        return any(self._queues()) or not (self._stuck.room == self._all.room == room)

    def _queues(self) -> tuple[dict[Hashable, None], ...]:
        return self._unjudged, self._stuck.due, self._all.due

    def _set(self, key: Hashable, group: Group | None) -> None:
        if (old := self.waiting.groups.get(key)) and old.basis:
            self._creatable.remove(key, old.demand.namespace)
        if group and group.basis:
            self._creatable.add(key, group.demand, group.count)
        self.waiting.put(key, group)
        for due in self._queues():
            due.pop(key, None)
        if group:
            self._unjudged[key] = None

    def _apply_quotas(self) -> None:
        """What caused a change here has raised the version already, unless it was assumed."""
        for key, allowed in self._creatable.changes():
            old = self.waiting.groups[key]
            landing = allowed if old.landing == old.count else min(old.landing, allowed)
            self.waiting.put(key, replace(old, count=allowed, landing=landing))
            self._unjudged[key] = None

    def _replaced(self, old: Object | None, new: Object | None) -> None:
        super()._replaced(old, new)
        if isinstance(changed := old or new, ResourceQuota):
            self._creatable.stale.add(changed.metadata.namespace)

    def _reservation(self, question: EstimateRequest, count: int) -> Group:
        basis = self._basis(question)
        then, demand = self._admitted.pop((question.namespace, question.owner), (None, None))
        if not (demand and then == basis and demand.question == question):
            demand = admit(self, question)[0]
        return self.to_come(demand, count, basis)

    def _basis(self, question: EstimateRequest) -> Hashable:
        kin = self.records_of(question.namespace, question.owner) if question.owner else ()
        return self.objects.version, self.knows_webhooks, sum(map(hash, kin))

    def _take_pending(self) -> None:
        changed, self.pods.pending = self.pods.pending, {}
        for record, pods in changed.items():
            group = None
            with suppress(InputError):  # The API server would not have taken such a pod.
                if pods:
                    old = self.waiting.groups.get(record)
                    demand = old.demand if old else _pending_demand(record)
                    stuck = old.count - old.landing if old else 0
                    # More of a template that is stuck are stuck too.
                    group = Group(demand, pods, min(pods, old.landing) if old and stuck else pods)
            self._set(record, group)

    def _judge(self, key: Hashable) -> None:
        for due in self._queues():
            due.pop(key, None)
        new = old = self.waiting.groups[key]
        if old.basis and old.basis != self._basis(old.demand.question):
            new = self._reservation(old.demand.question, old.count)
            if new.demand != old.demand or new.demand.own_claims:
                self._creatable.readmitted(key, new.demand)
        landing = (
            0 if new.demand.refusal or not old.count else min(old.count, self._most(new.demand))
        )
        if new is not old or landing != old.landing:
            self.waiting.put(key, replace(new, landing=landing))
            # What a claim is charged to follows the default storage class.
            changed = (landing, new.demand) != (old.landing, old.demand) or new.demand.own_claims
            self.version += bool(changed)

    def _most(self, demand: Demand) -> int:
        tally = run_rules(self, demand)
        most = count(tally, Supply(tally.fit, tally.fit, 0)).high
        return min([most, *[reason.limit or 0 for reason in tally.limits]])


def _pending_demand(record: PodRecord) -> Demand:
    spec, labels = decode(record.pending_spec, PodSpec), record.labels
    question = EstimateRequest(
        PodTemplate(TemplateMeta(labels), spec), record.namespace, record.owner
    )
    validation.check(question, record.shape)
    return demand_of(question, spec, labels, record.shape)
