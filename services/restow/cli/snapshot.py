"""restow snapshot"""

import sys
from contextlib import nullcontext

from restow.cli.flags import DEFAULT_KUBE, File, KubeFlags
from restow.cli.output import warn


async def snapshot(file: File = None, /, *, member: KubeFlags = DEFAULT_KUBE) -> None:
    """Save what an estimate needs from a cluster. It holds no Secrets and no environment values.

    Parameters
    ----------
    file
        Where to save it. By default it is printed.
    """
    from restow.member.capture import replacing, write_snapshot

    async with member.connect() as api:
        with replacing(file) if file and str(file) != "-" else nullcontext(sys.stdout.buffer) as to:
            counts = await write_snapshot(api, to)
            to.flush()
    nodes, pods = counts.pop("Node"), counts.pop("Pod")
    warn(f"saved nodes: {nodes}, pods: {pods}, other objects: {sum(counts.values())}")
