"""restow resume"""

from restow.cli.flags import KubeFlags
from restow.cli.output import Output, say, warn
from restow.cli.pause import ScopeFlags, print_pauses
from restow.model.errors import InputError

_FLEET, _HUB = ScopeFlags(), KubeFlags()


async def resume(
    *,
    where: ScopeFlags = _FLEET,
    all: bool = False,
    output: Output = "table",
    hub: KubeFlags = _HUB,
) -> None:
    """End the fleet's pause, or that of a cluster or a namespace. It lists the pauses that stay.

    Parameters
    ----------
    all
        End every pause.
    """
    from restow.admin import pause as pausing

    if all and where != _FLEET:
        raise InputError("give --all, or --cluster and --namespace, not both")
    scopes = None if all else where.scopes()
    async with hub.connect() as api:
        ended, left = await pausing.resume(api, scopes)
    tell = say if output == "table" else warn
    for scope in scopes or ended:
        tell(f"Resumed {scope}." if scope in ended else f"There was no pause of {scope}.")
    print_pauses(left, output)
