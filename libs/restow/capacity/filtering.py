"""Run every rule of scheduling over the nodes, in the order in which reasons are given."""

from collections.abc import Collection

import numpy as np

from restow.capacity.pods.demand import Demand
from restow.capacity.rules import (
    attach_limits,
    claim_templates,
    daemon_sets,
    host_ports,
    pod_affinity,
    resources,
    spread,
    unmodelled,
    volumes,
)
from restow.capacity.rules import pod_affinity as anti_affinity
from restow.capacity.store.contents import Contents
from restow.capacity.tally import Rivals, Tally


class _Nobody:
    volumes = 0

    def among(self, records: Collection[int]) -> None:
        return None


NOBODY: Rivals = _Nobody()


def run_rules(
    contents: Contents, demand: Demand, rivals: Rivals = NOBODY, planned: bool = False
) -> Tally:
    tally = Tally(contents, demand, rivals, planned)
    has_claims = demand.claims or demand.shape.ephemeral_classes or demand.question.claim_templates
    if has_claims:
        volumes.apply(tally)
        kept = claim_templates.apply(tally)
    if demand.attracts:
        pod_affinity.apply_affinity(tally)
    others = contents.pods.index.repelling.near(demand.namespace, demand.labels)
    if others or demand.repels:
        anti_affinity.apply_anti_affinity(tally, others)
    if demand.spreads:
        spread.apply(tally)
    if demand.shape.ports:
        host_ports.apply(tally)
    if (owner := demand.question.owner) and owner.kind == "DaemonSet":
        daemon_sets.apply(tally, owner.name)
    resources.apply(tally)
    unmodelled.apply(tally)
    if has_claims:
        attach_limits.apply(tally)
        if kept:
            claim_templates.apply_kept(tally, kept)
    np.maximum(tally.fit, contents.nodes.zeros, out=tally.fit)
    return tally
