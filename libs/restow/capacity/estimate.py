"""How many more pods of a template a member will take."""

from msgspec.structs import replace

from restow.capacity import explain, loss
from restow.capacity.counting import count
from restow.capacity.demand import Demand
from restow.capacity.filtering import NOBODY, run_rules
from restow.capacity.inventory import Inventory
from restow.capacity.layers import Supply
from restow.capacity.question import Doubt, Estimate, Question

MOST_REPLICAS = 2**31 - 1

_ORDER = Doubt("order", "more may fit, depending on the order in which nodes are picked")
_WAITING = Doubt("waiting-pods", "more may fit, depending on where pending and reserved pods land")
_REVISION = Doubt("revision", "more may fit, depending on whether this is the revision that runs")


def estimate(inventory: Inventory, question: Question, reasons: bool = True) -> Estimate:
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
    tally = run_rules(inventory, demand, rivals or NOBODY, planned)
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
    found = explain.reasons(tally, on_nodes, low, quotas, alike, ahead)
    return Estimate(low, not doubts, found, doubts)
