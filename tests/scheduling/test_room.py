import pytest

from restow.hub.reservations import pending
from restow.model.errors import InputError
from restow.scheduling.fleet import Fleet
from restow.scheduling.room import Summaries
from tests.scheduling.builders import NOW, Hub, binding, binding_tree, cluster, fleet_of

SUMMARY = {
    "allocatable": {"cpu": "10", "memory": "20Gi", "pods": "30"},
    "allocated": {"cpu": "1500m", "memory": "4Gi", "pods": "3"},
    "allocating": {"cpu": "500m", "pods": "1"},
}


def asking(**requests):
    return binding(1, replicaRequirements={"resourceRequest": requests})


@pytest.mark.parametrize(
    ("requests", "room"),
    [
        ({}, 26),
        ({"cpu": "1"}, 8),
        ({"cpu": "1m"}, 26),
        ({"cpu": "1", "memory": "5Gi"}, 3),
        ({"gpu": "1"}, 0),
        ({"gpu": "0"}, 26),
    ],
)
def test_room_is_what_the_scarcest_resource_allows(requests, room):
    fleet = fleet_of(cluster("a", summary=SUMMARY))
    assert Summaries().room(fleet, asking(**requests)).tolist() == [room]


def test_components_count_in_whole_sets():
    parts = [
        {"name": "head", "replicas": 1, "replicaRequirements": {"resourceRequest": {"cpu": "2"}}},
        {"name": "work", "replicas": 2, "replicaRequirements": {"resourceRequest": {"cpu": "1"}}},
    ]
    fleet = fleet_of(cluster("a", summary=SUMMARY))
    assert Summaries().room(fleet, binding(None, components=parts)).tolist() == [2]


def test_a_resource_model_shows_that_room_is_in_small_pieces():
    models = [{"grade": grade, "ranges": [{"name": "cpu", "min": grade}]} for grade in (1, 2)]
    nodes = [{"grade": 1, "count": 4}, {"grade": 2, "count": 2}]
    modelled = cluster(
        "a", summary=SUMMARY | {"allocatableModelings": nodes}, resourceModels=models
    )
    fleet = fleet_of(modelled, cluster("b", summary=SUMMARY))
    assert Summaries().room(fleet, asking(cpu="2", memory="1Gi")).tolist() == [2, 4]


def test_a_bad_summary_costs_only_its_cluster_and_a_bad_request_is_named():
    fleet = fleet_of(cluster("a", cpu="lots"), cluster("b", cpu=3))
    assert Summaries().room(fleet, asking(cpu="1")).tolist() == [0, 3]
    with pytest.raises(InputError, match=r"resourceRequest\.cpu: 'much' is not a quantity"):
        Summaries().room(fleet, asking(cpu="much"))


def test_new_replicas_are_reserved_until_they_are_ready_or_lapse():
    fleet, summaries = fleet_of(cluster("a", cpu=10)), Summaries()
    hub = Hub(binding_tree(2, shares={"a": 2}), {"a": 10})

    def room(now):
        summaries.put(hub.binding, pending(hub.binding, hub.info.traits, now)[0])
        return summaries.room(fleet, asking(cpu="1")).item()

    assert room(NOW) == 10
    hub.edit(replicas=4).settle()
    hub.edit(replicas=7).settle()
    hub.report(a=2)
    assert (room(NOW), room(NOW + 299), room(NOW + 300)) == (5, 5, 10)
    hub.report(a=6)
    assert (room(NOW), room(NOW + 300)) == (9, 10)


def test_reservations_outlast_a_change_of_the_fleet():
    summaries, one, fleet = Summaries(), binding(4), fleet_of(cluster("b", cpu=10))
    summaries.put(one, {"b": 4})
    assert summaries.room(fleet, one).tolist() == [6]
    assert summaries.room(Fleet([cluster("b", cpu=5)], fleet), one).tolist() == [1]
    wider = fleet_of(cluster("a", cpu=2), cluster("b", cpu=3))
    assert summaries.room(wider, one).tolist() == [2, 0]
    summaries.release(one.key)
    assert summaries.room(wider, one).tolist() == [2, 3]
