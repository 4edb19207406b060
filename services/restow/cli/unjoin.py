"""restow unjoin"""

from contextlib import nullcontext
from typing import Annotated

from cyclopts import Parameter

from restow.cli.flags import Duration, File, KubeFlags, OptionalName
from restow.cli.output import print_warning, say

_HUB = KubeFlags()


async def unjoin(
    name: str,
    /,
    *,
    cluster_kubeconfig: File = None,
    cluster_context: OptionalName = None,
    timeout: Annotated[Duration, Parameter(alias="--wait")] = 300,
    force: bool = False,
    hub: KubeFlags = _HUB,
) -> None:
    """Remove a member, once its workloads run elsewhere, and the hub's account in it.

    Parameters
    ----------
    name
        The member.
    cluster_kubeconfig
        The member's kubeconfig. Without it, the hub's account removes itself.
    cluster_context
        The context to use in it.
    timeout
        How long to wait for the workloads to leave.
    force
        Do not wait, and leave what runs in the member as it is.
    """
    from restow.admin import membership
    from restow.kube.api import connect

    own = connect(cluster_kubeconfig, cluster_context) if cluster_kubeconfig else nullcontext()
    async with hub.connect() as api, own as member:
        warnings = await membership.unjoin(api, member, name, timeout, force)
    for warning in warnings:
        print_warning(warning)
    say(f"{name} has left.")
