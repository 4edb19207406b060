"""Run every rule of scheduling over the nodes, in the order in which reasons are given."""

from collections.abc import Callable

import numpy as np

from restow.capacity.cycle_state import Tally
from restow.capacity.pending.groups import Competition
from restow.capacity.pods.pod_info import Demand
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
from restow.capacity.store.cluster import Contents

RULES: tuple[tuple[Callable[[Demand], object] | None, Callable[[Tally], None]], ...] = (
    # Which pods the rule applies to (None means all), and the rule.
    (lambda pod: pod.has_claims, volumes.apply),
    (lambda pod: pod.has_claims, claim_templates.apply),
    (lambda pod: pod.attracts, pod_affinity.apply_affinity),
    (None, pod_affinity.apply_anti_affinity),
    (lambda pod: pod.spreads, spread.apply),
    (lambda pod: pod.shape.ports, host_ports.apply),
    (lambda pod: (owner := pod.question.owner) and owner.kind == "DaemonSet", daemon_sets.apply),
    (None, resources.apply),
    (None, unmodelled.apply),
    (lambda pod: pod.has_claims, attach_limits.apply),
    (lambda pod: pod.has_claims, claim_templates.apply_kept),  # It must stay last.
)


def run_rules(
    contents: Contents, demand: Demand, rivals: Competition | None = None, planned: bool = False
) -> Tally:
    tally = Tally(contents, demand, rivals, planned)
    for applies_to, rule in RULES:
        if applies_to is None or applies_to(demand):
            rule(tally)
    np.maximum(tally.fit, contents.nodes.zeros, out=tally.fit)
    return tally
