"""Drain one cordoned node, within its time."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from restow.drain.cluster import Cluster
from restow.drain.departures import Departures
from restow.drain.node import LiveNode
from restow.drain.options import Options
from restow.drain.plan import Entry, plan_node, refusal_of, reports_of
from restow.drain.progress import Progress, Step
from restow.drain.views import Node, Pod
from restow.kube.errors import KubeError
from restow.model.duration import format_duration

_TIME_TO_EXPLAIN = 5.0


async def empty_node(cluster: Cluster, node: Node, options: Options, progress: Progress) -> None:
    """A failure is this node's alone, and goes into `progress`."""
    name = node.metadata.name
    live = LiveNode(cluster, name, options)
    departures = Departures(live, options, progress)
    try:
        async with asyncio.timeout(options.timeout or None), live.followed():
            failure = await _Emptying(live, node, departures, options, progress).run()
    except* TimeoutError:
        await asyncio.wait(
            [explaining := asyncio.create_task(departures.explain_leftovers())],
            timeout=_TIME_TO_EXPLAIN,
        )
        explaining.cancel()
        failure = f"--timeout of {format_duration(options.timeout)} reached"
    except* KubeError as errors:
        failure = str(errors.exceptions[0])
    if left := sum(pod.left for pod in progress.of_node(name).pods):
        failure = "; ".join(filter(None, [failure, f"pods left: {left}"]))
    progress.node(name, "failed" if failure else "drained", failure)


class _Emptying:
    def __init__(
        self,
        live: LiveNode,
        node: Node,
        departures: Departures,
        options: Options,
        progress: Progress,
    ) -> None:
        self._live, self._node, self._departures = live, node, departures
        self._options, self._progress = options, progress
        self._entries: dict[str, Entry] = {}
        self._seen: set[str] = set()
        self._busy: set[asyncio.Task[None]] = set()

    async def run(self) -> str:
        """Gives the reason if the drain may not start."""
        live, progress = self._live, self._progress
        entries = await self._plan(self._newcomers())
        progress.expect(live.name, reports_of(entries))
        if refusal := self._obstacle() or refusal_of(entries):
            return refusal
        note = "unreachable, so no detach is waited for" if live.silent else ""
        progress.node(live.name, "draining", note)
        async with asyncio.TaskGroup() as group:
            self._start(group, self._departures.open_queue())
            while True:
                for entry in filter(lambda entry: entry.goes, entries):
                    self._start(group, self._departures.see_off(entry))
                await live.cluster.changes.until([("pods", live.name)], self._needs_a_look)
                if not (self._busy or self._newcomers() or self._obstacle()):
                    return ""
                entries = [] if self._obstacle() else await self._take_in_newcomers()
                if obstacle := self._obstacle():
                    for task in self._busy:
                        task.cancel()
                    return obstacle

    def _needs_a_look(self) -> bool:
        live = self._live
        return bool(not self._busy or self._obstacle() or live.strangers() or self._newcomers())

    def _obstacle(self) -> str:
        """On an open node, evicted pods come back and the drain would chase new ones for ever."""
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

    async def _plan(self, pods: list[Pod]) -> list[Entry]:
        live = self._live
        self._seen.update(pod.metadata.uid for pod in pods)
        entries = await plan_node(live.cluster, live.node or self._node, pods, self._options)
        await live.meet()
        self._entries |= {entry.pod.metadata.uid: entry for entry in entries}
        return entries

    async def _take_in_newcomers(self) -> list[Entry]:
        """A pod bound as the cordon fell must go too. One that keeps coming back cannot."""
        name, known = self._live.name, list(self._entries.values())
        evicted = [entry for entry in known if self._live.is_leaving(entry.pod)]
        owners = {entry.pod.metadata.controller for entry in evicted} - {None}
        names = {entry.key for entry in known}
        fresh = []
        for pod in self._newcomers():
            if pod.metadata.controller in owners or pod.metadata.key in names:
                self._seen.add(pod.metadata.uid)
                reason = "it replaces an evicted pod on the same node, in spite of the cordon"
                self._progress.tell(Step(name, pod.metadata.key, "returned", reason, warning=True))
            else:
                fresh.append(pod)
        entries = await self._plan(fresh)
        for report in reports_of(entries, sum(entry.queued for entry in known)):
            self._progress.put(name, report)
        return entries
