"""Show a drain's progress: a live table on a terminal, or else a line for each event."""

import asyncio
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from restow.cli.output import print_json, print_table, say, table, warn
from restow.drain.options import Options
from restow.drain.progress import DrainEvent, DrainReport, PodReport, Progress
from restow.model.duration import format_duration
from restow.model.errors import printable
from restow.model.meta import timestamp
from restow.runtime.tasks import running

_FRAME = 0.25


@asynccontextmanager
async def narrating(progress: Progress, options: Options, output: str) -> AsyncIterator[None]:
    if options.dry_run != "none":
        progress.listeners.append(_warn_if_unchecked)
        yield
    elif output == "table" and sys.stdout.isatty():
        async with running(_show_live(progress)):
            yield
    else:
        write = say if output == "table" else warn
        progress.listeners.append(lambda step: write(_line(step)))
        yield


def print_outcome(report: DrainReport, output: str, *, interrupted: bool) -> None:
    if output == "json":
        print_json(report)
    elif report.dry_run != "none":
        _print_plan(report)
    else:
        _print_left(report)
    if interrupted:
        warn("Interrupted. Cordoned nodes stay so; run the same command again to carry on.")


def live_table(report: DrainReport, rows: int) -> str:
    """The progress table. Pods that are moving or blocked come first, as many as fit."""
    active = [node for node in report.nodes if node.state == "draining"]
    pods = [(node.name, pod) for node in active for pod in node.pods if pod.left]
    pods.sort(key=lambda each: each[1].state == "waiting")
    states = Counter(node.state for node in report.nodes)
    gone = sum(pod.state == "gone" for node in report.nodes for pod in node.pods)
    left = sum(pod.left for node in report.nodes for pod in node.pods)
    nodes = ", ".join(f"{count} {state}" for state, count in states.items())
    cells = [(node, p.key, _turn(p), p.state, _since(p), p.reason) for node, p in pods[:rows]]
    header = ["node", "pod", "turn", "state", "for", "note"]
    return f"Nodes: {nodes or 'reading'}. Pods: {gone} gone, {left} left.\n{table(header, cells)}"


async def _show_live(progress: Progress) -> None:
    from rich.live import Live  # slow to import, and only a terminal needs it
    from rich.text import Text

    with Live(auto_refresh=False, transient=True) as live:

        def keep(step: DrainEvent) -> None:
            if step.warning or step.pod is None:
                live.console.print(Text(printable(_line(step))), soft_wrap=True)

        progress.listeners.append(keep)
        while True:
            shown = live_table(progress.report(), max(live.console.height - 4, 1))
            live.update(Text(shown, no_wrap=True, overflow="ellipsis"), refresh=True)
            await asyncio.sleep(_FRAME)


def _warn_if_unchecked(step: DrainEvent) -> None:
    """Print only the warning that room was not checked. A dry run's plan shows the others."""
    if step.state == "unchecked":
        warn(step.reason)


def _line(step: DrainEvent) -> str:
    words = [timestamp(time.time()), "warning:" * step.warning, step.node, step.pod, step.state]
    return " ".join(str(word) for word in words if word) + (step.reason and f": {step.reason}")


def _print_plan(report: DrainReport) -> None:
    print_table(
        ["node", "pod", "turn", "priority", "volumes", "note"],
        [
            (node.name, pod.key, _turn(pod), pod.priority, ",".join(pod.volumes) or "-", _note(pod))
            for node in report.nodes
            for pod in node.pods
        ],
    )
    for node in report.nodes:
        if node.state == "failed":
            warn(f"{node.name} would not be drained: {node.reason}")
    say(f"Nothing was changed ({report.dry_run} dry run).")


def _print_left(report: DrainReport) -> None:
    pods = ((node.name, pod) for node in report.nodes for pod in node.pods)
    if left := [(node, pod.key, pod.state, _why_left(pod)) for node, pod in pods if pod.left]:
        say()
        print_table(["node", "pod left", "state", "why"], left)


def _turn(pod: PodReport) -> str:
    return {"ignored": "stays", "refused": "refused"}.get(pod.state) or str(pod.turn or "at once")


def _since(pod: PodReport) -> str:
    return format_duration(time.time() - pod.evicted_at.timestamp()) if pod.evicted_at else ""


def _note(pod: PodReport) -> str:
    return "; ".join(filter(None, [pod.no_room and f"no room: {pod.no_room}", pod.reason]))


def _why_left(pod: PodReport) -> str:
    usual = {"waiting": "not evicted yet", "evicted": "it has not finished stopping"}
    return _note(pod) or usual.get(pod.state, "")
