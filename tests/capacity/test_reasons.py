"""Each answer says which nodes each rule ruled out, and which limit binds."""

from tests.capacity import builders as b
from tests.capacity.builders import answer, node, template


def told(objects, tree=None):
    reasons = answer(objects, tree).reasons
    return [(each.rule, each.subject, each.nodes, each.limit, each.binds) for each in reasons]


def test_each_node_counts_for_the_first_rule_that_rules_it_out():
    taints = [{"key": "gpu", "effect": "NoSchedule"}]
    nodes = [
        node("cordoned", zone="a", unschedulable=True, taints=taints),
        node("tainted", zone="a", taints=taints),
        node("far", zone="b"),
        node("small", "500m", "a"),
        node("good", 3, "a"),
    ]
    assert told(nodes, template(nodeSelector={b.ZONE: "a"})) == [
        ("cordon", "", 1, None, False),
        ("taint", "gpu:NoSchedule", 1, None, False),
        ("node-selector", f"{b.ZONE}=a", 1, None, False),
        ("resources", "cpu", 1, 3, True),
    ]


def test_the_lowest_limit_binds():
    objects = [node("a", 1, "a"), node("b", 9, "b"), b.quota({"pods": 5})]
    assert told(objects) == [("resources", "cpu", 0, 10, False), ("quota", "q/pods", 0, 5, True)]
    assert told(objects, template(topologySpreadConstraints=[b.spread()])) == [
        ("resources", "cpu", 0, 10, False),
        ("topology-spread", b.ZONE, 0, 3, True),
        ("quota", "q/pods", 0, 5, False),
    ]


def test_a_member_with_no_nodes_says_so():
    assert told([]) == [("nodes", "", 0, 0, True)]


def test_anti_affinity_with_a_nominated_pod_has_its_own_message():
    nominated = b.pod("", app="db", status={"nominatedNodeName": "a"})
    found = b.answer([b.node("a"), nominated], b.template(affinity=b.away(b.term("db"))))
    assert [(each.rule, each.message) for each in found.reasons] == [
        ("anti-affinity", f"a pod to stay away from runs in their {b.HOST}")
    ]
