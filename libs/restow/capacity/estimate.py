"""How many more pods of a template a member will take.

Why no more fit: the nodes that each rule ruled out, and the limit that binds.
"""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from restow.capacity.cycle_state import Tally
from restow.capacity.inventory import Inventory
from restow.capacity.pending import loss
from restow.capacity.pods.pod_info import Demand
from restow.capacity.request import Estimate, EstimateRequest, Inexactness, Reason
from restow.capacity.rules.table import run_rules
from restow.capacity.topology.counting import count
from restow.capacity.topology.nested import Bounds, Supply

_LAYERS = {
    "anti-affinity": "one replica for each {}",
    "topology-spread": "the replicas must stay evenly spread over {}",
    "volume": "each replica needs free volumes of class {}",
}
MOST_REPLICAS = 2**31 - 1

_ORDER = Inexactness("order", "more may fit, depending on the order in which nodes are picked")
_WAITING = Inexactness(
    "waiting-pods", "more may fit, depending on where pending and reserved pods land"
)
_REVISION = Inexactness(
    "revision", "more may fit, depending on whether this is the revision that runs"
)


def estimate(inventory: Inventory, question: EstimateRequest, reasons: bool = True) -> Estimate:
    """Raises InputError for a template that cannot be read. Leaving out reasons saves time."""
    growing = inventory.prepare()
    demands = inventory.admit(question)
    answer = lowest(inventory, demands, reasons)
    return with_pools(answer, lowest(inventory, demands, planned=True)) if growing else answer


def with_pools(answer: Estimate, grown: Estimate) -> Estimate:
    return replace(answer, pool_replicas=max(0, grown.max_replicas - answer.max_replicas))


def lowest(
    inventory: Inventory, demands: list[Demand], reasons: bool = False, planned: bool = False
) -> Estimate:
    if len(demands) == 1:
        return _answer(inventory, demands[0], reasons, planned)
    answers = [_answer(inventory, demand, reasons, planned) for demand in demands]
    low = min(answers, key=lambda each: each.max_replicas)
    if all(each.exact and each.max_replicas == low.max_replicas for each in answers):
        return low
    return replace(low, exact=False, doubts=(*low.doubts, _REVISION))


def _answer(inventory: Inventory, demand: Demand, reasons: bool, planned: bool) -> Estimate:
    if demand.refusal:
        return Estimate(0, not demand.doubts, (demand.refusal,), demand.doubts)
    waiting = inventory.waiting
    rivals = waiting.rivals_of(demand, planned) if waiting.groups else None
    tally = run_rules(inventory, demand, rivals, planned)
    supply, certain = Supply(tally.fit, tally.fit, 0), 0
    if rivals and rivals.load.pods:
        supply, certain = loss.allow_for(tally, rivals)
    on_nodes = count(tally, supply)
    alike = rivals.alike if rivals else 0
    quotas = inventory.quota_limits(demand)
    most = MOST_REPLICAS
    for each in tally.limits:
        most = min(most, (each.limit or 0) - alike)
    for each in quotas:  # They have been charged for the waiting pods already.
        most = min(most, each.limit or 0)
    low = max(0, min(on_nodes.low - alike, most))
    doubts = demand.doubts + tally.doubts
    contested = supply.loss or tally.threats or tally.strangers
    if low < most and low < on_nodes.high - certain - alike + tally.strangers:
        doubts += (_WAITING if contested else _ORDER,)
    if not reasons:
        return Estimate(low, not doubts, (), doubts)
    ahead = alike + (rivals.load.pods if rivals and contested else 0)
    found = explain_limits(tally, on_nodes, low, quotas, alike, ahead)
    return Estimate(low, not doubts, found, doubts)


def explain_limits(
    tally: Tally, on_nodes: Bounds, answer: int, quotas: Sequence[Reason], alike: int, ahead: int
) -> tuple[Reason, ...]:
    """`ahead` counts the waiting pods that take room first, `alike` those like the template."""
    nodes_bind = answer == max(0, on_nodes.low - alike)
    room = int(tally.fit.sum()) if tally.layers or tally.confinements else on_nodes.high
    found = _by_node(tally, room, nodes_bind and on_nodes.high == room)
    if on_nodes.low < room:
        said = [(e.rule, e.subject, _LAYERS[e.rule].format(e.subject)) for e in tally.layers]
        for rule, subject, _, _ in tally.confinements:
            said.append((rule, subject, f"the replicas must all be in one domain of {subject}"))
        found += [Reason(r, s, 0, on_nodes.low, nodes_bind, message) for r, s, message in said]
    if ahead and room:
        message = f"pending or reserved pods that take room first: {ahead}"
        found.append(
            Reason("waiting-pods", "", 0, max(0, on_nodes.low - alike), nodes_bind, message)
        )
    for each in tally.limits:
        found.append(replace(each, binds=(each.limit or 0) - alike <= answer))
    for each in quotas:
        found.append(replace(each, binds=each.limit == answer))
    return tuple(found) or (Reason("nodes", "", 0, 0, True, "the member has no nodes"),)


def _by_node(tally: Tally, room: int, binding: bool) -> list[Reason]:
    """Each node counts for the first rule that rules it out, or that stops its next replica."""
    found = list(tally.verdict.reasons)
    if not room:
        found = [replace(each, binds=True) for each in found]
    fit, left = tally.fit, tally.verdict.passed
    to_fill = int(np.count_nonzero(fit))
    to_lose = tally.verdict.count - to_fill
    for step in tally.steps:
        caps = step.nodes.dtype.kind != "b"
        if not (to_lose or (caps and to_fill)):
            continue
        if step is tally.steps[-1]:
            lost, filled = to_lose, to_fill
        else:
            stopped = step.nodes <= fit if caps else np.logical_not(step.nodes)
            stopped &= left
            left, count = left ^ stopped, int(np.count_nonzero(stopped))
            filled = count if caps and to_fill else 0
            if filled and to_lose:
                filled = int(np.count_nonzero(np.logical_and(stopped, fit)))
            lost = count - filled
        if lost or filled:
            to_lose, to_fill = to_lose - lost, to_fill - filled
            message = _scarce(step.message, lost, filled) if caps else step.message
            binds, limit = binding and bool(filled or not room), room if filled else None
            found.append(Reason(step.rule, step.subject, lost, limit, binds, message))
    return found


def _scarce(what: str, lost: int, filled: int) -> str:
    full = f"no room on {lost} node{'s' * (lost > 1)}" if lost else ""
    first = f"the first limit reached on {filled} node{'s' * (filled > 1)}" if filled else ""
    between = "; " if lost and filled else ""
    return f"{'pod slots' if what == 'pods' else what}: {full}{between}{first}"
