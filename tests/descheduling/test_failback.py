import math

import pytest

from restow.descheduling.failback import decide_failback, wants_failback
from restow.migration.blockers import Hold
from restow.model.pause import Pause
from restow.model.settings import Settings
from restow.model.state import Cause, Request, State, TakenBack
from restow.scheduling.binding_info import BindingInfo
from tests.descheduler.builders import DYNAMIC, binding_of, fleet_of, groups, overflow, room_of

FLEET, AFTER_10M = fleet_of("m1", "m2"), Settings(failback_after=600)


def away(shares=None, where=groups, **more):
    status = {"schedulerObservingAffinityName": "m2" if where is groups else "m1"}
    return binding_of(shares or {"m2": 4}, DYNAMIC | where("m1", "m2"), status, **more)


def look(binding, room, since, **info):
    room = room_of(FLEET, {"m1": room})
    return decide_failback(binding, FLEET, room, BindingInfo(AFTER_10M, **info), since, now=1000)


@pytest.mark.parametrize(
    ("binding", "after", "wanted"),
    [
        (away(), 600, True),
        (away(), math.inf, False),
        (away(state=State(request=Request(Cause.FAILBACK))), 600, False),
        (away({"m1": 1, "m2": 3}, overflow), 600, True),
        (away({"m1": 4}, overflow), 600, False),
        (binding_of({"m2": 4}), 600, False),
    ],
)
def test_who_wants_home(binding, after, wanted):
    assert wants_failback(binding, FLEET, after) is wanted


@pytest.mark.parametrize(
    ("room", "since", "next_since", "wake_at"),
    [(4, None, 1000, 1030), (4, 410, 410, 1010), (3, 300, None, math.inf)],
)
def test_the_clock_runs_only_while_home_has_room(room, since, next_since, wake_at):
    found = look(away(), room, since)
    assert (found.since, found.wake_at, found.request) == (next_since, wake_at, None)


@pytest.mark.parametrize(("where", "room", "coming"), [(groups, 9, 4), (overflow, 3, 3)])
def test_a_failback_is_asked_for_and_lowers_no_share(where, room, coming):
    asked = look(away(where=where), room, since=400).request
    assert asked.state.request.cause is Cause.FAILBACK
    assert (asked.shares, asked.destinations) == ({"m2": 4}, {"m1": coming})


@pytest.mark.parametrize(
    ("binding", "info", "hold"),
    [
        (away(), {"volumes": True}, Hold.VOLUMES),
        (away(), {"pause": Pause(clusters=frozenset({"m1"}))}, Hold.PAUSED),
        (away(state=State(taken_back=TakenBack(900))), {}, Hold.TAKEN_BACK),
    ],
)
def test_what_holds_a_failback(binding, info, hold):
    found = look(binding, 9, since=0, **info)
    assert (found.hold, found.request) == (hold, None)
