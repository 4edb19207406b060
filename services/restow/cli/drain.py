"""restow drain"""

import signal
from typing import Annotated, Literal

from cyclopts import Parameter

from restow.cli.flags import Duration, KubeFlags, Selector
from restow.cli.output import Output
from restow.drain.options import DryRun, Options

_OLD_SPELLINGS: dict[str, DryRun] = {"true": "client", "false": "none"}
_CLUSTER = KubeFlags()
_DRY_RUN = Parameter(show_choices=False, show_default=False, metavar="[=client|server]")
_SECONDS = Parameter(metavar="SECONDS")


async def drain(
    *nodes: str,
    selector: Selector = None,
    pod_selector: Annotated[str, Parameter(metavar="SELECTOR")] = "",
    ignore_daemonsets: bool = False,
    delete_emptydir_data: bool = False,
    force: bool = False,
    disable_eviction: bool = False,
    grace_period: Annotated[int, _SECONDS] = Options.grace_period,
    skip_wait_for_delete_timeout: Annotated[int, _SECONDS] = 0,
    timeout: Duration = Options.timeout,
    volume_timeout: Duration = Options.volume_timeout,
    wait_reattach: bool = False,
    reattach_timeout: Duration = Options.reattach_timeout,
    parallel_volumes: int = Options.parallel_volumes,
    parallel_nodes: int = Options.parallel_nodes,
    require_room: bool = False,
    dry_run: Annotated[
        DryRun | Literal["true", "false"],
        _DRY_RUN,
    ] = "none",
    chunk_size: Annotated[int, Parameter(show=False)] = 0,
    output: Output = "table",
    kube: KubeFlags = _CLUSTER,
) -> int:
    """Empty nodes without stampeding their volumes.

    Pods without attached volumes are evicted at once. Pods with them go one at a time, each when
    the volumes of the one before have detached.

    Parameters
    ----------
    nodes
        The nodes to drain, in this order.
    selector
        Drain the nodes that have these labels.
    pod_selector
        Evict only the pods that have these labels.
    ignore_daemonsets
        Go on although DaemonSets have pods there. Those pods stay.
    delete_emptydir_data
        Go on although pods will lose their emptyDir data.
    force
        Go on although some pods have no controller to replace them.
    disable_eviction
        Delete pods instead of evicting them, whatever their disruption budgets say.
    grace_period
        Seconds for each pod to stop. If negative, the pod's own setting.
    skip_wait_for_delete_timeout
        Stop waiting for a pod this many seconds after its grace period. 0 is never.
    timeout
        How long one node may take. 0 is for ever.
    volume_timeout
        How long to wait for one pod's volumes to detach, after its grace period.
    wait_reattach
        Before the next pod, also wait for the volumes to attach to their new node.
    reattach_timeout
        How long --wait-reattach waits for one pod.
    parallel_volumes
        How many pods with volumes leave a node at a time.
    parallel_nodes
        How many nodes are drained at a time.
    require_room
        Change nothing if a pod would have nowhere to go.
    dry_run
        Print the order of eviction and change nothing. Bare, it means client. With server, the
        API server also says which evictions it would refuse now.
    """
    from msgspec.structs import replace

    from restow.cli.drain_output import narrating, print_outcome
    from restow.drain import pool
    from restow.drain.progress import Progress
    from restow.runtime.tasks import until_signalled

    options = Options(
        selector=selector or "",
        pod_selector=pod_selector,
        ignore_daemonsets=ignore_daemonsets,
        delete_emptydir_data=delete_emptydir_data,
        force=force,
        disable_eviction=disable_eviction,
        grace_period=grace_period,
        skip_wait_for_delete_timeout=skip_wait_for_delete_timeout,
        timeout=timeout,
        volume_timeout=volume_timeout,
        wait_reattach=wait_reattach,
        reattach_timeout=reattach_timeout,
        parallel_volumes=parallel_volumes,
        parallel_nodes=parallel_nodes,
        require_room=require_room,
        dry_run=_OLD_SPELLINGS[dry_run] if dry_run in ("true", "false") else dry_run,
    )
    progress = Progress()

    async def run() -> None:
        async with kube.connect() as api, narrating(progress, options, output):
            await pool.drain(api, nodes, options, progress)

    ended = await until_signalled(run())
    report = progress.report(options.dry_run)
    print_outcome(replace(report, ok=report.ok and ended), output, interrupted=not ended)
    return int(not report.ok) if ended else 128 + signal.SIGINT
