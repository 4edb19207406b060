"""restow sandbox up, down, disconnect and reconnect, and restow demo"""

import shlex
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, validators

from restow.cli.output import Output, print_json, print_table, say
from restow.model.errors import RestowError

sandbox = App(name="sandbox", help="Run a local hub and members to play with.")

Folder = Annotated[
    Path | None,
    Parameter(
        name="--dir",
        metavar="FOLDER",
        help="Where kubeconfigs and logs go. By default ~/.cache/restow/sandbox.",
    ),
]


@sandbox.command
def up(
    *,
    members: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=20))] = 2,
    nodes: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=5000))] = 3,
    cpu: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 4,
    services: bool = False,
    foreground: bool = False,
    folder: Folder = None,
    output: Output = "table",
) -> None:
    """Start a hub and its members on loopback, with fresh credentials.

    Parameters
    ----------
    members
        How many member clusters. They are named m1, m2 and so on.
    nodes
        How many nodes in each member.
    cpu
        How many CPUs in each node.
    services
        Also install Restow, join the members and run its services. Replicas then move after 5s.
    foreground
        Stay in this terminal, and stop on Ctrl-C.
    """
    import uvloop

    from restow.runtime.tasks import until_signalled
    from restow.sandbox import playground

    root = _root(folder)
    names = [f"m{n}" for n in range(1, members + 1)]
    shape = playground.PlaygroundSpec(names, nodes, cpu, services)
    if foreground:
        keeping = playground.keep(root, shape, lambda: _describe(root, shape.members, output))
        uvloop.run(until_signalled(keeping))
        return
    given = {"members": members, "nodes": nodes, "cpu": cpu, "services": services, "dir": root}
    arguments = ["sandbox", "up", "--foreground", *(f"--{k}={v}" for k, v in given.items())]
    if not uvloop.run(until_signalled(playground.detach(root, arguments))):
        raise KeyboardInterrupt
    _describe(root, shape.members, output)
    if output == "table":
        say(f"Stop:  restow sandbox down{f' --dir {shlex.quote(str(root))}' if folder else ''}")


@sandbox.command
async def down(*, folder: Folder = None) -> None:
    """Stop the sandbox, and delete its clusters and credentials."""
    from restow.sandbox import playground

    root = _root(folder)
    found = await playground.take_down(root)
    say("The sandbox is down." if found else f"There is no sandbox in {root}.")


@sandbox.command
def disconnect(member: str, /, *, folder: Folder = None) -> None:
    """Cut a member off, as a network partition does. Its controllers and pods go on running.

    Parameters
    ----------
    member
        The member's name, such as m2.
    """
    from restow.sandbox import playground

    root = _root(folder)
    playground.set_reachable(root, member, False)
    say(f"{member} is cut off. Only {root / f'{member}-local.kubeconfig'} still reaches it.")


@sandbox.command
def reconnect(member: str, /, *, folder: Folder = None) -> None:
    """Bring back a member that was cut off.

    Parameters
    ----------
    member
        The member's name, such as m2.
    """
    from restow.sandbox import playground

    playground.set_reachable(_root(folder), member, True)
    say(f"{member} can be reached again.")


def _root(folder: Path | None) -> Path:
    from restow.sandbox.programs import cache_folder

    return (folder or cache_folder() / "sandbox").absolute()


def _describe(root: Path, members: Sequence[str], output: Output) -> None:
    from restow.sandbox.programs import programs_folder

    files = {name: str(root / f"{name}.kubeconfig") for name in ("hub", *members)}
    kubectl = str(programs_folder() / "kubectl")
    if output == "json":
        print_json({"kubeconfigs": files, "kubectl": kubectl, "logs": str(root)})
        return
    print_table(["cluster", "kubeconfig"], files.items())
    say()
    say(f"Try:   {shlex.join([kubectl, '--kubeconfig', [*files.values()][-1], 'get', 'nodes'])}")
    say(f"Logs:  {root}")


def demo() -> None:
    """Watch stuck replicas move, on local clusters.

    Starts a hub and two members from Kubernetes' own programs, runs Restow's services on them,
    and breaks a node. Every number is read from the clusters. Exits 1 if the story ends badly.
    """
    import uvloop

    from restow.cli.demo_output import play
    from restow.runtime.tasks import until_signalled

    folder = Path(tempfile.mkdtemp(prefix="restow-demo-"))
    try:
        finished = uvloop.run(until_signalled(play(folder)))
    except RestowError as error:
        shutil.rmtree(folder / "etcd", ignore_errors=True)
        raise RestowError(f"{error}\nThe logs are in {folder}.") from None
    shutil.rmtree(folder)
    if not finished:
        raise KeyboardInterrupt
