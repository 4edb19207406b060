"""The room for a batch: one call to each estimator, and the summary where none answers."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import msgspec
import numpy as np

from restow.capacity.request import Estimate, EstimateRequest
from restow.estimates.assumed import AssumedReplicas
from restow.estimates.sources import Estimators
from restow.hub.workloads import SchedulingInput, Workload, WorkloadRequest
from restow.migration.decide import decide, refused
from restow.migration.decision import Decision
from restow.model.errors import InputError, RestowError
from restow.model.meta import Key
from restow.model.placement import Strategy
from restow.model.state import Cause, Shares
from restow.rpc.errors import CallError
from restow.runtime.clock import Clock, wall_clock
from restow.scheduling.filters import candidates, placement_of
from restow.scheduling.fleet import Column, Fleet, Mask
from restow.scheduling.room import Room, needs_room
from restow.scheduling.summaries import Summaries
from restow.scheduling.target import Reason
from restow.scheduling.triggers import cause


@dataclass(slots=True)
class Answers:
    """What the estimators said of one binding, by the fleet's rows."""

    workload: Workload
    asked_at: float
    taken_before: int
    """How many of the survey's takings the answers already count."""
    answered: Mask
    now: Column
    later: Column
    estimates: dict[str, Estimate] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)


class CapacitySnapshot:
    def __init__(
        self, fleet: Fleet, summaries: Summaries, estimators: Estimators, clock: Clock = wall_clock
    ) -> None:
        self._clock = clock
        self.fleet, self._summaries, self._estimators = fleet, summaries, estimators
        self.absent: dict[str, str] = {}
        """Why each cluster that was not asked has only its summary."""
        self._answers: dict[Key, Answers] = {}
        self.assumed = AssumedReplicas(fleet)
        self._losses: tuple[object, tuple[Column, Mask]] | None = None

    async def refresh(self, cases: Iterable[SchedulingInput], *, always: bool = False) -> None:
        """Ask for those whose decision reads the room, or `always`, with the takings assumed.

        An answer that no taking has touched is not asked for again.
        """
        names = self.fleet.names
        self.absent = {name: why for name in names if (why := self._estimators.absence(name))}
        self._losses = None
        asked: dict[str, list[tuple[SchedulingInput, Answers, bytes]]] = {}
        askable = ~self.fleet.named(self.absent)
        for case in cases if askable.any() else ():
            if case.workload.usual and (always or self._reads_room(case)):
                answers = self._still_good(case)
                # Its peers may be placed elsewhere before its own turn comes.
                info = replace(case.info, together=None, apart=frozenset())
                wanted = askable & ~answers.answered & candidates(case.binding, self.fleet, info)
                entry = case, answers, _identity(case.workload.usual, case)
                for name in self.fleet.names_of(np.flatnonzero(wanted)):
                    asked.setdefault(name, []).append(entry)
        await asyncio.gather(*(self._ask(name, waiting) for name, waiting in asked.items()))

    def answers(self, case: SchedulingInput) -> Answers | None:
        return self._answers.get(case.binding.key)

    def room(self, case: SchedulingInput, *, estimated_only: bool = False) -> Room:
        """Raises InputError if the binding's requests cannot be read."""
        size, answers = len(self.fleet), self.answers(case)
        by_summary = not estimated_only and case.binding.is_workload
        now = self._by_summary(case) if by_summary else np.zeros(size, np.int64)
        notes = {
            name: str(variant.ask)
            for name, variant in case.workload.variants.items()
            if isinstance(variant.ask, RestowError)
        }
        now[self.fleet.named(notes)] = 0
        if answers is None:
            return Room(now, None, notes)
        left = answers.now - self._loss(case, answers)[0]
        later = np.maximum(answers.later + np.minimum(left, 0), 0)
        now = np.where(answers.answered, np.maximum(left, 0), now)
        limits = {name: limit_of(estimate) for name, estimate in answers.estimates.items()}
        return Room(now, later if later.any() else None, limits | notes)

    def take(self, case: SchedulingInput, counts: Shares) -> None:
        """Deduct these new replicas from the estimators' answers. Summaries follow the ledger."""
        self.assumed.add(case.workload, counts)

    def outdated(self, case: SchedulingInput, *, exact: bool = False) -> bool:
        """Whether a deduction that is only on the safe side could change where it goes."""
        answers = self.answers(case)
        if answers is None or answers.taken_before == len(self.assumed):
            return False
        loss, rough = self._loss(case, answers)
        rough = rough & (answers.now + answers.later > 0)
        left, spec = np.maximum(answers.now - loss, 0), case.binding.spec
        if exact or (rough & (2 * left < answers.now)).any():
            return bool(rough.any())
        needed, placement = max(spec.replicas, 1), placement_of(case.binding)
        choosy = placement.cluster_affinities or placement.spread_constraints
        if placement.strategy is Strategy.DYNAMIC and not choosy and left.sum() >= needed:
            return False
        return bool((rough & (left < needed)).any())

    def _reads_room(self, case: SchedulingInput) -> bool:
        """Most decisions about running work only note how far it has come."""
        binding, info = case.binding, case.info
        only_notes = info.progress is not None and not cause(binding, self.fleet, info)
        return reads_room(case) and not only_notes

    def _still_good(self, case: SchedulingInput) -> Answers:
        """Its earlier answers, but for those of the clusters in which room was taken since."""
        zeros = np.zeros(len(self.fleet), np.int64)
        answers = Answers(
            case.workload, self._clock(), len(self.assumed), zeros > 0, +zeros, +zeros
        )
        if (old := self.answers(case)) and old.workload is case.workload:
            kept = old.answered & (self.assumed.loss(case.workload, old.taken_before)[0] == 0)
            answers.asked_at, answers.answered = old.asked_at, kept
            answers.now, answers.later = old.now * kept, old.later * kept
            names = self.fleet.names_of(np.flatnonzero(kept))
            answers.estimates = {name: old.estimates[name] for name in names}
        self._answers[case.binding.key] = answers
        return answers

    async def _ask(
        self, cluster: str, waiting: list[tuple[SchedulingInput, Answers, bytes]]
    ) -> None:
        distinct: dict[bytes, tuple[WorkloadRequest, list[Answers]]] = {}
        for case, answers, usual in waiting:
            if not isinstance(ask := case.workload.ask(cluster), RestowError):
                identity = usual if ask is case.workload.usual else _identity(ask, case)
                distinct.setdefault(identity, (ask, []))[1].append(answers)
        assumed = self.assumed.components.get(cluster, [])[:]
        try:
            asks = [ask for ask, _ in distinct.values()]
            found = await self._estimators.estimate(cluster, asks, assumed) if asks else ()
        except CallError as error:
            self.absent[cluster] = str(error)
            return
        row = self.fleet.index[cluster]
        for estimate, (_, sharing) in zip(found, distinct.values(), strict=False):
            for answers in sharing:
                if isinstance(estimate, Estimate):
                    answers.answered[row], answers.estimates[cluster] = True, estimate
                    answers.now[row] = estimate.max_replicas
                    answers.later[row] = estimate.pool_replicas
                else:
                    answers.failures[cluster] = str(estimate)

    def _by_summary(self, case: SchedulingInput) -> Column:
        binding, room = case.binding, self._summaries.room(self.fleet, case.binding)
        for name, variant in case.workload.variants.items():
            if variant.requirements and name == variant.clusters[0]:
                spec = msgspec.structs.replace(
                    binding.spec, replica_requirements=variant.requirements
                )
                theirs = self._summaries.room(
                    self.fleet, msgspec.structs.replace(binding, spec=spec)
                )
                room = np.where(self.fleet.named(variant.clusters), theirs, room)
        return room

    def _loss(self, case: SchedulingInput, answers: Answers) -> tuple[Column, Mask]:
        """The room that was taken since the answers, and where that is only an upper bound."""
        stamp = case.binding.key, len(self.assumed)
        if not (self._losses and self._losses[0] == stamp):
            self._losses = stamp, self.assumed.loss(case.workload, answers.taken_before)
        return self._losses[1]


class Outcome(NamedTuple):
    case: SchedulingInput
    decision: Decision
    room: Room | None
    """None if the binding's requests cannot be read."""
    snapshot: CapacitySnapshot


def outcome(case: SchedulingInput, snapshot: CapacitySnapshot, now: float) -> Outcome:
    try:
        room = snapshot.room(case)
    except InputError as error:
        decision = refused(case.binding, Reason.SCHEDULER_ERROR, f"spec.{error}")
        return Outcome(case, decision, None, snapshot)
    return Outcome(case, decide(case.binding, snapshot.fleet, room, case.info, now), room, snapshot)


def reads_room(case: SchedulingInput) -> bool:
    state = case.binding.state
    homeward = any(one and one.cause is Cause.FAILBACK for one in (state.request, state.move))
    return needs_room(case.binding, case.info.traits, failback=homeward)


def limit_of(estimate: Estimate) -> str:
    """What stops the next replica, in the estimator's words."""
    return "; ".join(reason.message for reason in estimate.reasons if reason.binds)


def _identity(ask: WorkloadRequest, case: SchedulingInput) -> bytes:
    """Equal for asks that get the same answer. The owner matters only once it has pods."""
    if isinstance(ask, EstimateRequest) and not (case.binding.spec.clusters or ask.claim_templates):
        return msgspec.json.encode(msgspec.structs.replace(ask, owner=None))
    return msgspec.json.encode(ask)
