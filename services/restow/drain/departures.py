"""The two queues: pods without disks leave at once, and pods with them take turns."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from restow.drain.changes import Topic
from restow.drain.checks import given_up_at, grace_left
from restow.drain.disks import Disk
from restow.drain.eviction import Refusal, evict, explain
from restow.drain.node import LiveNode
from restow.drain.options import Options
from restow.drain.plan import Entry
from restow.drain.progress import PodState, Progress, Step
from restow.model.duration import format_duration
from restow.model.meta import Key

_ASK_AGAIN_AFTER = 5.0


class Departures:
    def __init__(self, live: LiveNode, options: Options, progress: Progress) -> None:
        self._live, self._options, self._progress = live, options, progress
        self._cluster, self._until = live.cluster, live.cluster.changes.until
        # First come, first served: pods line up in the plan's order, and a refused one at the back.
        self._turns = asyncio.Semaphore(options.parallel_volumes)
        self._open = asyncio.Event()
        self._of_disks: list[Topic] = [("disks", live.name)]
        self._refused: dict[Key, tuple[Entry, Refusal]] = {}

    async def open_queue(self) -> None:
        """Let the queue start, once the detaches that were under way have ended."""
        live, now = self._live, time.time()
        if earlier := live.held():
            self._tell(f"waiting for a detach under way: {', '.join(sorted(earlier.values()))}")
            stopping = (grace_left(pod, self._options, now) for pod in live.pods if pod.terminating)
            limit = max(stopping, default=0) + self._options.volume_timeout
            if not await self._until(
                self._of_disks, lambda: earlier.keys().isdisjoint(live.held()), limit
            ):
                names = sorted(name for disk, name in live.held().items() if disk in earlier)
                self._tell(f"{', '.join(names)} did not detach within --volume-timeout", True)
        self._open.set()

    async def see_off(self, entry: Entry) -> None:
        while True:
            async with self._turn(entry):
                before = self._standing(entry)
                refusal = await self._evict(entry)
                if refusal is None:
                    trouble = await self._follow_disks(entry)
                    break
            if refusal.final:
                self._say(entry, "refused", refusal.message, warning=True)
                return
            self._refused[entry.key] = entry, refusal
            self._say(entry, "blocked", await explain(self._cluster, entry, refusal), warning=True)
            await self._await_chance(entry, before)
        await self._await_end(entry, trouble)

    async def explain_leftovers(self) -> None:
        """Bring the reasons up to date, when time is up."""
        for entry, refusal in self._refused.values():
            self._say(entry, "blocked", await explain(self._cluster, entry, refusal), warning=True)

    @asynccontextmanager
    async def _turn(self, entry: Entry) -> AsyncIterator[None]:
        if entry.queued:
            await self._open.wait()
            async with self._turns:
                yield
        else:
            yield

    async def _evict(self, entry: Entry) -> Refusal | None:
        if not self._live.is_leaving(entry.pod):
            budgets = [budget.metadata.key for budget in self._cluster.budgets_of(entry.pod)]
            self._cluster.asking.update(budgets)
            try:
                async with self._cluster.evictions:
                    if refusal := await evict(self._cluster.api, entry.pod, self._options):
                        return refusal
            finally:
                self._cluster.asking.subtract(budgets)
        self._live.evicted.add(entry.pod.metadata.uid)
        self._refused.pop(entry.key, None)
        silent = "the node is unreachable, so the pod's end cannot be confirmed"
        hint = f"{silent} (see --skip-wait-for-delete-timeout)" if self._live.silent else ""
        self._say(entry, "evicted", hint or entry.verdict.reason)
        return None

    def _standing(self, entry: Entry) -> list[str]:
        """Changes when one of the pod's budgets does."""
        return [each.metadata.resource_version for each in self._cluster.budgets_of(entry.pod)]

    async def _await_chance(self, entry: Entry, before: list[str]) -> None:
        """A budget that allows one more eviction wakes one pod, not all that wait for it."""

        def has_chance() -> bool:
            return self._live.is_leaving(entry.pod) or (
                self._standing(entry) != before
                and all(
                    budget.status.disruptions_allowed > self._cluster.asking[budget.metadata.key]
                    for budget in self._cluster.budgets_of(entry.pod)
                )
            )

        topics: list[Topic] = [("pod", entry.pod.metadata.uid)]
        topics += (("budget", each.metadata.key) for each in self._cluster.budgets_of(entry.pod))
        await self._until(topics, has_chance, _ASK_AGAIN_AFTER)

    async def _follow_disks(self, entry: Entry) -> str:
        """Wait for the pod's disks to move. Gives what went wrong, if anything."""
        live, options, pod = self._live, self._options, entry.pod
        disks = live.awaited(entry.disks) if entry.disks else []
        if not disks:
            return ""
        deadline = time.monotonic() + grace_left(pod, options, time.time()) + options.volume_timeout
        await self._until(
            [("pod", pod.metadata.uid), *self._of_disks],
            lambda: not (live.current(pod) and live.awaited(disks)),
            deadline - time.monotonic(),
        )
        if not live.current(pod):
            self._say(entry, "detaching", _names(disks))
        left = deadline - time.monotonic()
        if not await self._until(self._of_disks, lambda: not live.awaited(disks), left):
            return f"{_names(live.awaited(disks))} did not detach within --volume-timeout"
        replaced = pod.metadata.controller is not None and not pod.finished
        if options.wait_reattach and replaced:
            return await self._follow_to_new_node(entry, [d for d in disks if not d.ephemeral])
        return ""

    async def _follow_to_new_node(self, entry: Entry, disks: list[Disk]) -> str:
        live, limit = self._live, self._options.reattach_timeout

        def missing() -> list[Disk]:
            moved = self._cluster.attached_elsewhere
            return [] if live.silent else [disk for disk in disks if not moved(disk, live.name)]

        if missing():
            self._say(entry, "reattaching", _names(disks))
        topics = self._of_disks + [("volume", disk.volume) for disk in disks]
        if await self._until(topics, lambda: not missing(), limit):
            return ""
        return f"{_names(missing())} did not attach elsewhere within {format_duration(limit)}"

    async def _await_end(self, entry: Entry, trouble: str) -> None:
        live, pod = self._live, entry.pod
        if trouble and live.current(pod):
            self._say(entry, "evicted", trouble, warning=True)
        itself: list[Topic] = [("pod", pod.metadata.uid)]
        await self._until(itself, lambda: (now := live.current(pod)) is None or now.terminating)
        given_up = given_up_at(live.current(pod) or pod, self._options)
        patience = None if given_up is None else given_up - time.time()
        if await self._until(itself, lambda: not live.current(pod), patience):
            self._say(entry, "gone", trouble, warning=bool(trouble))
        else:
            reason = "terminating for longer than --skip-wait-for-delete-timeout"
            self._say(entry, "ignored", reason, warning=True)

    def _say(self, entry: Entry, state: PodState, reason: str, warning: bool = False) -> None:
        self._progress.pod(self._live.name, entry.key, state, reason, warning=warning)

    def _tell(self, reason: str, warning: bool = False) -> None:
        self._progress.tell(Step(self._live.name, None, "detaching", reason, warning))


def _names(disks: Iterable[Disk]) -> str:
    return ", ".join(disk.volume for disk in disks)
