"""The one-off commands (show, why, a dry run and remove), and the seat counts that they report."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

from prometheus_client.parser import text_string_to_metric_families

from restow.fairness.matching import ApiRequest, FlowSchema, classify
from restow.fairness.objects import ApfObject
from restow.fairness.settings import FairnessSettings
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

USUAL_SEATS = 600
"""--max-requests-inflight plus --max-mutating-requests-inflight, at their defaults."""

_PREFIX = "apiserver_flowcontrol_"


class Usage(View, omit_defaults=False):
    """One tenant's row in `restow fairness show`. Shares and seats are those of its level."""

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
    levels = await list_objects(api, LEVELS, ApfObject)
    schemas = await list_objects(api, SCHEMAS, ApfObject)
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
    levels = {each.metadata.name: each for each in await list_objects(api, LEVELS, ApfObject)}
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


async def preview(api: Api, settings: FairnessSettings, selector: str) -> Preview:
    sources = Sources(api, selector)
    await sources.check_selector()
    for cache in sources.caches:
        await cache.watch.list()
    tenants = sources.tenants()
    wanted = sources.wanted(tenants, settings)
    notes = [f"{each.name}: {note}" for each in tenants if each.selected for note in each.notes]
    levels = await list_objects(api, LEVELS, ApfObject)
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
        stored = await list_objects(api, resource, ApfObject)
        ours = [one.metadata for one in stored if one.is_marked]
        removed += sum(await tasks.each(ours, partial(delete, resource)))
    await api.delete(LEASES, lease)
    return removed


def _tenant(stored: ApfObject) -> str:
    return stored.metadata.annotations.get(TENANT, "") if stored.is_marked else ""


@dataclass(frozen=True, slots=True)
class SeatUsage:
    """The API server's metrics: seats by priority level, and requests by flow schema."""

    nominal_seats: Counter[str] = field(default_factory=Counter)
    current_seats: Counter[str] = field(default_factory=Counter)
    executing: Counter[str] = field(default_factory=Counter)
    queued: Counter[str] = field(default_factory=Counter)
    rejected: Counter[str] = field(default_factory=Counter)


async def read_seat_usage(api: Api) -> SeatUsage:
    load = SeatUsage()
    wanted = {
        f"{_PREFIX}nominal_limit_seats": (load.nominal_seats, "priority_level"),
        f"{_PREFIX}current_limit_seats": (load.current_seats, "priority_level"),
        f"{_PREFIX}current_executing_requests": (load.executing, "flow_schema"),
        f"{_PREFIX}current_inqueue_requests": (load.queued, "flow_schema"),
        f"{_PREFIX}rejected_requests_total": (load.rejected, "flow_schema"),
    }
    text = (await api.request("GET", "/metrics", accept="text/plain")).decode()
    # The page has megabytes of histograms, which the parser would take seconds over.
    lines = (line for line in text.split("\n") if line.partition("{")[0] in wanted)
    for family in text_string_to_metric_families("\n".join(lines)):
        for sample in family.samples:
            counts, label = wanted[sample.name]
            counts[sample.labels[label]] += int(sample.value)
    return load


def shares_of(level_spec: Tree) -> int:
    settings = level_spec.get("limited") or level_spec.get("exempt") or {}
    return int(settings.get("nominalConcurrencyShares", 0))


def seats_of(shares: Mapping[str, int], total_seats: int) -> dict[str, int]:
    """Each level's part of the server's seats, rounded up as the server does."""
    total = sum(shares.values()) or 1
    return {name: -(-total_seats * count // total) for name, count in shares.items()}


def total_seats(shares: Mapping[str, int], seats: Mapping[str, int]) -> int:
    """The server does not publish its limit. This is the highest that gives these seats."""
    total = sum(shares.values())
    bounds = (
        seats[name] * total // count for name, count in shares.items() if count and name in seats
    )
    return min(bounds, default=USUAL_SEATS)
