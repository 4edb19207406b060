"""Empty one cordoned node. Pods without disks are evicted at once, and the others in a queue."""

import asyncio
import time
from collections.abc import AsyncIterator, Coroutine, Iterable
from contextlib import asynccontextmanager
from typing import Any

from restow.drain.checks import given_up_at, grace_left
from restow.drain.cluster import LiveCluster, LiveNode, Topic
from restow.drain.disks import Disk
from restow.drain.eviction import Refusal, evict, explain
from restow.drain.plan import PodPlan, plan_node, refusal_of, reports_of
from restow.drain.progress import PodState, Progress
from restow.drain.views import Node, Pod
from restow.kube.errors import KubeError
from restow.model.duration import format_duration
from restow.model.meta import Key

_TIME_TO_EXPLAIN = 5.0
_ASK_AGAIN_AFTER = 5.0


async def empty_node(cluster: LiveCluster, node: Node, progress: Progress) -> None:
    """Drain the node. A failure is recorded in `progress`, and does not affect other nodes."""
    name, options = node.metadata.name, cluster.options
    live = LiveNode(cluster, name)
    queue = EvictionQueue(live, progress)
    try:
        async with asyncio.timeout(options.timeout or None), live.followed():
            failure = await _NodeDrain(live, node, queue, progress).run()
    except* TimeoutError:
        explaining = asyncio.create_task(queue.explain_leftovers())
        await asyncio.wait([explaining], timeout=_TIME_TO_EXPLAIN)
        explaining.cancel()
        failure = f"--timeout of {format_duration(options.timeout)} reached"
    except* KubeError as errors:
        failure = str(errors.exceptions[0])
    if left := sum(pod.left for pod in progress.of_node(name).pods):
        failure = "; ".join(filter(None, [failure, f"pods left: {left}"]))
    progress.node(name, "failed" if failure else "drained", failure)


class EvictionQueue:
    def __init__(self, live: LiveNode, progress: Progress) -> None:
        self._live, self._options, self._progress = live, live.cluster.options, progress
        self._cluster, self._until = live.cluster, live.cluster.changes.until
        # First come, first served: pods line up in the plan's order, and a refused one at the back.
        self._volume_slots = asyncio.Semaphore(self._options.parallel_volumes)
        self._open = asyncio.Event()
        self._of_disks: list[Topic] = [("disks", live.name)]
        self._refused: dict[Key, tuple[PodPlan, Refusal]] = {}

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

    async def evict_and_wait(self, entry: PodPlan) -> None:
        while True:
            async with self._volume_slot(entry):
                before = self._budget_versions(entry)
                refusal = await self._evict(entry)
                if refusal is None:
                    trouble = await self._follow_disks(entry)
                    break
            if refusal.final:
                self._say(entry, "refused", refusal.message, warning=True)
                return
            self._refused[entry.key] = entry, refusal
            self._say(entry, "blocked", await explain(self._cluster, entry, refusal), warning=True)
            await self._await_budget(entry, before)
        await self._await_end(entry, trouble)

    async def explain_leftovers(self) -> None:
        """Bring the reasons up to date, when time is up."""
        for entry, refusal in self._refused.values():
            self._say(entry, "blocked", await explain(self._cluster, entry, refusal), warning=True)

    @asynccontextmanager
    async def _volume_slot(self, entry: PodPlan) -> AsyncIterator[None]:
        if entry.queued:
            await self._open.wait()
            async with self._volume_slots:
                yield
        else:
            yield

    async def _evict(self, entry: PodPlan) -> Refusal | None:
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
        self._say(entry, "evicted", hint or entry.check.reason)
        return None

    def _budget_versions(self, entry: PodPlan) -> list[str]:
        """The resource versions of the pod's budgets."""
        return [each.metadata.resource_version for each in self._cluster.budgets_of(entry.pod)]

    async def _await_budget(self, entry: PodPlan, before: list[str]) -> None:
        """Wait until a retry may succeed. One allowed disruption wakes one pod, not all."""

        def has_chance() -> bool:
            return self._live.is_leaving(entry.pod) or (
                self._budget_versions(entry) != before
                and all(
                    budget.status.disruptions_allowed > self._cluster.asking[budget.metadata.key]
                    for budget in self._cluster.budgets_of(entry.pod)
                )
            )

        topics: list[Topic] = [("pod", entry.pod.metadata.uid)]
        topics += (("budget", each.metadata.key) for each in self._cluster.budgets_of(entry.pod))
        await self._until(topics, has_chance, _ASK_AGAIN_AFTER)

    async def _follow_disks(self, entry: PodPlan) -> str:
        """Wait for the pod's disks to move. Return what went wrong, if anything."""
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

    async def _follow_to_new_node(self, entry: PodPlan, disks: list[Disk]) -> str:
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

    async def _await_end(self, entry: PodPlan, trouble: str) -> None:
        live, pod = self._live, entry.pod
        if trouble and live.current(pod):
            self._say(entry, "evicted", trouble, warning=True)
        itself: list[Topic] = [("pod", pod.metadata.uid)]
        await self._until(itself, lambda: (now := live.current(pod)) is None or now.terminating)
        given_up = given_up_at(live.current(pod) or pod, self._options)
        timeout = None if given_up is None else given_up - time.time()
        if await self._until(itself, lambda: not live.current(pod), timeout):
            self._say(entry, "gone", trouble, warning=bool(trouble))
        else:
            reason = "terminating for longer than --skip-wait-for-delete-timeout"
            self._say(entry, "ignored", reason, warning=True)

    def _say(self, entry: PodPlan, state: PodState, reason: str, warning: bool = False) -> None:
        self._progress.pod(self._live.name, entry.key, state, reason, warning=warning)

    def _tell(self, reason: str, warning: bool = False) -> None:
        self._progress.tell(self._live.name, None, "detaching", reason, warning)


class _NodeDrain:
    def __init__(
        self, live: LiveNode, node: Node, queue: EvictionQueue, progress: Progress
    ) -> None:
        self._live, self._node, self._queue = live, node, queue
        self._progress = progress
        self._entries: dict[str, PodPlan] = {}
        self._seen: set[str] = set()
        self._busy: set[asyncio.Task[None]] = set()

    async def run(self) -> str:
        """Evict the node's pods. Return why the drain could not start or go on, if so."""
        live, progress = self._live, self._progress
        entries = await self._plan(self._newcomers())
        progress.expect(live.name, reports_of(entries))
        if refusal := self._blocker() or refusal_of(entries):
            return refusal
        note = "unreachable, so no detach is waited for" if live.silent else ""
        progress.node(live.name, "draining", note)
        async with asyncio.TaskGroup() as group:
            self._start(group, self._queue.open_queue())
            while True:
                for entry in filter(lambda entry: entry.goes, entries):
                    self._start(group, self._queue.evict_and_wait(entry))
                await live.cluster.changes.until([("pods", live.name)], self._needs_attention)
                if not (self._busy or self._newcomers() or self._blocker()):
                    return ""
                entries = [] if self._blocker() else await self._take_in_newcomers()
                if blocker := self._blocker():
                    for task in self._busy:
                        task.cancel()
                    return blocker

    def _needs_attention(self) -> bool:
        if not self._busy or self._blocker():
            return True
        return bool(self._live.pods_without_disk_lookup() or self._newcomers())

    def _blocker(self) -> str:
        """Why the drain must stop. On an uncordoned node, evicted pods would keep coming back."""
        for key, cause in self._live.pods.malformed.items():
            return f"cannot read its pod {key}: {cause}"
        return "it is no longer cordoned, so the drain has stopped" if self._live.reopened else ""

    def _start(self, group: asyncio.TaskGroup, work: Coroutine[Any, Any, None]) -> None:
        self._busy.add(task := group.create_task(work))
        task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._busy.discard(task)
        if not self._busy:
            self._live.cluster.changes.tell(("pods", self._live.name))

    def _newcomers(self) -> list[Pod]:
        return self._live.selected(but=self._seen)

    async def _plan(self, pods: list[Pod]) -> list[PodPlan]:
        live = self._live
        self._seen.update(pod.metadata.uid for pod in pods)
        entries = await plan_node(live.cluster, live.node or self._node, pods)
        await live.look_up_disks()
        self._entries |= {entry.pod.metadata.uid: entry for entry in entries}
        return entries

    async def _take_in_newcomers(self) -> list[PodPlan]:
        """Plan pods that were bound just before the cordon. A pod that returns is only reported."""
        name, known = self._live.name, list(self._entries.values())
        evicted = [entry for entry in known if self._live.is_leaving(entry.pod)]
        owners = {entry.pod.metadata.controller for entry in evicted} - {None}
        names = {entry.key for entry in known}
        fresh = []
        for pod in self._newcomers():
            if pod.metadata.controller in owners or pod.metadata.key in names:
                self._seen.add(pod.metadata.uid)
                reason = "it replaces an evicted pod on the same node, in spite of the cordon"
                self._progress.tell(name, pod.metadata.key, "returned", reason, warning=True)
            else:
                fresh.append(pod)
        entries = await self._plan(fresh)
        for report in reports_of(entries, sum(entry.queued for entry in known)):
            self._progress.put(name, report)
        return entries


def _names(disks: Iterable[Disk]) -> str:
    return ", ".join(disk.volume for disk in disks)
