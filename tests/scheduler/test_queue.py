"""What wakes a binding. The tests play the cycle's part, on a clock that only they move."""

from dataclasses import replace

import pytest
from msgspec import structs

from restow.migration.blockers import Hold
from restow.migration.decide import refused
from restow.model.binding import Binding, MemberStatus
from restow.model.cluster import Cluster
from restow.model.view import convert
from restow.runtime.tasks import running
from restow.scheduling.target import Reason
from tests.runtime.fake_clock import FakeClock
from tests.scheduler.fake_hub import FakeHub
from tests.scheduler.stage import binding, cluster_status

WEB = convert(binding("default", "web", 3, clusters=[{"name": "m1", "replicas": 1}]), Binding)
STABLE = refused(WEB, Reason.SUCCESS, "")
NO_ROOM = replace(STABLE, reason=Reason.UNSCHEDULABLE, waits_for_room=True)
BLOCKED = replace(STABLE, hold=Hold.VOLUMES)
AWAITS_STATUS = replace(STABLE, waits_for_status=True)


def m1(cpu=1, **labels):
    tree = {"metadata": {"name": "m1", "labels": labels}, "status": cluster_status(cpu)}
    return convert(tree, Cluster)


class Rig:
    def __init__(self):
        self.hub, self.clock = FakeHub(), FakeClock()
        self.queue = self.hub.scheduling_queue(self.clock)

    async def taken(self, within=0):
        await self.clock.advance(within)
        return await self.queue.take(10) if len(self.queue.active) else []

    def decide(self, decision):
        self.queue.decided(WEB.key, decision)
        self.queue.done(WEB.key, self.hub.bindings.get(WEB.key))


@pytest.fixture
async def rig():
    """The cycle has just taken the binding."""
    rig = Rig()
    rig.hub.clusters.put(m1())
    async with running(rig.queue.run()):
        await rig.clock.advance(60)
        rig.hub.bindings.put(WEB)
        assert await rig.taken() == [WEB.key]
        yield rig


def edit(hub):
    hub.bindings.put(structs.replace(WEB, metadata=structs.replace(WEB.metadata, generation=9)))


def report(hub):
    status = structs.replace(WEB.status, aggregated_status=(MemberStatus("m1", True),))
    hub.bindings.put(structs.replace(WEB, status=status))


EVENTS = {
    "edit": edit,
    "relabel": lambda hub: hub.clusters.put(m1(tier="gold")),
    "room": lambda hub: hub.clusters.put(m1(cpu=2)),
    "settings": lambda hub: hub.settings_changed([WEB.key]),
    "status": report,
}


@pytest.mark.parametrize("event", EVENTS)
@pytest.mark.parametrize(
    ("decision", "woken_by"),
    [
        (STABLE, {"edit", "relabel"}),
        (NO_ROOM, {"edit", "relabel", "room", "settings"}),
        (BLOCKED, {"edit", "relabel", "settings"}),
        (AWAITS_STATUS, {"edit", "relabel", "status"}),
    ],
    ids=["stable", "no room", "blocked", "awaits status"],
)
async def test_a_binding_is_woken_only_by_what_it_waits_for(rig, decision, woken_by, event):
    rig.decide(decision)
    EVENTS[event](rig.hub)
    assert await rig.taken(within=3600) == ([WEB.key] if event in woken_by else [])


async def test_room_that_appears_during_a_decision_is_used(rig):
    for cpu in (2, 3):
        rig.hub.clusters.put(m1(cpu))
        await rig.clock.advance(0.2)
        rig.decide(NO_ROOM)
        assert await rig.taken() == [WEB.key]


async def test_a_binding_that_still_does_not_fit_is_not_decided_for_ever(rig):
    rig.hub.clusters.put(m1(cpu=1.1))
    await rig.clock.advance(0.2)
    rig.decide(NO_ROOM)
    assert await rig.taken() == [WEB.key]

    await rig.clock.advance(0.2)
    rig.decide(NO_ROOM)
    assert await rig.taken(within=3600) == []


async def test_a_binding_is_woken_at_the_time_that_its_decision_names(rig):
    rig.decide(replace(STABLE, wake_at=rig.clock() + 600))
    assert await rig.taken(within=599) == []
    assert await rig.taken(within=2) == [WEB.key]


async def test_a_relabelled_cluster_is_remembered_until_the_binding_stops_waiting(rig):
    rig.decide(STABLE)
    rig.hub.clusters.put(m1(tier="gold"))
    await rig.taken()
    rig.decide(BLOCKED)
    assert WEB.key in rig.queue.relabelled

    rig.hub.settings_changed([WEB.key])
    await rig.taken()
    rig.decide(STABLE)
    assert WEB.key not in rig.queue.relabelled
