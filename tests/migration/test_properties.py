import random
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from restow.model.pause import Pause
from restow.model.settings import Settings
from tests.scheduling.builders import (
    AGGREGATED,
    DUPLICATED,
    DYNAMIC,
    EQUAL,
    Hub,
    binding,
    binding_tree,
    cluster,
    decided,
    fleet_of,
    groups,
    only,
    spread,
    static,
)

NAMES = "abcdef"
STRATEGIES = [DYNAMIC, AGGREGATED, EQUAL, static(a=5, b=3, c=3, d=1, e=1, f=1)]

counts = st.dictionaries(st.sampled_from(NAMES), st.integers(1, 12))
rooms = st.fixed_dictionaries({name: st.integers(0, 12) for name in NAMES})
places = st.fixed_dictionaries(
    {n: st.tuples(st.sampled_from("xyz"), st.sampled_from("pq")) for n in NAMES}
)
limits = st.tuples(st.integers(1, 3), st.sampled_from([None, 0, 1])).map(
    lambda pair: (pair[0], 0 if pair[1] is None else sum(pair))
)
spreads = st.dictionaries(st.sampled_from(["cluster", "region", "provider"]), limits)


def members(where):
    return [
        cluster(name, region=region, provider=provider)
        for name, (region, provider) in where.items()
    ]


def holds(bounds, where, names):
    found = {
        "cluster": set(names),
        "region": {where[name][0] for name in names},
        "provider": {where[name][1] for name in names},
    }
    if "cluster" in bounds and "region" in bounds and (most := bounds["cluster"][1]):
        bounds = bounds | {"cluster": (bounds["cluster"][0], max(most, bounds["region"][0]))}
    return all(least <= len(found[by]) <= (most or 99) for by, (least, most) in bounds.items())


@settings(max_examples=300)
@given(st.sampled_from(STRATEGIES), st.integers(6, 40), counts, rooms, places, spreads)
def test_shares_add_up_and_respect_room_and_spread(strategy, replicas, shares, room, where, bounds):
    one = binding(replicas, strategy | spread(**bounds), shares)
    decision = decided(one, room, fleet_of(*members(where)))
    if decision.reason != "Success":
        assert decision.shares == shares
        return
    assert sum(decision.target.values()) == replicas
    assert holds(bounds, where, decision.target)
    if one.spec.placement.strategy.uses_room:
        assert all(n <= shares.get(name, 0) + room[name] for name, n in decision.target.items())


@settings(max_examples=300)
@given(st.integers(6, 40), rooms, places, spreads)
def test_a_workload_is_placed_whenever_some_set_of_clusters_could_hold_it(
    replicas, room, where, bounds
):
    usable = [name for name in NAMES if room[name]]
    possible = any(
        holds(bounds, where, names) and sum(room[name] for name in names) >= replicas
        for size in range(1, 7)
        for names in combinations(usable, size)
    )
    decision = decided(
        binding(replicas, DYNAMIC | spread(**bounds)), room, fleet_of(*members(where))
    )
    assert (decision.reason == "Success") == possible


@given(
    st.sampled_from(STRATEGIES),
    st.integers(1, 40),
    counts,
    rooms,
    places,
    spreads,
    st.randoms(),
)
def test_the_order_of_the_input_does_not_matter(
    strategy, replicas, shares, room, where, bounds, rng
):
    def decision():
        clusters = rng.sample(members(where), len(where))
        shuffled = dict(rng.sample(list(shares.items()), len(shares)))
        found = decided(
            binding(replicas, strategy | spread(**bounds), shuffled), room, fleet_of(*clusters)
        )
        return found.reason, found.message, found.shares, found.target

    assert decision() == decision()


@given(st.sampled_from(STRATEGIES), places, spreads, st.lists(st.integers(1, 4), max_size=6))
def test_growing_a_workload_shrinks_no_share(strategy, where, bounds, steps):
    fleet, room = fleet_of(*members(where)), {name: 100 + 7 * at for at, name in enumerate(NAMES)}
    shares, replicas = {}, 0
    for more in steps:
        replicas += more
        grown = decided(binding(replicas, strategy | spread(**bounds), shares), room, fleet).target
        assert all(grown.get(name, 0) >= share for name, share in shares.items())
        shares = grown


def any_placement(rng):
    some = " ".join(rng.sample("abcd", rng.randint(1, 2)))
    where = rng.choice([{}, only(*some.split()), groups(some, "c d"), groups("a > b c")])
    bounds = rng.choice([{}, {}, spread(cluster=(1, 2)), spread(cluster=(2, 0))])
    return rng.choice([*STRATEGIES, DYNAMIC, DUPLICATED]) | where | bounds


def upset(hub, rng):
    match rng.randrange(12):
        case 0:
            hub.edit(replicas=rng.randint(1, 10))
        case 1 | 2:
            hub.edit(placement=any_placement(rng))
        case 3:
            hub.rebalance()
        case 4:
            hub.capacity[rng.choice("abcd")] = rng.randint(0, 12)
        case 5:
            hub.know(pause=Pause(fleet=rng.random() < 0.5))
        case 6:
            hub.wait(600)


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
@pytest.mark.parametrize("seed", range(40))
def test_any_history_keeps_the_ready_replicas_and_comes_to_rest(kind, seed):
    play(kind, seed)


def play(kind, seed):
    rng = random.Random(seed)
    hub = Hub(binding_tree(6, DYNAMIC, {"a": 4, "b": 2}, kind), dict.fromkeys("abcd", 12))
    hub.know(settings=Settings(partial=seed % 4 == 0))
    ready = dict(hub.shares)
    for turn in range(70):
        calm = turn >= 30
        if calm:
            hub.know(pause=Pause()).capacity = dict.fromkeys("abcd", 12)
        else:
            upset(hub, rng)
        before, total, spec = sum(ready.values()), sum(hub.shares.values()), hub.binding.spec
        divided = spec.placement.strategy != "Duplicated"
        scaling_down = divided and total > spec.replicas and not hub.binding.state.move
        shares = hub.wait(40).settle()
        ready = {name: min(ready.get(name, 0), share) for name, share in shares.items()}
        if kind == "Deployment" and not scaling_down:
            assert sum(ready.values()) >= min(before, spec.replicas)
        if kind == "StatefulSet" and divided:
            assert sum(shares.values()) <= max(spec.replicas, total)
        for name, share in shares.items():
            ready[name] = share if calm else rng.randint(ready[name], share)
        hub.report(**dict.fromkeys("abcd") | ready)
        if calm and hub.decision.cause is None:
            break
    assert hub.binding.state.settled
    if divided and hub.decision.reason == "Success":
        assert sum(hub.shares.values()) == spec.replicas
