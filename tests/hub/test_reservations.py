import pytest

from restow.hub.reservations import Reservations
from restow.model.binding import Binding
from restow.model.meta import timestamp
from restow.model.state import STATE_ANNOTATION, Change, State, write_state
from restow.model.view import convert
from tests.scheduler import stage

PLACED_AT = 1000


def placed(share, ready=None, by="restow"):
    tree = stage.binding("default", "web", share, clusters=[{"name": "m1", "replicas": share}])
    tree["status"] = {"lastScheduledTime": timestamp(PLACED_AT)}
    if ready is not None:
        member = {"clusterName": "m1", "status": {"readyReplicas": ready}}
        tree["status"]["aggregatedStatus"] = [member]
    if by == "restow":
        state = State(changes={"m1": Change(PLACED_AT)}, rebalanced=0)
        tree["metadata"]["annotations"][STATE_ANNOTATION] = write_state(state)
    return convert(tree, Binding)


@pytest.mark.parametrize("by", ["restow", "karmada"])
@pytest.mark.parametrize(("ready", "reserved"), [(None, 5), (2, 3), (5, 0)])
def test_what_is_assigned_and_not_ready_is_reserved_until_it_lapses(by, ready, reserved):
    reservations, web = Reservations(ttl=300), placed(5, ready, by)
    reservations.observe(web.key, web, now=PLACED_AT + 1)
    reservations.expire(PLACED_AT + 299)
    assert reservations.totals["m1"] == reserved
    reservations.expire(PLACED_AT + 300)
    assert (reservations.totals["m1"], list(reservations)) == (0, [])


def test_an_assumed_decision_counts_until_its_write_has_ended_either_way():
    reservations, old, woken = Reservations(), placed(2), []
    reservations.on_room = lambda: woken.append(reservations.totals["m1"])
    reservations.assume(placed(5), PLACED_AT)
    reservations.observe(old.key, old, PLACED_AT)
    assert reservations.totals["m1"] == 5
    reservations.settle(old.key, old, PLACED_AT)
    assert woken == [2]


def test_what_is_tried_on_a_fork_leaves_the_ledger_alone():
    reservations, web = Reservations(), placed(2)
    reservations.observe(web.key, web, PLACED_AT)
    fork = reservations.fork()
    assert fork.totals == {"m1": 2}
    fork.put(web.key, web, {"m1": 9})
    assert reservations.totals == {"m1": 2}
