"""One cycle: judge a batch of bindings, ask for room once, decide in order, and write."""

import asyncio
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from restow.descheduler.allotter import Allotter
from restow.descheduler.board import Board, describe
from restow.descheduler.options import Options
from restow.descheduler.polls import Polls
from restow.descheduler.reports import Reports
from restow.descheduler.turn import Turn
from restow.fleet.hub import Hub
from restow.fleet.rooms import Rooms
from restow.fleet.survey import Survey
from restow.fleet.workloads import Case, Workload
from restow.kube.errors import ConflictError, KubeError, NotFoundError
from restow.model.binding import Binding
from restow.model.meta import Key
from restow.placement.going_home import wants_home
from restow.placement.stuck import Verdict, due_at, judge, last_taken_at, open_gap
from restow.placement.takeout import patch_of, withdrawal
from restow.runtime.clock import Clock

_UNREAD = Workload()


@dataclass(slots=True)
class Cycle:
    hub: Hub
    rooms: Rooms
    reports: Reports
    polls: Polls
    board: Board
    allotter: Allotter
    options: Options
    clock: Clock
    look_again: Callable[[Key], object]

    async def run(self, keys: Sequence[Key]) -> list[Turn]:
        """A turn for each binding that still concerns the descheduler."""
        turns = list(filter(None, await asyncio.gather(*map(self._begin, keys))))
        if asking := [turn for turn in turns if turn.due or turn.homesick or turn.unpromised]:
            survey = await self.rooms.survey(())
            crowded = self.allotter.promises.deduct(survey, self.clock())
            await survey.refresh([turn.case for turn in asking], always=True)
            asking.sort(key=lambda turn: not turn.unpromised)
            for at, turn in enumerate(asking):
                if survey.outdated(turn.case):
                    await survey.refresh([later.case for later in asking[at:]], always=True)
                self._decide(turn, survey, crowded)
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
        facts, threshold = self.hub.facts(binding, workload), self._threshold(binding)
        findings, now = [], self.clock()
        for cluster, report in sorted((self.polls.of(binding) | self.reports.of(binding)).items()):
            found = judge(binding, facts, cluster, report, threshold, now)
            if math.isinf(threshold) and now < (usual := due_at(report, self.options.threshold)):
                found = replace(found, early=True, wake_at=usual)
            findings.append(found)
        return Turn(
            Case(binding, workload, facts),
            findings,
            homesick=wants_home(binding, self.hub.fleet, facts.settings.failback_after),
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

    def _decide(self, turn: Turn, survey: Survey, crowded: bool) -> None:
        now, asked = self.clock(), turn.case.binding
        binding = self.hub.bindings.get(asked.key)
        if binding is None or binding.metadata.generation != asked.metadata.generation:
            return turn.overrule(Verdict.WAITING, "the binding has just changed", now)
        # The reports, the pause and the status may have changed while the estimators answered.
        again = self._judged(binding, turn.case.workload)
        turn.case, turn.findings, turn.decided_at = again.case, again.findings, now
        turn.homesick, turn.unpromised = again.homesick, again.unpromised
        return self.allotter.allot(turn, survey, crowded)

    async def _write(self, turn: Turn) -> None:
        binding, takeout = turn.case.binding, turn.takeout
        assert takeout
        if not self.board.acting:
            text = f"Not acting, or else: {describe(takeout, turn.findings)}"
            self.board.tell_once(binding, ("", Verdict.DUE), text, turn.decided_at)
            turn.wants_room = True
            return turn.overrule(Verdict.DUE, "they would move, but this descheduler only reports")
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
        return turn.overrule(Verdict.MOVING, "the scheduler is moving them")
