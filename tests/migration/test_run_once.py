"""Work that runs to completion is given out once, and what cannot be divided goes whole."""

import pytest
from msgspec.structs import replace as with_fields

from restow.migration.run_once import has_open_parts
from restow.model.binding import APPLIED_PLACEMENT
from restow.model.pause import NO_PAUSE, Pause
from restow.model.traits import Progress, Traits
from restow.scheduling.binding_info import BindingInfo
from restow.scheduling.room import needs_room
from tests.scheduling.builders import (
    AGGREGATED,
    DUPLICATED,
    DYNAMIC,
    EQUAL,
    Hub,
    binding,
    binding_tree,
    changed_fleet,
    cluster,
    decided,
    fleet_of,
    only,
    spread,
    static,
)

WAITING, STARTED, FINISHED = Progress.NOT_STARTED, Progress.STARTED, Progress.FINISHED
JOB = Traits(runs_to_completion=True)
INDEXED = Traits(runs_to_completion=True, indivisible=True)
GANG = [
    {"name": "head", "replicas": 1, "replicaRequirements": {"resourceRequest": {"cpu": "1"}}},
    {"name": "workers", "replicas": 4, "replicaRequirements": {"resourceRequest": {"cpu": "1"}}},
]
DIVIDED = [DYNAMIC, AGGREGATED, EQUAL, static(a=9, b=1, c=0), EQUAL | spread(cluster=(2, 3))]


def placed(replicas, placement, traits=JOB, names="abc", karmada=False, **spec):
    """Of a kind whose name says nothing."""
    tree = binding_tree(replicas, placement, kind="Flow", **spec)
    fleet = changed_fleet(names, karmada=karmada)
    hub = Hub(tree, dict.fromkeys(names, 20), fleet=fleet, info=BindingInfo(traits=traits))
    hub.settle()
    return hub


def reporting(hub, **progress):
    hub.know(progress=progress).report(**{name: {"status": {}} for name in progress})
    hub.settle()
    return hub


def halves(karmada=False, **progress):
    hub = placed(4, EQUAL | only("a", "b"), karmada=karmada)
    assert hub.shares == {"a": 2, "b": 2}
    return reporting(hub, **progress)


@pytest.mark.parametrize("placement", DIVIDED)
def test_an_indexed_job_goes_whole_to_one_cluster_with_room(placement):
    one, info = binding(6, placement, kind="Job"), BindingInfo(traits=INDEXED)
    assert needs_room(one, INDEXED)
    assert decided(one, {"a": 5, "b": 6, "c": 0}, info=info).shares == {"b": 6}
    refused = decided(one, {"a": 5, "b": 5, "c": 5}, info=info)
    assert (refused.reason, refused.shares) == ("Unschedulable", {})
    assert refused.message.startswith("6 replicas cannot be divided, and fit in no single cluster")


@pytest.mark.parametrize("placement", DIVIDED)
@pytest.mark.parametrize("traits", [INDEXED, Traits()])
def test_a_set_of_components_goes_to_one_cluster_that_has_room_for_it(placement, traits):
    one = binding(None, placement, kind="Flow", components=GANG)
    assert needs_room(one, traits)
    assert decided(one, {"a": 0, "b": 1, "c": 0}, info=BindingInfo(traits=traits)).shares == {
        "b": 0
    }


def test_work_of_unknown_size_goes_to_one_cluster_unless_it_is_duplicated():
    assert len(placed(None, EQUAL).shares) == 1
    assert placed(None, DUPLICATED).shares == dict.fromkeys("abc", 0)


def test_what_is_indivisible_and_serves_moves_whole_when_it_outgrows_its_cluster():
    tree = binding_tree(4, DYNAMIC, {"a": 4})
    hub = Hub(tree, {"a": 5, "b": 9}).know(traits=Traits(indivisible=True))
    assert hub.edit(replicas=6).settle() == {"a": 4, "b": 6}
    assert hub.report(b=5).settle() == {"a": 4, "b": 6}
    assert hub.report(b=6).settle() == {"b": 6}


@pytest.mark.parametrize("karmada", [False, True])
@pytest.mark.parametrize("progress", [{}, {"a": STARTED, "b": STARTED}, {"b": FINISHED}])
@pytest.mark.parametrize(
    "placement",
    [
        EQUAL | only("a"),
        EQUAL | only("c"),
        EQUAL | only("nowhere"),
        static(a=1, c=9),
        EQUAL | spread(cluster=(1, 1)),
        EQUAL | spread(cluster=(3, 3)),
        DUPLICATED,
    ],
)
def test_no_edit_moves_a_part_that_may_have_started(placement, progress, karmada):
    hub = halves(karmada, **progress)
    hub.edit(placement=placement).settle()
    hub.rebalance().settle()
    assert hub.history == [{"a": 2, "b": 2}]


def test_a_part_that_stays_outside_the_policy_is_named():
    hub = halves(a=STARTED, b=STARTED)
    hub.edit(placement=EQUAL | only("a")).settle()
    assert (hub.binding.scheduled.status, hub.decision.hold) == ("True", "Job")
    assert hub.binding.scheduled.message.startswith("It stays in b, because")


@pytest.mark.parametrize("placement", [DUPLICATED, DYNAMIC])
def test_retargeted_work_is_never_in_two_clusters(placement):
    hub = reporting(placed(None, placement | only("a"), INDEXED, components=GANG), a=STARTED)
    hub.edit(placement=placement | only("b")).settle()
    hub.rebalance().settle()
    assert hub.history == [{"a": 0}]


@pytest.mark.parametrize(
    ("progress", "names", "karmada", "shares", "reason"),
    [
        ({"a": STARTED, "b": WAITING}, "ac", False, {"a": 2, "c": 2}, "Success"),
        ({"a": STARTED, "b": WAITING}, "ac", True, {"a": 2, "c": 2}, "Success"),
        ({"a": STARTED, "b": WAITING}, "a", False, {"a": 4}, "Success"),
        ({"a": STARTED, "b": WAITING}, "a", True, {"a": 2, "b": 2}, "Unschedulable"),
        ({"a": WAITING, "b": WAITING}, "c", True, {"c": 4}, "Success"),
        ({"a": WAITING, "b": WAITING}, "z", False, {"a": 2, "b": 2}, "NoClusterFit"),
    ],
)
def test_a_part_that_has_not_started_follows_an_edit_whole(
    progress, names, karmada, shares, reason
):
    hub = halves(karmada, **progress).edit(placement=EQUAL | only(*names))
    assert (hub.settle(), hub.binding.scheduled.reason) == (shares, reason)


def test_a_part_that_was_suspended_after_it_started_still_counts_as_started():
    hub = reporting(halves(a=STARTED, b=STARTED), a=WAITING, b=WAITING)
    assert hub.edit(placement=EQUAL | only("c")).settle() == {"a": 2, "b": 2}


def test_an_old_report_of_a_cluster_that_is_not_ready_moves_nothing():
    hub = halves(a=STARTED, b=WAITING)
    hub.fleet = fleet_of("a", cluster("b", ready=False), "c")
    assert hub.edit(placement=EQUAL | only("a", "c")).settle() == {"a": 2, "b": 2}


def test_a_part_that_could_not_be_applied_follows_an_edit_after_a_pause():
    hub = halves(a=STARTED).report(b={"applied": False, "appliedMessage": "forbidden"})
    hub.know(pause=Pause(fleet=True)).edit(placement=EQUAL | only("a", "c"))
    assert (hub.settle(), hub.decision.hold) == ({"a": 2, "b": 2}, "Paused")
    assert hub.know(pause=NO_PAUSE).settle() == {"a": 2, "c": 2}


def test_a_scale_stays_within_the_clusters_that_have_a_part():
    hub = halves(a=STARTED, b=STARTED).edit(placement=EQUAL)
    for replicas, shares in [(8, [4, 4]), (1, [1, 0]), (0, [0, 0]), (4, [2, 2])]:
        assert hub.edit(replicas=replicas).settle() == dict(zip("ab", shares, strict=True))


def test_work_that_asks_for_no_resources_keeps_its_copies_at_parallelism_0():
    hub = halves(a=STARTED, b=STARTED).edit(placement=EQUAL)
    assert hub.edit(replicas=0, replicaRequirements=None).settle() == {"a": 0, "b": 0}
    assert hub.edit(replicas=4).settle() == {"a": 2, "b": 2}


def test_a_finished_part_hands_its_share_to_one_that_waits():
    hub = halves(a=STARTED, b=STARTED)
    assert hub.edit(replicas=1).settle() == {"a": 1, "b": 0}
    assert reporting(hub, a=FINISHED, b=STARTED).shares == {"a": 0, "b": 1}


@pytest.mark.parametrize(
    ("karmada", "lost", "shares"),
    [
        (False, STARTED, {"a": 2}),
        (False, FINISHED, {"a": 2}),
        (False, WAITING, {"a": 2, "c": 2}),
        (True, STARTED, {"a": 2, "c": 2}),
        (True, FINISHED, {"a": 2}),
    ],
)
def test_a_deleted_clusters_part_is_placed_again_only_if_it_would_not_be_done(
    karmada, lost, shares
):
    hub = halves(karmada, a=STARTED, b=lost)
    hub.edit(placement=EQUAL).settle()
    hub.fleet = changed_fleet("abc", deleting="b", karmada=karmada)
    # Karmada's entry goes with the copy.
    hub.know(progress={"a": STARTED} | ({} if karmada else {"b": lost})).settle()
    hub.fleet = changed_fleet("ac", karmada=karmada)
    assert (hub.settle(), hub.history[1:]) == (shares, [shares])
    assert hub.binding.scheduled.status == "True"


@pytest.mark.parametrize(
    ("progress", "shares"), [(STARTED, {"a": 2, "b": 2}), (FINISHED, {"a": 2})]
)
def test_a_cluster_that_joins_again_gets_the_share_of_its_unfinished_part_back(progress, shares):
    hub = halves(a=STARTED, b=progress)
    hub.fleet = fleet_of("a", "c")
    assert hub.settle() == {"a": 2}
    hub.fleet = fleet_of("a", "b", "c")
    assert hub.settle() == shares


def test_a_part_that_karmada_deleted_waits_for_a_cluster_without_one():
    hub = halves(True, a=STARTED, b=STARTED).edit(placement=EQUAL)
    hub.fleet = changed_fleet("ab", deleting="b", karmada=True)
    assert (hub.settle(), hub.binding.scheduled.reason) == ({"a": 2}, "Unschedulable")
    hub.fleet = changed_fleet("ac", karmada=True)
    assert (hub.settle(), hub.binding.scheduled.reason) == ({"a": 2, "c": 2}, "Success")


@pytest.mark.parametrize(("progress", "after"), [(STARTED, {"b": 2}), (FINISHED, {})])
def test_what_karmada_evicts_is_placed_again_only_once_its_copy_has_gone(progress, after):
    hub = reporting(placed(2, static(a=2, b=1), INDEXED, "ab", karmada=True), a=progress)
    taint = {"key": "down", "effect": "NoExecute"}
    hub.fleet = fleet_of(cluster("a", karmada=True, taints=[taint]), "b")
    hub.edit(clusters=[], gracefulEvictionTasks=[{"fromCluster": "a", "replicas": 2}])
    assert (hub.settle(), hub.binding.scheduled.status) == ({}, "True")
    assert hub.know(progress={}).edit(gracefulEvictionTasks=[]).settle() == after


@pytest.mark.parametrize(("progress", "names"), [(STARTED, "abc"), (FINISHED, "ab")])
def test_duplicated_work_starts_in_a_cluster_that_joins_only_until_it_has_finished(progress, names):
    hub = reporting(placed(2, DUPLICATED, names="ab"), a=FINISHED, b=progress)
    hub.fleet = changed_fleet("abc")
    assert hub.settle() == dict.fromkeys(names, 2)


@pytest.mark.parametrize("placement", [DUPLICATED, DYNAMIC])
def test_a_new_binding_of_finished_work_is_not_placed(placement):
    tree = binding_tree(2, placement, kind="Job")
    hub = Hub(tree, {"a": 9}, info=BindingInfo(traits=JOB, finished=True, progress={}))
    assert (hub.settle(), hub.binding.scheduled.status) == ({}, "True")
    assert hub.know(finished=False, progress=None).edit(replicas=3).settle() == {}
    assert hub.binding.scheduled.message == "It has finished, and is not placed again."


def test_a_restored_record_does_not_start_a_part_that_has_moved_since():
    hub = halves(True, a=STARTED, b=WAITING).edit(placement=EQUAL)
    del hub.tree["metadata"]["annotations"][APPLIED_PLACEMENT]
    hub.edit(clusters=[{"name": "a", "replicas": 2}, {"name": "c", "replicas": 2}])
    assert hub.know(progress={}).settle() == {"a": 2, "c": 2}


@pytest.mark.parametrize(("room", "shares"), [(0, {"b": 0}), (1, {"a": 0})])
def test_a_gang_that_is_resumed_goes_where_it_fits(room, shares):
    suspended = Traits(runs_to_completion=True, indivisible=True, suspended=True)
    idle = [part | {"replicas": 0} for part in GANG]
    hub = reporting(placed(None, DYNAMIC, suspended, "ab", components=idle), a=WAITING)
    hub.capacity["a"] = room
    assert hub.know(traits=INDEXED).edit(components=GANG).settle() == shares


@pytest.mark.parametrize(
    ("entry", "shares"),
    [({"applied": False}, {"a": 2, "c": 2}), ({"applied": True}, {"a": 2}), (None, {"a": 2})],
)
def test_a_part_is_placed_again_if_its_cluster_went_before_its_copy_arrived(entry, shares):
    hub = halves(a=STARTED).report(b=entry).edit(placement=EQUAL)
    hub.fleet = fleet_of("a", "c")
    assert hub.settle() == shares


def test_work_that_is_made_again_under_the_same_binding_is_new_work():
    hub = halves(a=FINISHED, b=FINISHED).know(finished=True).edit(placement=EQUAL)
    hub.fleet = fleet_of("c")
    assert hub.settle() == {}
    hub.know(finished=False).edit(resource=hub.tree["spec"]["resource"] | {"uid": "new"})
    assert hub.settle() == {"c": 4}


def test_a_part_stays_while_the_traits_of_its_resource_cannot_be_read():
    hub = halves(a=STARTED, b=STARTED).know(traits=Traits(), progress=None)
    assert hub.edit(placement=EQUAL | only("c")).settle() == {"a": 2, "b": 2}


@pytest.mark.parametrize("placement", [EQUAL, DUPLICATED])
def test_a_part_that_karmada_removed_may_return_to_the_same_cluster(placement):
    hub = reporting(placed(4, placement, names="ab", karmada=True), a=STARTED, b=STARTED)
    shares, task = hub.shares, {"fromCluster": "b", "replicas": 2}
    hub.edit(clusters=[{"name": "a", "replicas": shares["a"]}], gracefulEvictionTasks=[task])
    assert hub.settle() == {"a": shares["a"]}
    hub.know(progress={"a": STARTED}).report(b=None).edit(gracefulEvictionTasks=[])
    assert (hub.settle(), hub.binding.scheduled.reason) == (shares, "Success")


def test_whole_work_that_karmada_removed_may_return_to_its_only_cluster():
    hub = reporting(placed(4, DYNAMIC, INDEXED, "a", karmada=True), a=STARTED)
    hub.know(progress={}).report(a=None).edit(clusters=[])
    assert (hub.settle(), hub.binding.scheduled.reason) == ({"a": 4}, "Success")


def test_a_copy_that_no_operator_has_taken_up_does_not_hold_up_an_unjoin():
    hub = placed(None, DYNAMIC, INDEXED, "ab", components=GANG)
    hub.know(progress={}).report(a={"applied": True, "health": "Healthy"})
    assert hub.settle() == {"a": 0}
    hub.fleet = changed_fleet("ab", deleting="a")
    assert hub.settle() == {"b": 0}


def resumed(placement, traits, capacity, karmada=False, **progress):
    """Four pods, which were placed while they were suspended and all clusters were empty."""
    suspended = with_fields(traits, suspended=True)
    hub = reporting(placed(4, placement, suspended, "ab", karmada), **progress)
    hub.capacity = capacity
    hub.know(traits=traits).settle()
    return hub


@pytest.mark.parametrize(
    ("placement", "traits", "karmada", "progress", "shares"),
    [
        (DYNAMIC, INDEXED, False, {}, {"b": 4}),
        (DYNAMIC, JOB, False, {"a": WAITING, "b": WAITING}, {"b": 4}),
        (DUPLICATED | spread(cluster=(1, 1)), INDEXED, False, {}, {"b": 4}),
        (DYNAMIC, JOB, False, {"a": WAITING, "b": STARTED}, {"a": 2, "b": 2}),
        (EQUAL, JOB, False, {}, {"a": 2, "b": 2}),
        (DYNAMIC, JOB, True, {"a": WAITING, "b": WAITING}, {"a": 2, "b": 2}),
    ],
)
def test_work_that_is_resumed_unstarted_is_placed_by_the_room_that_there_is_then(
    placement, traits, karmada, progress, shares
):
    hub = resumed(placement, traits, {"a": 0, "b": 20}, karmada, **progress)
    assert (hub.shares, hub.binding.state.run.suspended) == (shares, False)


def test_resumed_work_that_fits_nowhere_stays_suspended_until_there_is_room():
    hub = resumed(DYNAMIC, INDEXED, {"a": 0, "b": 3})
    assert (hub.binding.scheduled.reason, hub.decision.waits_for_room) == ("Unschedulable", True)
    assert (hub.shares, hub.binding.state.run.suspended) == ({"a": 4}, True)
    hub.capacity["b"] = 4
    assert (hub.settle(), hub.binding.state.run.suspended) == ({"b": 4}, False)


@pytest.mark.parametrize(
    ("lost", "names", "shares", "reason"),
    [
        (STARTED, "abc", {"a": 2, "c": 2}, "Success"),
        (STARTED, "ab", {"a": 2}, "Unschedulable"),
        (FINISHED, "abc", {"a": 2}, "Success"),
    ],
)
def test_karmadas_complete_is_not_believed_while_a_part_is_known_to_be_unfinished(
    lost, names, shares, reason
):
    hub = halves(True, a=FINISHED, b=lost).edit(placement=EQUAL)
    hub.settle()
    hub.fleet = changed_fleet(names, deleting="b", karmada=True)
    hub.report(b=None).know(progress={"a": FINISHED}, finished=True)
    assert (hub.settle(), hub.binding.scheduled.reason) == (shares, reason)


def test_a_part_that_is_being_evicted_is_followed_to_its_end():
    hub = halves(True, a=FINISHED, b=STARTED)
    hub.edit(clusters=[{"name": "a", "replicas": 2}], gracefulEvictionTasks=[{"fromCluster": "b"}])
    hub.settle()
    assert has_open_parts(hub.binding)
    reporting(hub, a=FINISHED, b=FINISHED).know(progress={"a": FINISHED}, finished=True)
    assert hub.edit(gracefulEvictionTasks=[]).settle() == {"a": 2}
