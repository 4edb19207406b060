"""One cycle: judge a batch of bindings, ask for room once, decide in order, and write.

The descheduler's own flags. Times are in seconds.

One binding's way through a cycle: its findings, and what was decided.

Give out the room of a survey and the moves of a minute, one turn after another.
"""

import asyncio
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from restow.descheduler.promises import Promises
from restow.descheduler.rate_limit import RateLimiter
from restow.descheduler.recorder import StuckRecorder, describe
from restow.descheduler.reports import Polls, Reports
from restow.descheduling.failback import decide_failback, wants_failback
from restow.descheduling.patch import DeschedulePatch, patch_of, take_out, withdrawal, without_room
from restow.descheduling.stuck import Finding, StuckState, due_at, judge, last_taken_at, open_gap
from restow.estimates.client import EstimatorClient
from restow.estimates.snapshot import CapacitySnapshot
from restow.hub.informers import Hub
from restow.hub.workloads import SchedulingInput, Workload
from restow.kube.errors import ConflictError, KubeError, NotFoundError
from restow.migration.blockers import Hold
from restow.migration.refill import placed_elsewhere
from restow.model.binding import Binding
from restow.model.errors import InputError
from restow.model.meta import Key
from restow.model.settings import Settings
from restow.runtime.clock import Clock
from restow.scheduling.context import context_of
from restow.scheduling.room import Room

_SOON = 0.5
_UNREAD = Workload()


@dataclass(frozen=True, slots=True)
class Options:
    threshold: float = 300
    interval: float = 120
    moves_per_minute: int = 120
    """0 sets no limit."""
    dry_run: bool = False

    def __post_init__(self) -> None:
        if self.interval <= 0:
            raise InputError("--descheduling-interval must be more than 0")
        if self.moves_per_minute < 0:
            raise InputError("--max-moves-per-minute must be 0, for no limit, or more")

    def threshold_for(self, settings: Settings) -> float:
        own = settings.unschedulable_threshold
        return self.threshold if own is None else own


@dataclass(slots=True)
class Turn:
    case: SchedulingInput
    findings: list[Finding] = field(default_factory=list)
    homesick: bool = False
    unpromised: bool = False
    """It has a gap that an earlier leader left, whose room is as good as taken."""
    takeout: DeschedulePatch | None = None
    decided_at: float = 0
    wake_at: float = math.inf
    wants_room: bool = False
    error: Exception | None = None

    def __post_init__(self) -> None:
        if problem := self.case.workload.problem:
            why = f"its workload cannot be read to rule out volumes: {problem}"
            self.findings = [
                replace(found, why=why) if found.verdict is Hold.VOLUMES else found
                for found in self.findings
            ]

    @property
    def due(self) -> bool:
        return any(found.verdict is StuckState.DUE for found in self.findings)

    @property
    def idle(self) -> bool:
        return not (self.findings or self.homesick or self.unpromised)

    @property
    def next_look(self) -> float:
        return min([self.wake_at, *(found.wake_at for found in self.findings)])

    def overrule(self, verdict: StuckState, why: str, wake_at: float = math.inf) -> None:
        """Give the due findings their last word."""
        self.wake_at = min(self.wake_at, wake_at)
        self.findings = [
            replace(found, verdict=verdict, why=why) if found.verdict is StuckState.DUE else found
            for found in self.findings
        ]


@dataclass(slots=True)
class Allotter:
    options: Options
    board: StuckRecorder
    brake: RateLimiter
    promises: Promises = field(default_factory=Promises)
    home_since: dict[Key, float] = field(default_factory=dict)

    def allot(self, turn: Turn, snapshot: CapacitySnapshot, crowded: bool) -> None:
        """While `crowded`, earlier moves may count twice, so a lack of room proves nothing."""
        room, now = snapshot.room(turn.case, estimated_only=True), turn.decided_at
        if turn.unpromised:
            self._adopt(turn, snapshot, room)
        if turn.due:
            self._take_out(turn, snapshot, room, crowded)
        if turn.homesick and not turn.takeout:
            self._go_home(turn, snapshot, room)
        if turn.takeout and now < (free_at := self.brake.free_at()):
            why = f"the fleet has had its {self.brake.per_minute} moves this minute"
            turn.takeout = None
            turn.overrule(StuckState.RATE_LIMITED, why, max(free_at, now + _SOON))
        if turn.takeout:
            snapshot.take(turn.case, turn.takeout.destinations)
            self.promises.make(turn.case, turn.takeout.destinations, now)
            if self.board.acting:
                self.brake.count(now)

    def _adopt(self, turn: Turn, snapshot: CapacitySnapshot, room: Room) -> None:
        (binding, _, info), now = turn.case, turn.decided_at
        problem = context_of(binding, snapshot.fleet, room, info, binding.state, now)
        destinations = placed_elsewhere(problem, binding.state, binding.state.gaps)
        snapshot.take(turn.case, destinations)
        self.promises.make(turn.case, destinations, now)
        self.promises.written(binding, now)

    def _take_out(self, turn: Turn, snapshot: CapacitySnapshot, room: Room, crowded: bool) -> None:
        (binding, _, info), now = turn.case, turn.decided_at
        threshold = self.options.threshold_for(info.settings)
        turn.takeout = take_out(binding, snapshot.fleet, room, info, turn.findings, threshold, now)
        if turn.takeout is None and crowded:
            turn.overrule(StuckState.WAITING, "earlier moves are being placed", now + _SOON)
        elif turn.takeout is None:
            turn.wants_room = True
            turn.findings = [without_room(binding, found, now) for found in turn.findings]

    def _go_home(self, turn: Turn, snapshot: CapacitySnapshot, room: Room) -> None:
        (binding, _, info), now = turn.case, turn.decided_at
        room = Room(room.now * ~snapshot.fleet.named(found.cluster for found in turn.findings))
        since = self.home_since.pop(binding.key, None)
        found = decide_failback(binding, snapshot.fleet, room, info, since, now)
        turn.takeout, turn.wake_at = found.request, min(turn.wake_at, found.wake_at)
        if found.since is None:
            turn.wants_room = True
        else:
            self.home_since[binding.key] = found.since
        if found.hold:
            text = f"No failback, because {found.hold.message}."
            self.board.tell_once(binding, ("", found.hold), text, now)


@dataclass(slots=True)
class Cycle:
    hub: Hub
    estimator_client: EstimatorClient
    reports: Reports
    polls: Polls
    board: StuckRecorder
    allotter: Allotter
    options: Options
    clock: Clock
    look_again: Callable[[Key], object]

    async def run(self, keys: Sequence[Key]) -> list[Turn]:
        """A turn for each binding that still concerns the descheduler."""
        turns = list(filter(None, await asyncio.gather(*map(self._begin, keys))))
        if asking := [turn for turn in turns if turn.due or turn.homesick or turn.unpromised]:
            snapshot = await self.estimator_client.snapshot(())
            crowded = self.allotter.promises.deduct(snapshot, self.clock())
            await snapshot.refresh([turn.case for turn in asking], always=True)
            asking.sort(key=lambda turn: not turn.unpromised)
            for at, turn in enumerate(asking):
                if snapshot.outdated(turn.case):
                    await snapshot.refresh([later.case for later in asking[at:]], always=True)
                self._decide(turn, snapshot, crowded)
            await asyncio.gather(*(self._write(turn) for turn in asking if turn.takeout))
        for turn in turns:
            self.board.post(turn.case.binding, turn.findings, self.clock())
        return turns

    def lead(self) -> None:
        """Act from now on. The last leader's moves of this minute still count."""
        self.board.lead()
        now = self.clock()
        moves = (last_taken_at(each, self._threshold(each)) for each in self.hub.bindings)
        for at in sorted(at for at in moves if now - 60 < at <= now):
            self.allotter.brake.count(at)

    def _threshold(self, binding: Binding) -> float:
        return self.options.threshold_for(self.hub.policies.settings(binding))

    def _judged(self, binding: Binding, workload: Workload = _UNREAD) -> Turn:
        info, threshold = self.hub.info(binding, workload), self._threshold(binding)
        findings, now = [], self.clock()
        for cluster, report in sorted((self.polls.of(binding) | self.reports.of(binding)).items()):
            found = judge(binding, info, cluster, report, threshold, now)
            if math.isinf(threshold) and now < (usual := due_at(report, self.options.threshold)):
                found = replace(found, early=True, wake_at=usual)
            findings.append(found)
        return Turn(
            SchedulingInput(binding, workload, info),
            findings,
            homesick=wants_failback(binding, self.hub.fleet, info.settings.failback_after),
            unpromised=open_gap(binding) and binding.key not in self.allotter.promises,
        )

    async def _begin(self, key: Key) -> Turn | None:
        self.allotter.promises.withdraw(key)
        turn = None
        if binding := self.hub.bindings.get(key):
            never = math.isinf(threshold := self._threshold(binding))
            await self.polls.refresh(binding, self.options.threshold if never else threshold)
            first = self._judged(binding)
            if self.board.acting and (outlived := withdrawal(binding, first.findings)):
                with suppress(ConflictError, NotFoundError):  # its change gives it another turn
                    binding = await self.hub.bindings.patch(binding, patch_of(binding, outlived))
            if not first.idle:
                self.hub.templates.follow(binding)
                again = partial(self.look_again, key)
                if not (workload := await self.hub.workloads.soon(binding, self.hub.fleet, again)):
                    return None  # a slow override or script must not hold up the other bindings
                turn = self._judged(binding, workload)
        if not (turn and turn.homesick):
            self.allotter.home_since.pop(key, None)
        if turn is None:
            self.polls.forget(key)
            self.board.remove(key)
        return turn

    def _decide(self, turn: Turn, snapshot: CapacitySnapshot, crowded: bool) -> None:
        now, asked = self.clock(), turn.case.binding
        binding = self.hub.bindings.get(asked.key)
        if binding is None or binding.metadata.generation != asked.metadata.generation:
            return turn.overrule(StuckState.WAITING, "the binding has just changed", now)
        # The reports, the pause and the status may have changed while the estimators answered.
        again = self._judged(binding, turn.case.workload)
        turn.case, turn.findings, turn.decided_at = again.case, again.findings, now
        turn.homesick, turn.unpromised = again.homesick, again.unpromised
        return self.allotter.allot(turn, snapshot, crowded)

    async def _write(self, turn: Turn) -> None:
        binding, takeout = turn.case.binding, turn.takeout
        assert takeout
        if not self.board.acting:
            text = f"Not acting, or else: {describe(takeout, turn.findings)}"
            self.board.tell_once(binding, ("", StuckState.DUE), text, turn.decided_at)
            turn.wants_room = True
            return turn.overrule(
                StuckState.DUE, "they would move, but this descheduler only reports"
            )
        try:
            written = await self.hub.bindings.patch(binding, patch_of(binding, takeout))
        except KubeError as error:
            turn.error = error
            self.allotter.promises.withdraw(binding.key)
            self.allotter.brake.refund(turn.decided_at)
            if not isinstance(error, ConflictError | NotFoundError):
                self.board.failed(binding, error)
            return None
        self.allotter.promises.written(self.hub.bindings.get(binding.key) or written, self.clock())
        self.allotter.home_since.pop(binding.key, None)
        self.board.moved(binding, takeout, turn.findings)
        return turn.overrule(StuckState.MOVING, "the scheduler is moving them")
