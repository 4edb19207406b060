"""Pause and resume moves, and wait for those that are half done."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import Literal

from restow.admin.objects import ensure_namespace, require_hub
from restow.admin.roles import RBAC_GROUP, READ_PAUSES, ROLE_BINDINGS, ROLES, rule
from restow.descheduling.stuck import move_or_gap_open
from restow.hub.bindings import Bindings
from restow.kube.api import Api
from restow.kube.cache import watching
from restow.kube.errors import ApiError, ConflictError
from restow.kube.resources import CLUSTERS, CONFIG_MAPS, NAMESPACES
from restow.model.binding import Binding
from restow.model.errors import InputError, RestowError, quoted, shorten
from restow.model.meta import Key, timestamp
from restow.model.pause import PAUSE_KEY, PauseNote, PauseRecord, PauseScope, write_note
from restow.model.view import decode
from restow.runtime.tasks import each

MAX_REASON = 200

# A service that has not heard of the pause yet may still begin a move.
_QUIET_FOR = 2.0
ASKS_AGAIN_IN = 5.0
"""Seconds until a service that was forbidden to read the pauses tries again, at most."""

Pauses = dict[PauseScope, PauseNote]


async def pauses(api: Api) -> Pauses:
    raw = await api.find(CONFIG_MAPS, PAUSE_KEY)
    return decode(raw, PauseRecord).notes if raw else {}


async def pause(api: Api, scopes: Sequence[PauseScope], reason: str = "") -> Pauses:
    """Add pauses, and return all of them. An unknown cluster or namespace is an error."""
    await require_hub(api)

    async def check(scope: PauseScope) -> None:
        resource = CLUSTERS if scope.kind == "cluster" else NAMESPACES
        if scope.kind != "fleet" and await api.find(resource, Key("", scope.name)) is None:
            raise InputError(f"--{scope.kind}: the hub has no {scope.kind} {quoted(scope.name)}")

    await each(scopes, check)
    note, known = write_note(timestamp(time.time()), shorten(reason, MAX_REASON)), await pauses(api)
    if not known:
        if await api.find(NAMESPACES, Key("", PAUSE_KEY.namespace)) is None:
            await ensure_namespace(api, PAUSE_KEY.namespace)
        with suppress(ConflictError):
            await api.create(CONFIG_MAPS, {"metadata": PAUSE_KEY._asdict()})
    entries = {scope.entry: note for scope in scopes if reason or scope not in known}
    return decode(await api.patch(CONFIG_MAPS, PAUSE_KEY, {"data": entries}), PauseRecord).notes


async def publish(api: Api) -> Literal["already", "now", "refused"]:
    """Let the services read the pauses, since one may run under a role of Karmada's.

    A binding that is there stays as it is, so its subjects can be changed.
    """
    head = {"metadata": PAUSE_KEY._asdict()}
    check = rule(RBAC_GROUP, "rolebindings", "get") | {"resourceNames": [PAUSE_KEY.name]}
    readers = {
        "roleRef": {"kind": "Role", "name": PAUSE_KEY.name},
        "subjects": [
            {"kind": "Group", "name": f"system:serviceaccounts:{PAUSE_KEY.namespace}"},
            {"kind": "User", "name": "system:karmada:karmada-scheduler"},
            {"kind": "User", "name": "system:karmada:karmada-descheduler"},
        ],
    }
    try:
        if await api.find(ROLE_BINDINGS, PAUSE_KEY):
            return "already"
        await api.apply(ROLES, head | {"rules": [READ_PAUSES, check]})
        await api.apply(ROLE_BINDINGS, head | readers)
    except ApiError as error:
        if error.code != HTTPStatus.FORBIDDEN:
            raise
        return "refused"
    return "now"


async def resume(api: Api, scopes: Sequence[PauseScope] | None) -> tuple[Pauses, Pauses]:
    """End these pauses, or all for None. Return those that ended, and those that are left."""
    await require_hub(api)
    known = await pauses(api)
    ended = {scope: note for scope, note in known.items() if scopes is None or scope in scopes}
    if not ended:
        return {}, known
    patch = {"data": {scope.entry: None for scope in ended}}
    return ended, decode(await api.patch(CONFIG_MAPS, PAUSE_KEY, patch), PauseRecord).notes


async def settle(
    api: Api, scopes: Sequence[PauseScope], timeout: float, waiting: Callable[[list[Key]], object]
) -> None:
    """Wait until no move in these scopes is half done. `waiting` is called with those that are."""
    bindings, moving = Bindings(api), set[Key]()
    caches = bindings.namespaced, bindings.cluster_scoped

    def note(old: Binding | None, new: Binding | None) -> None:
        if new and move_or_gap_open(new) and not scopes_of(new).isdisjoint(scopes):
            moving.add(new.key)
        elif old:
            moving.discard(old.key)

    bindings.subscribe(note)
    try:
        async with asyncio.timeout(timeout + _QUIET_FOR), watching(*caches):
            told, quiet_since = set[Key](), time.monotonic()
            while time.monotonic() - quiet_since < _QUIET_FOR:
                if moving and moving != told:
                    waiting(sorted(told := set(moving)))
                await asyncio.sleep(0.2)
                if moving or not all(cache.watch.live for cache in caches):
                    quiet_since = time.monotonic()
    except TimeoutError:
        cause = f"still moving: {names(sorted(moving))}" if moving else "cannot follow the bindings"
        raise RestowError(
            f"paused, but not settled; {cause}. Check that the scheduler runs, "
            "see `restow explain`, or give a longer --timeout."
        ) from None


def names(keys: Sequence[Key]) -> str:
    more = f" and {len(keys) - 5} more" if len(keys) > 5 else ""
    return ", ".join(map(str, keys[:5])) + more


def scopes_of(binding: Binding) -> set[PauseScope]:
    state = binding.state
    clusters = (*binding.shares, *state.gaps, *(state.move.target if state.move else ()))
    namespace = PauseScope("namespace", binding.metadata.namespace)
    return {PauseScope(), namespace, *(PauseScope("cluster", name) for name in clusters)}
