"""Pending pods, reservations and assumed pods take room before the template does."""

from random import Random

import numpy as np
import pytest

from restow.capacity.request import Component
from restow.capacity.sets import estimate_sets
from restow.model.admission import LimitRange, ResourceQuota
from restow.model.errors import InputError
from restow.model.meta import Key
from restow.model.pod import Pod
from tests.capacity import builders as b
from tests.capacity.builders import fits, member, node, pod, question, template

NODES = [node("a", 4, "a"), node("b", 4, "b")]
APART = template(affinity=b.away(b.term()))


@pytest.mark.parametrize(
    ("waiting", "expected"),
    [
        (pod(None, 2), 6),
        (pod(None, 100), 8),
        (pod(None, 2, nodeSelector={"no": "such"}), 8),
        (pod(None, 2, schedulingGates=[{"name": "queue"}]), 8),
        (pod(None, 2, affinity=b.near(b.term("absent"))), 8),
        (pod(None, 3, status={"nominatedNodeName": "a"}), 5),
        (pod(None, "500m"), (7, "waiting-pods")),
    ],
)
def test_a_pending_pod_takes_room_only_if_it_will_get_a_node(waiting, expected):
    assert fits([*NODES, waiting]) == expected


def test_a_pending_pod_is_taken_to_land_where_it_costs_the_most():
    nodes = [node("a", 3), node("b", 5)]
    assert fits([*nodes, pod(None, 2)], template(3)) == (1, "waiting-pods")


def test_a_pending_pod_costs_nothing_if_it_fits_in_what_is_left_over_or_runs_elsewhere():
    assert fits([*NODES, pod(None, 1)], template(3)) == 2
    elsewhere = pod(None, 2, nodeSelector={b.ZONE: "a"})
    assert fits([*NODES, elsewhere], template(nodeSelector={b.ZONE: "b"})) == 4


def test_stuck_pods_take_the_room_that_appears():
    inventory = member(*NODES, pod(None, 6), pod(None, 6))
    assert fits(inventory) == 8
    inventory.put(b.view(node("c", 8)))
    assert fits(inventory) == 8 + 2


def test_a_service_takes_a_new_pod_to_fit_until_it_has_settled():
    stuck = pod(None, 2, affinity=b.near(b.term("absent")))
    inventory = member(*NODES, stuck, auto_settle=False)
    assert fits(inventory) == 6
    assert not inventory.settle()
    assert fits(inventory) == 8


def test_a_reservation_holds_until_it_is_let_go():
    inventory = member(*NODES)
    inventory.reserve("db", question(template(2, "db")), 3)
    assert fits(inventory) == 2
    inventory.reserve("db", question(template(2, "db")), 1)
    assert fits(inventory) == 6
    inventory.release("db")
    assert fits(inventory) == 8


def test_reserved_replicas_of_the_same_template_are_its_first_replicas():
    inventory = member(*NODES, node("c"))
    inventory.reserve("web", question(APART), 2)
    assert fits(inventory, APART) == 1


def test_a_reserved_pod_that_repels_the_template_closes_the_best_node():
    inventory = member(*NODES, node("c", 9))
    inventory.reserve("db", question(template(0, "db", affinity=b.away(b.term("web")))), 1)
    assert fits(inventory) == (8, "waiting-pods")


def test_reserved_pods_use_up_the_quota_and_pending_ones_are_in_it_already():
    inventory = member(*NODES, b.quota({"pods": 5}, {"pods": 1}), pod(None))
    inventory.reserve("db", question(template(0, "db")), 3)
    assert fits(inventory) == 1


def tenant(cpu=1, app="hog", **spec):
    return question(template(cpu, app, **spec), "tenant")


def tenants_quota(hard, used=None, **spec):
    return b.quota(hard, used, namespace="tenant", **spec)


ONLY_HIGH = {"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}
BASELINE = {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}


@pytest.mark.parametrize("how", ["reserved", "assumed"])
@pytest.mark.parametrize(
    ("limit", "left"),
    [
        (tenants_quota({"pods": 1}), 7),
        (tenants_quota({"pods": 1}, {"pods": 1}), 8),
        (tenants_quota({"pods": 1}, {"pods": 3}), 8),
        (tenants_quota({"requests.cpu": "3500m"}), 5),
        (tenants_quota({"limits.memory": "1Ti"}), 8),
        (tenants_quota({"pods": 0}, scopeSelector={"matchExpressions": [ONLY_HIGH]}), 0),
        (b.quota({"pods": 0}, namespace="another"), 0),
        (b.limit_range(namespace="tenant", max={"cpu": "500m"}), 8),
        (b.thing("Namespace", "tenant", meta=BASELINE), 8),
    ],
)
def test_pods_to_come_hold_room_only_as_far_as_they_can_be_created(limit, left, how):
    inventory = member(*NODES, limit, auto_settle=False)
    parts = [Component(tenant(app=app, hostPID=True), 100) for app in ("one", "two")]
    for number, part in enumerate(parts if how == "reserved" else ()):
        inventory.reserve(number, part.request, part.replicas)
    with inventory.assuming(parts if how == "assumed" else ()):
        assert b.answer(inventory).max_replicas == left


def test_reservations_share_a_quota_in_their_order_and_follow_its_changes():
    inventory = member(*NODES, tenants_quota({"requests.cpu": 5}), auto_settle=False)
    for key, cpu in (("first", 2), ("second", 2), ("small", 1)):
        inventory.reserve(key, tenant(cpu, key), 2)

    def held():
        return [inventory.reserved(key) for key in ("first", "second", "small")], fits(inventory)

    assert held() == ([2, 0, 1], 3)
    inventory.release("first")
    assert held() == ([0, 2, 1], 3)
    inventory.put(b.view(tenants_quota({"requests.cpu": 1})))
    assert held() == ([0, 0, 1], 7)
    inventory.remove(ResourceQuota, Key("tenant", "q"))
    assert held() == ([0, 2, 2], 2)


def test_a_refused_reservation_spares_the_quota_until_it_is_admitted():
    limit = b.limit_range(namespace="tenant", min={"cpu": 2})
    inventory = member(*NODES, tenants_quota({"pods": 3}), limit)
    inventory.reserve("hog", tenant(), 100)
    assert fits(inventory, template(2), namespace="tenant") == 3
    inventory.remove(LimitRange, Key("tenant", "range"))
    assert (fits(inventory), fits(inventory, template(2), namespace="tenant")) == (5, 0)


@pytest.mark.parametrize(("pending", "said"), [(0, []), (1, ["1"])])
def test_the_other_components_of_a_set_are_not_called_pending_pods(pending, said):
    inventory = member(*NODES, *[pod(None, 1)] * pending)
    parts = [Component(question(template(1, app)), n) for app, n in (("head", 1), ("worker", 2))]
    found = estimate_sets(inventory, parts)
    waiting = [each.message for each in found.reasons if each.rule == "waiting-pods"]
    assert (found.max_replicas, [message.split()[-1] for message in waiting]) == (2, said)
    assert any(each.binds for each in found.reasons)


def test_a_quota_counts_the_reservations_that_are_older_than_it():
    inventory = member(*NODES, auto_settle=False)
    for name, count in (("db", 3), ("cache", 1), ("gone", 1)):
        inventory.reserve(name, question(template(0, name)), count)
    inventory.release("gone")
    inventory.put(b.view(b.quota({"pods": 5}, {"pods": 0})))
    assert fits(inventory) == 1
    inventory.release("db")
    assert fits(inventory) == 4


def test_a_reservation_with_a_claim_that_cannot_be_read_stops_no_estimate():
    inventory = member(*NODES, b.quota({"pods": 5}, {"pods": 0}))
    claim = {"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": "x"}}}}
    with pytest.raises(InputError, match="storage"):
        inventory.reserve("db", question(template(0, "db"), claims=[claim]), 3)
    assert fits(inventory) == 5


@pytest.mark.parametrize(
    ("meanwhile", "reserved", "left"),
    [([], None, 8), ([], 2, 6), ([b.limit_range(defaultRequest={"cpu": 3})], None, 5)],
)
def test_a_reservation_is_admitted_as_things_are_and_not_as_when_asked(meanwhile, reserved, left):
    inventory = member(node("a", 8), auto_settle=False)
    b.answer(inventory, template(None, "db"))
    for tree in meanwhile:
        inventory.put(b.view(tree))
    inventory.reserve("db", question(template(reserved, "db")), 1)
    assert fits(inventory) == left


def test_assumed_pods_are_gone_after_the_block():
    inventory = member(*NODES)
    with inventory.assuming([Component(question(template(app="db")), 5)]):
        assert fits(inventory) == 3
    assert fits(inventory) == 8


@pytest.mark.parametrize("cpu", ["10m", "300m", "12"])
def test_many_reservations_of_many_sizes_leave_most_of_a_roomy_cluster(cpu):
    inventory = member(*(node(f"n{n}", 32) for n in range(300)))
    before = fits(inventory, template(cpu))
    for n in range(200):
        inventory.reserve(n, question(template(f"{100 + 3 * n}m", f"app-{n}")), 2)
    left, cause = fits(inventory, template(cpu))
    assert cause == "waiting-pods"
    assert 0.9 * before < left < before


def test_reserved_pods_that_differ_only_in_what_is_plentiful_cost_one_replica_each():
    def sized(n):
        return template(containers=[b.container(cpu=1, requests={"memory": f"{9 + n}Ki"})])

    inventory = member(*(node(f"n{n}", 100) for n in range(15)))
    for n in range(1, 401):
        inventory.reserve(n, question(sized(n)), 2)
    assert fits(inventory, sized(0)) == (1500 - 800, "waiting-pods")


def test_a_workloads_pods_are_counted_until_they_are_deleted():
    leaving = b.owned() | {"deletionTimestamp": "2030-01-01T00:00:00Z"}
    pods = [pod("a", meta=b.owned(), name="p"), pod(None, meta=b.owned()), pod("a", meta=leaving)]
    inventory = member(*NODES, *pods)
    assert inventory.count_pods("default", b.WEB) == 2
    inventory.remove(Pod, Key("default", "p"))
    assert inventory.count_pods("default", b.WEB) == 1


def test_a_stuck_pod_that_waits_for_the_template_takes_room_once_that_runs():
    follower = pod(None, 2, affinity=b.near(b.term("web", b.ZONE)))
    assert fits([*NODES, follower]) == (6, "waiting-pods")
    assert fits([*NODES, follower], template(app="db")) == 8


def test_a_stuck_pod_takes_room_while_the_pod_that_it_waits_for_is_reserved():
    inventory = member(*NODES, pod(None, 2, affinity=b.near(b.term("db", b.ZONE))))
    assert fits(inventory) == 8
    inventory.reserve("db", question(template(1, "db")), 1)
    assert fits(inventory) == (5, "waiting-pods")
    inventory.release("db")
    assert fits(inventory) == 8


def test_reservations_for_many_other_nodes_take_nothing():
    inventory = member(*(node(f"n{n}") for n in range(100)))
    for n in range(1, 100):
        inventory.reserve(n, question(template(1, "db", nodeSelector={b.HOST: f"n{n}"})), 1)
    assert fits(inventory, template(nodeSelector={b.HOST: "n0"})) == 4


@pytest.mark.parametrize("seed", range(12))
def test_no_way_of_landing_on_a_large_cluster_leaves_less_than_the_estimate(seed):
    """The pods land one at a time, each where it takes the most, then where it leaves the least."""
    random = Random(seed)
    free = np.array(
        [(random.randint(2, 24) * 500, random.randint(1, 64) * 256) for _ in range(300)]
    )
    inventory = member(
        *(node(f"n{n}", f"{c}m", offers={"memory": m}) for n, (c, m) in enumerate(free.tolist()))
    )

    def sized(cpu, memory, app):
        return template(
            1, app, containers=[b.container(cpu=f"{cpu}m", requests={"memory": memory})]
        )

    ours = random.randint(100, 1200), random.randint(100, 1200)
    for n in range(random.choice([5, 40, 120, 300])):
        size = random.randint(10, 700), random.randint(10, 700)
        inventory.reserve(n, question(sized(*size, f"app-{n}")), 3)
        for _ in range(3):
            left = free - size
            taken = (free // ours).min(axis=1) - (left // ours).min(axis=1)
            harm = taken - (left % ours / ours).min(axis=1) - 1e9 * (left < 0).any(axis=1)
            free[harm.argmax()] -= size
    worst = (free // ours).min(axis=1).sum()
    assert worst / 4 <= b.answer(inventory, sized(*ours, "web")).max_replicas <= worst
