"""The working state of one estimate, to which each rule adds what it has to say."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from restow.capacity.pending.groups import Competition, Crowd
from restow.capacity.pods.pod_info import Demand
from restow.capacity.request import Inexactness, Reason
from restow.capacity.rules.node_filter import verdict
from restow.capacity.store.cluster import Contents
from restow.capacity.store.containers import Counts, Ids, Mask
from restow.capacity.store.nodes import Domains
from restow.capacity.topology.nested import Layer
from restow.model.storage import PersistentVolume


class Step(Struct, frozen=True, gc=False):
    """A rule's word on each node: whether the pod may go there, or how many replicas."""

    rule: str
    subject: str
    nodes: Mask | Counts
    message: str


class Need(Struct, frozen=True, gc=False):
    resource: str
    free: Counts
    request: int


class Confinement(NamedTuple):
    """All replicas end up in one domain, and we do not get to pick it."""

    rule: str
    subject: str
    ids: Ids
    chosen_among: Mask | None
    """The nodes of the domains that may be picked. None means those where the pod fits."""


class Threat(NamedTuple):
    """Waiting pods that will each close one domain to the template."""

    domains: Domains
    reach: Mask
    pods: int
    topology_key: str


class Tally:
    kept_volumes: Sequence[list[PersistentVolume]] = ()
    """For each of a StatefulSet's next replicas, the volumes that already exist for it."""

    def __init__(
        self, contents: Contents, demand: Demand, rivals: Competition | None, planned: bool
    ) -> None:
        self.contents, self.demand, self.rivals, self.planned = contents, demand, rivals, planned
        self.verdict = verdict(contents.nodes, demand.node_filter, planned)
        self.fit: Counts = np.minimum(contents.nodes.columns["pods"], self.verdict.ceiling)
        """The replicas that each node could take by itself."""
        self.steps: list[Step] = []
        self.attached: list[Need] = []
        """What each replica needs of a node besides its requests."""
        self.layers: list[Layer] = []
        self.confinements: list[Confinement] = []
        self.threats: list[Threat] = []
        self.strangers = 0
        """Waiting pods of other templates that use up the budgets of the layers."""
        self.limits: list[Reason] = []
        self.doubts: tuple[Inexactness, ...] = ()

    @property
    def present(self) -> Mask:
        return self.contents.nodes.present(self.planned)

    @property
    def needs(self) -> list[Need]:
        free, requests = self.contents.nodes.free, self.demand.shape.requests
        return [Need(name, free(name), request) for name, request in requests] + self.attached

    def waiting_pods(self, records: Collection[int]) -> Crowd | None:
        return self.rivals.among(records) if self.rivals else None

    def feasible_nodes(self) -> Mask:
        """The nodes that pass every filter for the very next pod."""
        mask = self.fit > 0
        for layer in self.layers:
            mask &= (layer.budget(layer.first_level) > 0)[layer.ids]
        return mask

    def keep(self, rule: str, subject: str, nodes: Mask, message: str) -> None:
        """Rule out the other nodes. The message says what is wrong with those."""
        self.steps.append(Step(rule, subject, nodes, message))
        self.fit *= nodes

    def cap_nodes(self, rule: str, subject: str, caps: Counts, scarce: str) -> None:
        self.steps.append(Step(rule, subject, caps, scarce))
        np.minimum(self.fit, caps, out=self.fit)

    def cap_total(self, rule: str, subject: str, limit: int, message: str) -> None:
        self.limits.append(Reason(rule, subject, limit=limit, message=message))

    def confine(self, rule: str, keys: Sequence[str], chosen_among: Mask | None) -> None:
        for key in keys:
            ids = self.contents.nodes.grouped(key).ids
            self.confinements.append(Confinement(rule, key, ids, chosen_among))

    def fear(self, records: Collection[int], domains: Domains, topology_key: str) -> None:
        """Each waiting pod of these records will close the domain that it lands in."""
        if coming := self.waiting_pods(records):
            self.threats.append(Threat(domains, coming.reach, coming.pods, topology_key))

    def doubt(self, cause: str, message: str) -> None:
        self.doubts += (Inexactness(cause, message),)
