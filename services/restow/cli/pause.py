"""restow pause and resume"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from restow.cli.flags import DEFAULT_KUBE, Duration, KubeFlags
from restow.cli.output import Output, print_json, print_table, print_warning, say, warn
from restow.model.errors import InputError
from restow.model.pause import PAUSE_KEY, PauseScope

if TYPE_CHECKING:
    from restow.admin.pause import Pauses


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ScopeFlags:
    cluster: Annotated[tuple[str, ...], Parameter(metavar="NAME")] = ()
    """Only moves out of this cluster or into it. May be repeated."""
    namespace: Annotated[
        tuple[str, ...], Parameter(name=["--namespace", "-n"], metavar="NAMESPACE")
    ] = ()
    """Only the workloads of this namespace. May be repeated."""

    def scopes(self) -> list[PauseScope]:
        if "" in (*self.cluster, *self.namespace):
            raise InputError("--cluster and --namespace need a name")
        return [
            *(PauseScope("cluster", name) for name in self.cluster),
            *(PauseScope("namespace", name) for name in self.namespace),
        ] or [PauseScope()]


_FLEET = ScopeFlags()


async def pause(
    *,
    where: ScopeFlags = _FLEET,
    reason: Annotated[str, Parameter(metavar="TEXT")] = "",
    settle: bool = False,
    timeout: Duration = 900,
    output: Output = "table",
    hub: KubeFlags = DEFAULT_KUBE,
) -> None:
    """Stop moves in the fleet, a cluster or a namespace, until `restow resume`. Scaling goes on.

    Parameters
    ----------
    reason
        A note for whoever finds the pause.
    settle
        Also wait until no move is half done. Do this before going back to Karmada's scheduler.
    timeout
        How long --settle waits.
    """
    import asyncio

    from restow.admin import pause as pausing

    scopes = where.scopes()
    async with hub.connect() as api:
        print_pauses(await pausing.pause(api, scopes, reason), output)
        match await pausing.publish(api):
            case "now":
                warn(f"The services may now read the pauses: see RoleBinding {PAUSE_KEY}.")
                await asyncio.sleep(pausing.ASKS_AGAIN_IN if settle else 0)
            case "refused":
                print_warning(
                    f"a service that may not read the ConfigMap {PAUSE_KEY} goes on moving; "
                    "have an administrator run `restow pause` once, which grants that"
                )
        if settle:
            await pausing.settle(
                api, scopes, timeout, lambda keys: warn(f"Waiting for {pausing.names(keys)}…")
            )
            (say if output == "table" else warn)("No move is half done.")


def print_pauses(pauses: "Pauses", output: Output) -> None:
    if output == "json":
        print_json(
            [
                {**scope._asdict(), "since": note.since, "reason": note.reason}
                for scope, note in pauses.items()
            ]
        )
    elif pauses:
        rows = ((scope, note.since, note.reason) for scope, note in pauses.items())
        print_table(("paused", "since", "reason"), rows)
    else:
        say("Nothing is paused.")


async def resume(
    *,
    where: ScopeFlags = _FLEET,
    all: bool = False,
    output: Output = "table",
    hub: KubeFlags = DEFAULT_KUBE,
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
