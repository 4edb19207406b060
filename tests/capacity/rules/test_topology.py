"""Pod affinity, anti-affinity and topology spread."""

from contextlib import suppress

import pytest

from restow.capacity.estimate import estimate
from restow.model.errors import InputError
from tests.capacity import builders as b
from tests.capacity.builders import HOST, ZONE, away, fits, near, node, pod, spread, template, term
from tests.capacity.features import make
from tests.capacity.orders import TooManyOrdersError, true_range

NODES = [node("a1", 1, "a"), node("a2", 2, "a"), node("b1", 4, "b"), node("none", 8)]
TEAMS = [b.thing("Namespace", "theirs", meta={"labels": {"team": "red"}})]


@pytest.mark.parametrize(
    ("pods", "terms", "expected"),
    [
        ([], [term("web", HOST)], 4),
        ([], [term("web", ZONE)], 2 + 8),
        ([pod("a1", app="db")], [term("db", ZONE)], 4 + 8),
        ([pod("a1", app="db", namespace="theirs")], [term("db", ZONE)], 15),
        ([pod("a1", app="db", namespace="theirs")], [term("db", namespaces=["theirs"])], 14),
        ([pod("a1", app="db", namespace="theirs")], [term("db", namespaceSelector={})], 14),
        (
            [pod("a1", app="db"), pod("a2", app="db", namespace="theirs")],
            [term("db", namespaceSelector={"matchLabels": {"team": "red"}})],
            13,
        ),
        ([pod("a1", app="web", labels={"v": "1"})], [term("web", matchLabelKeys=["v"])], 4),
        ([pod("a1", app="web", labels={"v": "1"})], [term("web", mismatchLabelKeys=["v"])], 14),
        ([pod("a1", app="db")], [{"topologyKey": HOST}], 15),
    ],
)
def test_anti_affinity(pods, terms, expected):
    ours = template(labels={"v": "2"}, affinity=away(*terms))
    assert fits(NODES + TEAMS + pods, ours) == expected


@pytest.mark.parametrize(
    ("namespace", "theirs", "expected"),
    [
        ("default", term("web", ZONE), 12),
        ("theirs", term("web", ZONE), 15),
        ("theirs", term("web", ZONE, namespaceSelector={}), 12),
        ("default", term(labelSelector={"matchExpressions": [b.expression("app", "Exists")]}), 14),
    ],
)
def test_the_anti_affinity_of_other_pods(namespace, theirs, expected):
    assert fits([*NODES, pod("a1", namespace=namespace, affinity=away(theirs))]) == expected


@pytest.mark.parametrize(
    ("pods", "terms", "expected"),
    [
        ([pod("a1", app="cache")], [term("cache", ZONE)], 3),
        ([pod("none", app="cache")], [term("cache", ZONE)], 0),
        ([pod("a1", app="cache"), pod("a1", app="db")], [term("cache"), term("db")], 0),
        ([pod("b1", app="web")], [term("web", ZONE)], 4),
        ([], [term("web", ZONE)], (3, "order")),
    ],
)
def test_pod_affinity(pods, terms, expected):
    assert fits(NODES + pods, template(affinity=near(*terms))) == expected


TAINTED = node("c1", 9, "c", taints=[{"key": "special", "effect": "NoSchedule"}])
LEAVING = {"deletionTimestamp": "2030-01-01T00:00:00Z"}


@pytest.mark.parametrize(
    ("more", "constraint", "expected"),
    [
        ([], spread(), 3 + 4),
        ([pod("b1", app="web")], spread(), 3 + 3),
        ([pod("b1", app="web", meta=LEAVING)], spread(), 3 + 4),
        ([pod("b1", app="web", namespace="theirs")], spread(), 3 + 4),
        ([], spread(minDomains=3, skew=2), 2 + 2),
        ([TAINTED], spread(), 1 + 1),
        ([TAINTED], spread(nodeTaintsPolicy="Honor"), 3 + 4),
        ([TAINTED], spread(whenUnsatisfiable="ScheduleAnyway"), 15),
        ([TAINTED], spread(labelSelector={}), 7),
        ([pod("b1", app="db"), pod("b1", app="db")], spread(app="db"), 3),
        ([], spread(HOST), 1 + 2 + 2 + 2),
    ],
)
def test_topology_spread(more, constraint, expected):
    assert fits(NODES + more, template(topologySpreadConstraints=[constraint])) == expected


@pytest.mark.parametrize(("policy", "expected"), [("Honor", 4), ("Ignore", 1)])
def test_zones_that_the_selector_rules_out_count_only_if_it_is_ignored(policy, expected):
    constraints = [spread(nodeAffinityPolicy=policy)]
    ours = template(nodeSelector={ZONE: "b"}, topologySpreadConstraints=constraints)
    assert fits(NODES, ours) == expected


def test_a_spread_over_zones_and_hosts_stops_when_the_small_zone_holds_the_others_back():
    nodes = [node(f"{zone}{n}", 50, zone) for zone in "abc" for n in range(2 if zone == "c" else 3)]
    assert fits(nodes, template(topologySpreadConstraints=[spread(), spread(HOST)])) == 5 + 5 + 4


def test_spreads_that_cross_are_sure_of_most_of_a_large_cluster():
    nodes = [node(f"n{n}", 10, "abc"[n % 3], {"kind": "xy"[n % 2]}) for n in range(600)]
    constraints = [spread(), spread("kind")]
    assert fits(nodes, template(topologySpreadConstraints=constraints)) == (3000, "order")


def test_a_new_revision_may_or_may_not_count_the_running_pods():
    running = [pod("b1", meta=b.owned()) for _ in range(3)]
    ours = template(topologySpreadConstraints=[spread(matchLabelKeys=["pod-template-hash"])])
    assert fits(NODES, ours) == 7
    assert fits(NODES + running, ours) == (3 + 1, "revision")


def test_the_pods_of_a_job_carry_its_name():
    apart = away(term(labelSelector={"matchLabels": {"job-name": "sum"}}))
    assert fits(NODES, template(affinity=apart), owner=b.Owner("Job", "sum")) == 4


@pytest.mark.parametrize(
    ("kind", "key"),
    [
        ("Deployment", "pod-template-hash"),
        ("StatefulSet", "statefulset.kubernetes.io/pod-name"),
        ("CronJob", "job-name"),
    ],
)
def test_pods_carry_the_labels_that_their_controller_adds(kind, key):
    apart = away(term(labelSelector={"matchExpressions": [b.expression(key, "Exists")]}))
    assert fits(NODES, template(affinity=apart), owner=b.Owner(kind, "web")) == 4


def test_a_skew_of_zero_is_refused():
    with pytest.raises(InputError, match=r"topologySpreadConstraints\[0\].maxSkew"):
        fits(NODES, template(topologySpreadConstraints=[spread(skew=0)]))


def test_no_order_of_placement_gives_fewer_and_exact_means_that_all_orders_agree():
    features = [
        "topology_spread",
        "several_spreads",
        "anti_affinity",
        "pod_affinity",
        "reservations",
    ]
    tried = 0
    for seed in range(150):
        case = make(seed, features)
        inventory = b.member(*case.objects, *case.nodes, *case.pods)
        reserved = [(b.question(tree, case.namespace, None), n) for tree, n in case.reserved]
        with suppress(TooManyOrdersError):
            first = [question for question, count in reserved for _ in range(count)]
            fewest, most = true_range(inventory, case.question(), first, patience=150)
            for key, (question, count) in enumerate(reserved):
                inventory.reserve(key, question, count)
            answer = estimate(inventory, case.question())
            assert answer.max_replicas <= fewest, seed
            assert not answer.exact or answer.max_replicas == most, seed
            tried += 1
    assert tried > 80
