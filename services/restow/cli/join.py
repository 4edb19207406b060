"""restow join and unjoin"""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from restow.cli.flags import DEFAULT_KUBE, Address, Duration, File, KubeFlags, Name, OptionalName
from restow.cli.output import print_warning, say
from restow.model.errors import InputError, blaming, quoted


async def join(
    name: str,
    /,
    *,
    cluster_kubeconfig: Annotated[Path, Parameter(metavar="FILE")],
    cluster_context: OptionalName = None,
    cluster_provider: Name = "",
    cluster_region: Name = "",
    cluster_zones: Annotated[str, Parameter(metavar="NAMES")] = "",
    cluster_role: Name = "",
    estimator: Address = None,
    label: Annotated[tuple[str, ...], Parameter(metavar="KEY=VALUE")] = (),
    hub: KubeFlags = DEFAULT_KUBE,
) -> None:
    """Register a member. The hub gets a service account there, and keeps none of your credentials.

    Parameters
    ----------
    name
        What policies call the member.
    cluster_kubeconfig
        The member's kubeconfig. The propagator will use the address in it.
    cluster_context
        The context to use in it.
    cluster_provider
        Who runs the member.
    cluster_region
        The member's region.
    cluster_zones
        The member's zones, with commas between.
    cluster_role
        The member's ClusterRole for the hub's account, such as edit. By default the one that it
        has, or else cluster-admin.
    estimator
        The member's estimator, as the scheduler reaches it.
    label
        A label for policies to select by. May be repeated.
    """
    from restow.admin import membership
    from restow.kube.api import connect
    from restow.runtime.address import parse_address

    for pair in label:
        if "=" not in pair:
            raise InputError(f"--label: {quoted(pair)} is not KEY=VALUE")
    if estimator:
        with blaming("--estimator"):
            parse_address(estimator)
    description = membership.JoinOptions(
        cluster_provider,
        cluster_region,
        tuple(filter(None, cluster_zones.split(","))),
        dict(pair.split("=", 1) for pair in label),
        estimator or "",
        cluster_role,
    )
    async with hub.connect() as api, connect(cluster_kubeconfig, cluster_context) as member:
        await membership.join(api, member, name, description)
    say(f"{name} has joined.")


async def unjoin(
    name: str,
    /,
    *,
    cluster_kubeconfig: File = None,
    cluster_context: OptionalName = None,
    timeout: Annotated[Duration, Parameter(alias="--wait")] = 300,
    force: bool = False,
    hub: KubeFlags = DEFAULT_KUBE,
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
