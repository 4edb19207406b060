"""restow drain"""

import signal
from dataclasses import asdict, dataclass
from typing import Annotated, Literal

from cyclopts import Parameter

from restow.cli.flags import DEFAULT_KUBE, Duration, KubeFlags, Selector
from restow.cli.output import Output
from restow.drain.options import DryRun, Options

_OLD_SPELLINGS: dict[str, DryRun] = {"true": "client", "false": "none"}
_DRY_RUN = Parameter(show_choices=False, show_default=False, metavar="[=client|server]")
_SECONDS = Parameter(metavar="SECONDS")


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class DrainFlags:
    selector: Selector = None
    """Drain the nodes that have these labels."""
    pod_selector: Annotated[str, Parameter(metavar="SELECTOR")] = ""
    """Evict only the pods that have these labels."""
    ignore_daemonsets: bool = False
    """Go on although DaemonSets have pods there. Those pods stay."""
    delete_emptydir_data: bool = False
    """Go on although pods will lose their emptyDir data."""
    force: bool = False
    """Go on although some pods have no controller to replace them."""
    disable_eviction: bool = False
    """Delete pods instead of evicting them, whatever their disruption budgets say."""
    grace_period: Annotated[int, _SECONDS] = Options.grace_period
    """Seconds for each pod to stop. If negative, the pod's own setting."""
    skip_wait_for_delete_timeout: Annotated[int, _SECONDS] = 0
    """Stop waiting for a pod this many seconds after its grace period. 0 is never."""
    timeout: Duration = Options.timeout
    """How long one node may take. 0 is for ever."""
    volume_timeout: Duration = Options.volume_timeout
    """How long to wait for one pod's volumes to detach, after its grace period."""
    wait_reattach: bool = False
    """Before the next pod, also wait for the volumes to attach to their new node."""
    reattach_timeout: Duration = Options.reattach_timeout
    """How long --wait-reattach waits for one pod."""
    parallel_volumes: int = Options.parallel_volumes
    """How many pods with volumes leave a node at a time."""
    parallel_nodes: int = Options.parallel_nodes
    """How many nodes are drained at a time."""
    require_room: bool = False
    """Change nothing if a pod would have nowhere to go."""


_FLAGS = DrainFlags()


async def drain(
    *nodes: str,
    flags: DrainFlags = _FLAGS,
    dry_run: Annotated[DryRun | Literal["true", "false"], _DRY_RUN] = "none",
    chunk_size: Annotated[int, Parameter(show=False)] = 0,
    output: Output = "table",
    kube: KubeFlags = DEFAULT_KUBE,
) -> int:
    """Empty nodes without stampeding their volumes.

    Pods without attached volumes are evicted at once. Pods with them go one at a time, each when
    the volumes of the one before have detached.

    Parameters
    ----------
    nodes
        The nodes to drain, in this order.
    dry_run
        Print the order of eviction and change nothing. Bare, it means client. With server, the
        API server also says which evictions it would refuse now.
    """
    from msgspec.structs import replace

    from restow.cli.drain_output import narrating, print_outcome
    from restow.drain import pool
    from restow.drain.progress import Progress
    from restow.runtime.tasks import until_signalled

    mode = _OLD_SPELLINGS[dry_run] if dry_run in ("true", "false") else dry_run
    given = asdict(flags)
    given["selector"] = flags.selector or ""
    options = Options(**given, dry_run=mode)
    progress = Progress()

    async def run() -> None:
        async with kube.connect() as api, narrating(progress, options, output):
            await pool.drain(api, nodes, options, progress)

    ended = await until_signalled(run())
    report = progress.report(options.dry_run)
    print_outcome(replace(report, ok=report.ok and ended), output, interrupted=not ended)
    return int(not report.ok) if ended else 128 + signal.SIGINT
