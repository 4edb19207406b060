"""What the one-off commands do: show, why, a dry run, and remove."""

from collections import Counter
from functools import partial

from restow.fairness.matching import ApiRequest, FlowSchema, classify
from restow.fairness.objects import FlowControlObject
from restow.fairness.seats import SeatUsage, read_seat_usage, seats_of, shares_of, total_seats
from restow.fairness.settings import Settings
from restow.fairness.sources import Sources
from restow.fairness.tenants import TENANT
from restow.kube.api import Api
from restow.kube.errors import ApiError
from restow.kube.flowcontrol import LEVELS, SCHEMAS
from restow.kube.lease import holder_of
from restow.kube.listing import list_objects
from restow.kube.resources import LEASES, Resource
from restow.model.errors import RestowError
from restow.model.meta import Key, Meta
from restow.model.view import Tree, View
from restow.runtime import tasks


class Usage(View, omit_defaults=False):
    """Shares and seats are those of the level, and requests are the tenant's own."""

    tenant: str
    level: str
    tenants_in_level: int
    shares: int
    seats: int
    current_seats: int
    executing: int
    queued: int
    rejected: int


class Classification(View, omit_defaults=False):
    schema: str
    precedence: int
    subject: str
    level: str
    exempt: bool
    tenant: str | None


class LevelChange(View, omit_defaults=False):
    level: str
    shares_before: int | None
    shares_after: int | None
    seats_before: int | None
    seats_after: int | None


class Preview(View, omit_defaults=False):
    objects: list[Tree]
    total_seats: int
    levels: list[LevelChange]
    notes: list[str]


async def usage(api: Api) -> list[Usage]:
    levels, schemas = (
        await list_objects(api, LEVELS, FlowControlObject),
        await list_objects(api, SCHEMAS, FlowControlObject),
    )
    load = await read_seat_usage(api)
    shares = {level.metadata.name: shares_of(level.spec) for level in levels}
    level_of = {_tenant(level): level.metadata.name for level in levels if _tenant(level)}
    schemas_of: dict[str, list[str]] = {}
    for schema in filter(_tenant, schemas):
        level_of[_tenant(schema)] = schema.spec["priorityLevelConfiguration"]["name"]
        schemas_of.setdefault(_tenant(schema), []).append(schema.metadata.name)
    tenants_by_level = Counter(level_of.values())
    return [
        Usage(
            tenant,
            level,
            tenants_by_level[level],
            shares.get(level, 0),
            load.nominal_seats[level],
            load.current_seats[level],
            *(
                sum(counts[schema] for schema in schemas_of.get(tenant, ()))
                for counts in (load.executing, load.queued, load.rejected)
            ),
        )
        for tenant, level in sorted(level_of.items())
    ]


async def why(api: Api, request: ApiRequest) -> Classification:
    levels = {
        each.metadata.name: each for each in await list_objects(api, LEVELS, FlowControlObject)
    }
    found = classify(request, await list_objects(api, SCHEMAS, FlowSchema), levels)
    if found is None:
        raise RestowError(f"no flow schema at {api.address} matches, not even catch-all")
    schema, subject = found
    return Classification(
        schema.metadata.name,
        schema.spec.matching_precedence,
        str(subject),
        schema.level,
        levels[schema.level].spec.get("type") == "Exempt",
        schema.metadata.annotations.get(TENANT),
    )


async def preview(api: Api, settings: Settings, selector: str) -> Preview:
    sources = Sources(api, selector)
    await sources.check_selector()
    for cache in sources.caches:
        await cache.watch.list()
    tenants = sources.tenants()
    wanted = sources.wanted(tenants, settings)
    notes = [f"{each.name}: {note}" for each in tenants if each.selected for note in each.notes]
    levels = await list_objects(api, LEVELS, FlowControlObject)
    before = {level.metadata.name: shares_of(level.spec) for level in levels}
    foreign = {level.metadata.name for level in levels if not level.is_marked}
    after = {
        ref.name: shares_of(tree["spec"]) for ref, tree in wanted.items() if ref.resource is LEVELS
    }
    after |= {name: before[name] for name in foreign}
    try:
        load = await read_seat_usage(api)
    except ApiError as error:
        load = SeatUsage()
        notes.append(f"the server's seats are assumed, since its /metrics cannot be read: {error}")
    total = total_seats(before, load.nominal_seats)
    columns = before, after, seats_of(before, total), seats_of(after, total)
    changes = [LevelChange(name, *(each.get(name) for each in columns)) for name in before | after]
    return Preview(list(wanted.values()), total, changes, notes)


async def remove(api: Api, lease: Key) -> int:
    """Delete all that the controller made, and give the number of levels and schemas."""
    if holder := await holder_of(api, lease):
        raise RestowError(
            f"the controller is running ({holder} holds the Lease {lease}) and "
            "would put everything back; stop it first"
        )

    async def delete(resource: Resource, meta: Meta) -> bool:
        return await api.delete(resource, meta.key, uid=meta.uid)

    removed = 0
    for resource in (SCHEMAS, LEVELS):
        ours = [
            one.metadata
            for one in await list_objects(api, resource, FlowControlObject)
            if one.is_marked
        ]
        removed += sum(await tasks.each(ours, partial(delete, resource)))
    await api.delete(LEASES, lease)
    return removed


def _tenant(stored: FlowControlObject) -> str:
    return stored.metadata.annotations.get(TENANT, "") if stored.is_marked else ""
