from msgspec.structs import replace

from restow.migration.decide import refused
from restow.model.binding import Binding
from restow.model.view import convert
from restow.scheduler.recorder import DecisionRecord, History
from restow.scheduling.fleet import Fleet
from restow.scheduling.target import Reason
from tests.scheduler.stage import binding


def record(name, generation, at=0):
    view = convert(binding("default", name, 1), Binding)
    view = replace(view, metadata=replace(view.metadata, generation=generation))
    decision = refused(view, Reason.UNSCHEDULABLE, "")
    return DecisionRecord(at, view, decision, Fleet(()), None, None, {}, {}, "")


def test_it_keeps_the_last_five_decisions_and_only_the_newest_of_repeats():
    history, key = History(), record("web", 1).binding.key
    fresh = [history.add(record("web", n, at)) for at, n in enumerate([1, 2, 3, 4, 5, 6, 6])]
    assert fresh == [True] * 6 + [False]
    assert [one.at for one in history.of(key)] == [6, 4, 3, 2, 1]


def test_past_its_budget_it_forgets_the_binding_decided_longest_ago():
    records = [record(name, 1) for name in "abac"]
    history = History(budget=2 * records[0].size)
    for one in records:
        history.add(one)
    assert [bool(history.of(one.binding.key)) for one in records] == [True, False, True, True]
