import pytest

from restow.scheduling.binding_info import BindingInfo, SchedulerOptions
from tests.scheduling.builders import DYNAMIC, EQUAL, binding, decided, groups, spread, static

ONE_CLUSTER = spread(cluster=(1, 1))


@pytest.mark.parametrize(
    ("placement", "shares", "room", "later", "winner"),
    [
        pytest.param(DYNAMIC | groups("b > a"), {}, {"a": 9, "b": 2}, {}, "b", id="tier"),
        pytest.param(DYNAMIC, {"b": 1}, {"a": 9, "b": 2}, {}, "b", id="in use"),
        pytest.param(static(a=1, b=2), {}, {"a": 9, "b": 2}, {}, "b", id="static weight"),
        pytest.param(DYNAMIC, {}, {"a": 2, "b": 3}, {"a": 9}, "b", id="real room"),
        pytest.param(DYNAMIC, {}, {"a": 2, "b": 2}, {"b": 1}, "b", id="autoscaler"),
        pytest.param(DYNAMIC, {}, {"a": 2, "b": 2}, {}, "a", id="name"),
    ],
)
def test_an_earlier_scorer_outranks_the_later_ones(placement, shares, room, later, winner):
    one = binding(2, placement | ONE_CLUSTER, shares)
    assert decided(one, room, later=later).target == {winner: 2}


def test_without_cluster_locality_a_cluster_in_use_has_no_advantage():
    info = BindingInfo(options=SchedulerOptions(disabled_plugins=frozenset({"ClusterLocality"})))
    one = binding(2, DYNAMIC | ONE_CLUSTER, {"b": 1})
    assert decided(one, {"a": 9, "b": 2}, info=info).target == {"a": 2}


def test_workloads_that_ignore_room_scatter_over_equal_clusters():
    bindings = [binding(1, EQUAL | ONE_CLUSTER, name=f"web{number}") for number in range(20)]
    assert {name for one in bindings for name in decided(one, {"a": 5, "b": 5}).target} == {
        "a",
        "b",
    }
