from restow.capacity.request import Component
from restow.model.state import RESERVATION_TTL
from restow.rpc.karmada.requests import assumed_messages
from restow.rpc.link import Outbox, Reservation
from restow.rpc.v1 import estimator_pb2 as pb
from tests.estimator.builders import question


def share(*replicas, ready=0):
    return Reservation(tuple(Component(question(), count) for count in replicas), ready)


async def test_a_stream_opens_with_everything_and_then_sends_only_what_changes():
    outbox = Outbox()
    for number in range(1001):
        outbox.put(str(number), share(1))
    stream = outbox.stream(pb.ReserveRequest())

    opening = [await anext(stream), await anext(stream)]
    outbox.put("1", share(1))
    outbox.put("2", None)
    change = await anext(stream)

    assert [(len(each.reservations), each.mark.sequence) for each in opening] == [
        (1000, 0),
        (1, 1002),
    ]
    assert (list(change.reservations), change.mark.sequence) == ([pb.Reservation(key="2")], 1003)


def test_replicas_are_assumed_until_they_are_ready_or_lapse():
    now = 0
    outbox = Outbox(lambda: now)
    outbox.put("running", share(3, ready=3))
    outbox.put("old", share(9))
    now = 1
    outbox.put("set", share(1, 4, ready=2))
    assert [each.replicas for each in outbox.unready()] == [9, 3]

    now = RESERVATION_TTL
    assert [each.replicas for each in outbox.unready()] == [3]


def test_karmada_gets_one_assumed_workload_for_equal_requests_and_none_for_bad_ones():
    parts = [Component(question(cpu), 2) for cpu in ("1", "1000m", "2", "lots")]

    assert [each.components[0].replicas for each in assumed_messages(parts)] == [4, 2]
