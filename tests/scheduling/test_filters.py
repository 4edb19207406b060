import pytest

from restow.model.placement import ClusterAffinity
from restow.model.view import convert
from restow.scheduling.binding_info import BindingInfo, SchedulerOptions
from restow.scheduling.fleet import Fleet
from restow.scheduling.messages import verdicts
from restow.scheduling.workload_affinity import WorkloadAffinityIndex
from tests.scheduling.builders import DUPLICATED, binding, cluster, decided, fleet_of, only, spread

FLEET = fleet_of(
    cluster("a", labels={"env": "prod"}, region="east", provider="aws", zones=["z1", "z2"]),
    cluster("b", labels={"env": "dev"}, region="west", zone="z3"),
    cluster("c"),
)


def field(key, operator, *values):
    return {
        "fieldSelector": {
            "matchExpressions": [{"key": key, "operator": operator, "values": values}]
        }
    }


@pytest.mark.parametrize(
    ("affinity", "names"),
    [
        ({}, "abc"),
        ({"clusterNames": ["a", "b", "gone"], "exclude": ["a"]}, "b"),
        ({"labelSelector": {}}, "abc"),
        ({"labelSelector": {"matchLabels": {"env": "prod"}}}, "a"),
        ({"labelSelector": {"matchLabels": {"env": "prod"}}, "clusterNames": ["b"]}, ""),
        (field("region", "In", "east"), "a"),
        (field("provider", "NotIn", "aws"), "bc"),
        (field("zone", "In", "z2", "z3"), "ab"),
        (field("zone", "NotIn", "z1"), "bc"),
        (field("zone", "DoesNotExist"), "c"),
    ],
)
def test_an_affinity_matches_by_name_label_and_field(affinity, names):
    view = convert(affinity, ClusterAffinity)
    assert list(FLEET.shares(FLEET.matching(view))) == list(names)
    assert [one.name for one in FLEET.clusters if view.matches(one)] == list(names)


def taint(effect):
    return {"taints": [{"key": "gpu", "effect": effect}]}


def tolerating(**toleration):
    return {"clusterTolerations": [{"key": "gpu", "operator": "Exists", **toleration}]}


@pytest.mark.parametrize(
    ("member", "placement", "spec", "when_new", "when_held"),
    [
        (taint("NoSchedule"), {}, {}, "tainted gpu:NoSchedule", "eligible"),
        (taint("PreferNoSchedule"), {}, {}, "eligible", "eligible"),
        (taint("NoExecute"), tolerating(), {}, "eligible", "eligible"),
        (
            taint("NoExecute"),
            tolerating(tolerationSeconds=60),
            {},
            "tainted gpu:NoExecute",
            "eligible",
        ),
        ({}, {}, {"kind": "Odd"}, "without the API apps/v1 Odd", "eligible"),
        ({"ready": False}, {}, {}, "not ready", "eligible"),
        ({"deleting": True}, {}, {}, "being deleted", None),
        ({}, only("b"), {}, "outside the cluster affinity", None),
        ({}, spread(rack=(1, 0)), {}, "without a label rack to spread by", None),
        ({}, {}, {"gracefulEvictionTasks": [{"fromCluster": "a"}]}, "being evicted from", None),
    ],
)
def test_each_filter_gives_its_verdict(member, placement, spec, when_new, when_held):
    fleet = fleet_of(cluster("a", **member))
    for shares, verdict in (({}, when_new), ({"a": 1}, when_held or when_new)):
        one = binding(1, DUPLICATED | placement, shares, **spec)
        assert verdicts(one, fleet, decided(one, {}, fleet).eligibility) == {"a": verdict}


def test_the_first_filter_that_rules_out_a_cluster_gives_its_verdict():
    fleet = fleet_of(
        cluster("a", deleting=True, ready=False),
        cluster("b", ready=False),
        cluster("c", ready=False, **taint("NoSchedule")),
        cluster("d", **taint("NoSchedule")),
    )
    one = binding(1, DUPLICATED | only("c", "d"), kind="Odd")
    assert verdicts(one, fleet, decided(one, {}, fleet).eligibility) == {
        "a": "being deleted",
        "b": "outside the cluster affinity",
        "c": "not ready",
        "d": "tainted gpu:NoSchedule",
    }


def test_a_disabled_plugin_rules_out_nothing():
    info = BindingInfo(options=SchedulerOptions(disabled_plugins=frozenset({"TaintToleration"})))
    fleet = fleet_of(cluster("a", **taint("NoSchedule")))
    assert decided(binding(1, DUPLICATED), {}, fleet, info=info).shares == {"a": 1}


def test_a_new_fleet_remembers_nothing_that_has_changed():
    old = fleet_of(cluster("a"))
    assert old.ready.tolist() == [True]
    assert Fleet([cluster("a", cpu=1)], old).ready is old.ready
    assert Fleet([cluster("a", ready=False)], old).ready.tolist() == [False]


def test_workloads_of_a_group_keep_together_or_apart():
    peers, near, far = WorkloadAffinityIndex(), {"affinityGroup": "g"}, {"antiAffinityGroup": "g"}
    first = binding(2, shares={"a": 1, "b": 1}, name="first", workloadAffinityGroups=near)
    second = binding(2, shares={"b": 1, "c": 1}, name="second", workloadAffinityGroups=near)
    rival = binding(1, shares={"a": 1}, name="rival", workloadAffinityGroups=far)
    for one in (first, second, rival, rival):
        peers.put(one)

    def placed(groups):
        one = binding(1, DUPLICATED, workloadAffinityGroups=groups)
        info = BindingInfo(together=peers.together(one), apart=peers.apart(one))
        return "".join(decided(one, {}, FLEET, info=info).shares)

    assert (placed(near), placed(far), placed({"affinityGroup": "other"})) == ("b", "bc", "abc")
    assert (peers.together(first), peers.apart(rival)) == ({"b", "c"}, set())
    peers.remove(second.key)
    peers.remove(rival.key)
    assert (placed(near), placed(far)) == ("ab", "abc")
