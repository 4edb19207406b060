"""restow fairness"""

from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from restow.cli.flags import DEFAULT_KUBE, KubeFlags, Name, Namespace, OptionalName, Selector
from restow.cli.output import Output, print_json, print_table, say, table
from restow.cli.service_flags import LeaderFlags, ServiceFlags
from restow.fairness.settings import FairnessSettings

if TYPE_CHECKING:
    from restow.fairness.commands import Preview, Usage

_SERVICE, _LEADER = ServiceFlags(), LeaderFlags()

fairness = App(name="fairness")


@fairness.default
def _run(
    *,
    selector: Selector = None,
    budget: int = FairnessSettings.budget,
    lendable_percent: int = FairnessSettings.lendable_percent,
    borrowing_limit_percent: int = FairnessSettings.borrowing_limit_percent,
    dry_run: bool = False,
    output: Output = "table",
    service: ServiceFlags = _SERVICE,
    leader: LeaderFlags = _LEADER,
) -> None:
    """Give each tenant a fair share of an API server.

    Parameters
    ----------
    selector
        Manage only the tenants whose Tenant object, or one of whose namespaces, has these labels.
    budget
        The shares that all tenants divide. The built-in levels have 245.
    lendable_percent
        How much of its seats an idle tenant lends to others.
    borrowing_limit_percent
        How much a busy tenant may borrow, on top of its own seats.
    dry_run
        Print the objects, and each level's seats before and after. Change nothing.
    """
    import asyncio

    from restow.cli.service import connect, run_service
    from restow.fairness import commands, controller

    settings = FairnessSettings(
        budget=budget,
        lendable_percent=lendable_percent,
        borrowing_limit_percent=borrowing_limit_percent,
    )

    async def preview() -> commands.Preview:
        async with connect(service) as api:
            return await commands.preview(api, settings, selector or "")

    if dry_run:
        (print_json if output == "json" else _print_preview)(asyncio.run(preview()))
        return
    election = leader.election(controller.LEASE)
    run_service(
        "fairness",
        service,
        lambda api, readiness: controller.run(api, readiness, settings, selector or "", election),
        health_port=10359,
    )


@fairness.command
async def show(*, output: Output = "table", kube: KubeFlags = DEFAULT_KUBE) -> None:
    """List the tenants with their seats, and their queued and rejected requests."""
    from restow.fairness.commands import usage

    async with kube.connect() as api:
        rows = await usage(api)
    (print_json if output == "json" else _print_usage)(rows)


@fairness.command
async def why(
    *,
    user: Name,
    group: Annotated[tuple[str, ...], Parameter(metavar="NAME")] = (),
    namespace: Namespace = None,
    resource: Name = "pods",
    verb: OptionalName = None,
    path: Annotated[str, Parameter(metavar="PATH")] = "",
    output: Output = "table",
    kube: KubeFlags = DEFAULT_KUBE,
) -> None:
    """Say which flow schema and priority level a request gets.

    Parameters
    ----------
    user
        Who asks. A service account is system:serviceaccount:NAMESPACE:NAME.
    group
        A group of the user's. Repeat it for more.
    namespace
        Where. Without it, the request is cluster-wide.
    resource
        What is asked for, such as deployments.apps or nodes/status.
    verb
        By default list, or get for a --path.
    path
        A URL that is no resource, such as /version, in place of --resource.
    """
    from restow.fairness import commands
    from restow.fairness.matching import ApiRequest

    name, slash, subresource = resource.partition("/")
    plural, _, api_group = name.partition(".")
    verb = verb or ("get" if path else "list")
    request = ApiRequest(
        user, group, namespace or "", verb, plural + slash + subresource, api_group, path
    )
    async with kube.connect() as api:
        found = await commands.why(api, request)
    if output == "json":
        print_json(found)
        return
    say(f"Schema:  {found.schema} (precedence {found.precedence}, by {found.subject})")
    say(f"Level:   {found.level}" + " (never queued or limited)" * found.exempt)
    say(f"Tenant:  {found.tenant or 'none'}")


@fairness.command
async def remove(
    *,
    leader_elect_resource_name: OptionalName = None,
    leader_elect_resource_namespace: Name = _LEADER.leader_elect_resource_namespace,
    kube: KubeFlags = DEFAULT_KUBE,
) -> None:
    """Delete every level and schema that the controller made, and its Lease. Stop it first.

    Parameters
    ----------
    leader_elect_resource_name
        The Lease's name, if the controller was given one.
    leader_elect_resource_namespace
        The Lease's namespace.
    """
    from restow.fairness import commands, controller
    from restow.model.meta import Key

    lease = Key(leader_elect_resource_namespace, leader_elect_resource_name or controller.LEASE)
    async with kube.connect() as api:
        removed = await commands.remove(api, lease)
    say(f"Priority levels and flow schemas removed: {removed}")


def _print_usage(rows: "list[Usage]") -> None:
    if rows:
        header = ["tenant", "shares", "seats", "seats now", "executing", "queued", "rejected"]
        print_table([*header, "level"], map(_usage_row, rows))
    else:
        say("No tenant has a share yet. `restow fairness --dry-run` shows what they would get.")


def _usage_row(row: "Usage") -> list[object]:
    level = row.level + f" (shared by {row.tenants_in_level})" * (row.tenants_in_level > 1)
    counts = row.shares, row.seats, row.current_seats, row.executing, row.queued, row.rejected
    return [row.tenant, *counts, level]


def _print_preview(preview: "Preview") -> None:
    """The table is in comments, so that the whole output is still a manifest."""
    import yaml
    from msgspec.structs import astuple

    print(yaml.safe_dump_all(preview.objects, sort_keys=False), end="")
    rows = map(astuple, preview.levels)
    header = ["level", "shares before", "shares after", "seats before", "seats after"]
    seats = table(header, [["-" if cell is None else cell for cell in row] for row in rows])
    total = f"The server has {preview.total_seats} seats."
    for line in [total, *seats.split("\n"), *preview.notes]:
        say(f"# {line}")
