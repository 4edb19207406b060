import random
from itertools import count

import pytest
from msgspec.structs import replace

from restow.model.traits import Progress
from restow.policy.parts import (
    CopyAction,
    JobLedger,
    JobWork,
    Part,
    PartState,
    SeenCopy,
    advance,
    given_up,
    lost_parts,
    next_step,
    read_ledger,
    replicas_for,
    write_ledger,
)

MEMBERS = ("m1", "m2", "m3")


class Fleet:
    """Members that do what the ledger says, and count the work that they start."""

    def __init__(self, work):
        self.work, self.ledger = work, JobLedger()
        self.copies, self.deleted, self.started, self._uids = {}, {}, [], count()

    def dispatch(self, member):
        last = self.deleted.pop(member, None)
        self.ledger = advance(self.ledger, self.work, member, self.copies, last)
        step = next_step(self.ledger, self.work, member, self.copies.get(member))
        if step is CopyAction.SEND and member not in self.copies:
            size = self.ledger.latest(member).completions or self.work.completions
            self.copies[member] = SeenCopy(str(next(self._uids)), Progress.NOT_STARTED, size)
        elif step in (CopyAction.MAY_DELETE, CopyAction.REPLACE):
            assert self.copies[member].progress is not Progress.STARTED
            self.delete(member)

    def delete(self, member):
        self.deleted[member] = replace(self.copies.pop(member), is_deleting=True)

    def run(self, member):
        """Start the member's copy, or finish it."""
        if copy := self.copies.get(member):
            is_new = copy.progress is Progress.NOT_STARTED
            self.started += [(member, copy.completions)] * is_new
            progress = Progress.STARTED if is_new else Progress.FINISHED
            self.copies[member] = replace(copy, progress=progress)

    def place(self, **shares):
        self.work = JobWork(shares, self.work.divided, self.work.completions, self.work.indivisible)

    def finish(self):
        for _ in range(12):
            for member in MEMBERS:
                self.dispatch(member)
                self.run(member)
        return sorted(self.started)


@pytest.mark.parametrize(
    ("work", "expected"),
    [
        (JobWork({"m1": 2, "m2": 1}, True, 10), [("m1", 6), ("m2", 4)]),
        (JobWork({"m1": 2, "m2": 0}, True, 10), [("m1", 10)]),
        (JobWork({"m1": 1, "m2": 2}, True, 6, indivisible=True), [("m2", 6)]),
        (JobWork({"m1": 0, "m2": 0}, True, indivisible=True), [("m1", None)]),
        (JobWork({"m1": 2, "m2": 1}, True), [("m1", None), ("m2", None)]),
        (JobWork({"m1": 2, "m2": 2}, False, 5), [("m1", 5), ("m2", 5)]),
    ],
)
def test_each_member_runs_its_part(work, expected):
    fleet = Fleet(work)

    assert fleet.finish() == expected
    assert fleet.ledger.finished


@pytest.mark.parametrize(
    ("shares", "expected"), [({"m2": 1}, ["m1"]), ({"m1": 1, "m2": 1}, ["m1", "m2"])]
)
def test_duplicated_work_runs_in_an_added_member_but_does_not_move(shares, expected):
    fleet = Fleet(JobWork({"m1": 1}, False, 1))
    fleet.dispatch("m1")
    fleet.run("m1")

    fleet.place(**shares)

    assert [member for member, _ in fleet.finish()] == expected


def test_a_copy_that_went_unseen_is_lost_and_the_rest_of_it_runs_on_request():
    fleet = Fleet(JobWork({"m1": 1}, True, 8))
    fleet.dispatch("m1")
    fleet.dispatch("m1")

    del fleet.copies["m1"]

    assert (fleet.finish(), fleet.ledger.finished) == ([], False)
    [lost] = lost_parts(fleet.ledger, MEMBERS)
    fleet.ledger = given_up(fleet.ledger, fleet.work, lost, succeeded=3)
    assert (fleet.finish(), fleet.ledger.finished) == ([("m1", 5)], True)


@pytest.mark.parametrize(
    "part", [Part("m1", PartState.ASSIGNED), Part("m1", PartState.NOT_STARTED, uid="removed")]
)
def test_a_restored_ledger_does_not_start_what_has_since_started_elsewhere(part):
    fleet = Fleet(JobWork({"m1": 1}, True, 8))
    fleet.ledger = JobLedger(divided=True, parts=(part,))
    fleet.copies["m2"] = SeenCopy("moved", Progress.STARTED, 8)

    assert (fleet.finish(), fleet.ledger.finished) == ([], True)


@pytest.mark.parametrize("indivisible", [False, True])
def test_whatever_happens_to_shares_and_idle_copies_the_work_is_done_exactly_once(indivisible):
    for seed in range(300):
        draw = random.Random(seed)
        total = draw.randint(1, 12)
        fleet = Fleet(JobWork({"m1": 1}, True, total, indivisible))
        for _ in range(40):
            member, dice = draw.choice(MEMBERS), draw.random()
            copy = fleet.copies.get(member)
            if dice < 0.2:
                names = draw.sample(MEMBERS, draw.randint(1, 3))
                fleet.place(**{name: draw.randint(0, 3) for name in names})
            elif dice < 0.3 and copy and copy.progress is not Progress.STARTED:
                fleet.delete(member)
            elif dice < 0.5:
                fleet.run(member)
            else:
                fleet.dispatch(member)
            assert not fleet.ledger.finished or sum(it for _, it in fleet.started) == total, seed

        sizes = [size for _, size in fleet.finish()]

        assert (sum(sizes), fleet.ledger.finished) == (total, True), seed
        assert len(sizes) == 1 or not indivisible, seed


@pytest.mark.parametrize(
    ("shares", "other", "wanted", "expected"),
    [
        ({"m1": 3, "m2": 1}, PartState.STARTED, 4, 3),
        ({"m1": 0, "m2": 1}, PartState.STARTED, 1, 0),
        ({"m1": 0, "m2": 1}, PartState.FINISHED, 1, 1),
        ({"m2": 4}, PartState.STARTED, 4, 2),
        ({}, PartState.STARTED, 0, 0),
    ],
)
def test_a_part_keeps_enough_replicas_to_finish(shares, other, wanted, expected):
    ledger = JobLedger(parts=(Part("m1", PartState.STARTED, 4), Part("m2", other, 4)))

    assert replicas_for(ledger, JobWork(shares, True, 8), ledger.parts[0], wanted, 2) == expected


@pytest.mark.parametrize(
    ("hub", "of", "uid", "is_read"),
    [
        ("hub", "Job a/sum", "1", True),
        ("hub", "Job a/sum", "made-again", False),
        ("rebuilt", "Job a/sum", "restored", True),
        ("rebuilt", "Job a/other", "copied", False),
    ],
)
def test_a_ledger_counts_only_for_the_work_that_it_was_written_for(hub, of, uid, is_read):
    text = write_ledger(JobLedger(hub="hub", of="Job a/sum", uid="1", finished=True))

    assert (read_ledger(text, hub, of, uid) is not None) == is_read


def test_a_ledger_leaves_out_a_status_that_is_too_large_for_an_annotation():
    statuses = {"phase": "Succeeded"}, {"nodes": "x" * 300_000}
    parts = tuple(Part("m1", PartState.FINISHED, status=status) for status in statuses)

    ledger = read_ledger(write_ledger(JobLedger(uid="1", parts=parts)), "", "", "1")

    assert [part.status for part in ledger.parts] == [statuses[0], None]
