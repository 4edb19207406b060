"""How many whole sets of several components fit, such as one job manager with its workers."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from restow.capacity.admission import admit
from restow.capacity.estimate import MOST_REPLICAS, lowest
from restow.capacity.filtering import run_rules
from restow.capacity.footprint import Amounts, add
from restow.capacity.inventory import Inventory
from restow.capacity.question import Component, Doubt, Estimate
from restow.model.errors import InputError

MOST_COMPONENTS = 64

_CLOSE_ENOUGH = 128
"""The search stops within one part in this many: each step costs an estimate a component."""

_ORDER = Doubt("order", "more sets may fit, depending on the order in which their pods arrive")


def estimate_sets(inventory: Inventory, components: Sequence[Component]) -> Estimate:
    """A number of sets is sure if each component fits after all the others, wherever they land.

    The reasons are those of the component that one more set has no room for.
    """
    if len(components) > MOST_COMPONENTS:
        raise InputError(f"components: more than {MOST_COMPONENTS}")
    components = [each for each in components if each.replicas > 0]
    if not components:
        return Estimate(MOST_REPLICAS)
    growing = inventory.prepare()
    answer = _sets(inventory, components, planned=False)
    if growing:
        grown = _sets(inventory, components, planned=True).max_replicas
        return replace(answer, pool_replicas=max(0, grown - answer.max_replicas))
    return answer


def _sets(inventory: Inventory, components: Sequence[Component], planned: bool) -> Estimate:
    def room(index: int, sets: int, reasons: bool = False) -> Estimate:
        """For one component, after so many sets of the others."""
        others = [replace(each, replicas=each.replicas * sets) for each in components]
        del others[index]
        with inventory.assuming(others):
            return lowest(inventory, demands[index], reasons, planned)

    def lacking(sets: int) -> bool:
        """Leaves the component that lacks room first in `order`: it is likely to lack it next."""
        for index in order:
            if room(index, sets).max_replicas < components[index].replicas * sets:
                order.sort(key=lambda each: each != index)
                return True
        return False

    order = list(range(len(components)))
    demands = [admit(inventory, each.question) for each in components]
    alone = [room(index, 0) for index in range(len(components))]
    # A component that must be near another has no room alone.
    ceilings = [
        answer.max_replicas // each.replicas
        for answer, each, demand in zip(alone, components, demands, strict=True)
        if not demand[0].attracts or len(components) == 1
    ]
    ceiling = min([*ceilings, _by_resources(inventory, components, planned)])
    low, high = (0, ceiling - 1) if ceiling and lacking(ceiling) else (ceiling, ceiling)
    while high - low > low // _CLOSE_ENOUGH:
        middle = (low + high + 1) // 2
        low, high = (low, middle - 1) if lacking(middle) else (middle, high)
    last = lacking(low + 1)
    blocked = room(order[0], low + 1, reasons=True)
    doubts = {doubt: None for answer in alone for doubt in answer.doubts}
    by_quota = last and any(each.binds and each.rule == "quota" for each in blocked.reasons)
    if low < ceiling and not by_quota:
        doubts[_ORDER] = None
    return Estimate(low, not doubts, blocked.reasons, tuple(doubts))


def _by_resources(inventory: Inventory, components: Sequence[Component], planned: bool) -> int:
    """The sets that would fit if the nodes that any component can use were one."""
    wanted: Amounts = {}
    usable = np.zeros(inventory.nodes.size, bool)
    for each in components:
        demand = replace(admit(inventory, each.question)[0], attracts=())
        add(wanted, demand.shape.requests, each.replicas)
        usable |= run_rules(inventory, demand, planned=planned).fit > 0
    free = {name: inventory.nodes.free(name)[usable].clip(0) for name in wanted}
    return min(MOST_REPLICAS, *(sum(free[name].tolist()) // wanted[name] for name in wanted))
