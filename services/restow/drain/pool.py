"""Drain a set of nodes: plan, cordon them all, then empty a few at a time."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress

from restow.drain.cluster import LiveCluster, following, pods_on
from restow.drain.emptying import empty_node
from restow.drain.eviction import evict, explain
from restow.drain.options import Options
from restow.drain.plan import PodPlan, plan_node, refusal_of, reports_of
from restow.drain.progress import DrainEvent, DrainReport, Progress
from restow.drain.room import check_room
from restow.drain.views import Node, Pod
from restow.kube.api import Api
from restow.kube.errors import NotFoundError, blaming_selector
from restow.kube.events import InvolvedObject, Recorder
from restow.kube.listing import Scope, list_objects
from restow.kube.resources import NODES, PODS
from restow.model.errors import InputError, quoted
from restow.model.meta import Key
from restow.model.view import decode
from restow.runtime.tasks import each, running

_TIME_TO_FLUSH = 5.0
_OF_NODE = {"draining": "DrainStarted", "drained": "Drained", "failed": "DrainFailed"}
_WARNINGS = {"blocked": "EvictionBlocked", "refused": "EvictionRefused", "returned": "PodReturned"}


async def drain(
    api: Api,
    names: Sequence[str] = (),
    options: Options | None = None,
    progress: Progress | None = None,
) -> DrainReport:
    """Drain the named nodes, or those that `options.selector` matches.

    A node that cannot be emptied is in the report, with what is left and why. Bad input raises
    InputError, and an API server that cannot be read raises KubeError. It is safe to cancel the
    call at any moment: the nodes stay cordoned, and another call carries on.
    """
    options, progress = options or Options(), progress or Progress()
    nodes = await _find_nodes(api, names, options.selector)
    cluster = LiveCluster(api, options)
    async with following(cluster.attachments, cluster.budgets):
        plans = await _plan_nodes(cluster, nodes, progress)
        may_start = await check_room(api, plans, options, progress)
        if options.dry_run != "none":
            await _dry_run(cluster, nodes, plans, progress)
        elif may_start:
            async with recording(api, nodes, progress):
                await each(nodes, lambda node: _cordon(cluster, node, progress))
                at_once = options.parallel_nodes
                await each(nodes, lambda node: empty_node(cluster, node, progress), at_once)
    return progress.report(options.dry_run)


async def _find_nodes(api: Api, names: Sequence[str], selector: str) -> list[Node]:
    if bool(names) == bool(selector):
        raise InputError("name the nodes to drain, or select them with -l, but not both")
    if selector:
        with blaming_selector("-l"):
            nodes = await list_objects(api, NODES, Node, Scope(labels=selector))
        if not nodes:
            raise InputError(f"-l: no node matches {quoted(selector)}")
        return nodes

    async def find(name: str) -> Node:
        if raw := await api.find(NODES, Key("", name)):
            return decode(raw, Node)
        raise InputError(f"there is no node {quoted(name)} at {api.address}")

    bare = (name.removeprefix("node/").removeprefix("nodes/") for name in names)
    return await each(dict.fromkeys(bare), find)


async def _plan_nodes(
    cluster: LiveCluster, nodes: list[Node], progress: Progress
) -> dict[str, list[PodPlan]]:
    """Plan every node now, so that what will go wrong hours later is said at once."""

    async def plan(node: Node) -> tuple[str, list[PodPlan]]:
        scope = pods_on(node.metadata.name, cluster.options.pod_selector, recent=True)
        with blaming_selector("--pod-selector"):
            pods = await list_objects(cluster.api, PODS, Pod, scope)
        return node.metadata.name, await plan_node(cluster, node, pods)

    plans = dict(await each(nodes, plan))
    for name, entries in plans.items():
        progress.expect(name, reports_of(entries))
        for entry in entries:
            if entry.check.action == "refuse":
                progress.tell(name, entry.key, "refused", entry.check.reason, warning=True)
            elif entry.hopeless:
                progress.tell(name, entry.key, "blocked", entry.hopeless, warning=True)
    return plans


async def _cordon(cluster: LiveCluster, node: Node, progress: Progress) -> None:
    api, options = cluster.api, cluster.options
    query = {"dryRun": "All" if options.dry_run != "none" else ""}
    with suppress(NotFoundError):  # an autoscaler has removed it meanwhile
        await api.patch(NODES, node.metadata.key, {"spec": {"unschedulable": True}}, query=query)
        if options.dry_run == "none":
            progress.node(node.metadata.name, "cordoned")


async def _dry_run(
    cluster: LiveCluster, nodes: list[Node], plans: dict[str, list[PodPlan]], progress: Progress
) -> None:
    async def ask(entry: PodPlan) -> None:
        if refusal := await evict(cluster.api, entry.pod, cluster.options):
            name, reason = entry.pod.spec.node_name, await explain(cluster, entry, refusal)
            progress.pod(name, entry.key, "refused" if refusal.final else "blocked", reason)
            progress.node(name, "failed", "the API server would refuse an eviction now")

    for node in nodes:
        entries = plans[node.metadata.name]
        if refusal := refusal_of(entries):
            progress.node(node.metadata.name, "failed", refusal)
        elif cluster.options.dry_run == "server":
            await _cordon(cluster, node, progress)
            await each((e for e in entries if e.goes and not e.pod.terminating), ask)


@asynccontextmanager
async def recording(api: Api, nodes: Iterable[Node], progress: Progress) -> AsyncIterator[None]:
    """Record events on the nodes. A pod gets one only when in trouble, to keep their number low."""
    recorder = Recorder(api, "restow-drain")
    uids = {node.metadata.name: node.metadata.uid for node in nodes}

    def record(step: DrainEvent) -> None:
        reason = None if step.pod else _OF_NODE.get(step.state)
        if not reason and step.warning:
            reason = _WARNINGS.get(step.state, "WaitEnded")
        if reason:
            subject = InvolvedObject("v1", "Node", "", step.node, uids[step.node])
            message = f"{step.pod or step.node} {step.state}" + (step.reason and f": {step.reason}")
            recorder.record(subject, reason, message, warning=step.warning)

    progress.listeners.append(record)
    try:
        async with running(recorder.run()):
            yield
            with suppress(TimeoutError):
                async with asyncio.timeout(_TIME_TO_FLUSH):
                    await recorder.flush()
    finally:
        progress.listeners.remove(record)
