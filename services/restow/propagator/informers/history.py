"""The hub's record of which resources it has had, which tells a deletion from an absence.

A resource can be missing from the hub because it was deleted, or because the hub was restored from
a backup that is older than the resource. So before a copy is made, the propagator counts up a
checkpoint in a ConfigMap on the hub, and notes it on the copy. A backup that has the checkpoint
has seen the resource too, so the resource was deleted exactly if the hub still has the checkpoint.
One checkpoint serves all the resources that were seen before it.

Each leader counts on a timeline of its own, and starts another when it finds its count set back.
A checkpoint that a restore has taken away therefore never comes back.
"""

import asyncio
import secrets
from typing import NamedTuple

import msgspec

from restow.kube.api import Api
from restow.kube.cache import Cache
from restow.kube.listing import Scope, field_equals
from restow.kube.resources import CONFIG_MAPS
from restow.kube.wire import JsonWire
from restow.model.cluster import SYSTEM_NAMESPACE
from restow.model.meta import Key, Meta, Object
from restow.model.view import Json, decode, read_json
from restow.runtime.queue import StaleError

HISTORY = Key(SYSTEM_NAMESPACE, "restow-history")

_VERSION = "1"
_MAX_TIMELINES = 1000
"""A copy whose timeline is dropped gets a new checkpoint, like one whose hub was restored."""


class Checkpoint(NamedTuple):
    timeline: str
    number: int


class _ConfigMap(Object):
    data: dict[str, str] = {}


class Timelines(NamedTuple):
    metadata: Meta
    numbers: dict[str, int]
    """The last checkpoint of each timeline, the oldest timeline first."""

    def has(self, checkpoint: Checkpoint | None) -> bool:
        return checkpoint is not None and (
            checkpoint.number <= self.numbers.get(checkpoint.timeline, 0)
        )


_EMPTY = Timelines(Meta(), {})


class History:
    def __init__(self, api: Api) -> None:
        only_it = Scope(HISTORY.namespace, fields=field_equals("metadata.name", HISTORY.name))
        self.cache = Cache(api, CONFIG_MAPS, JsonWire(_read), only_it)
        self._api = api
        self._last: Checkpoint | None = None
        self._newer: set[str] = set()
        """The uids of the resources that were first seen after the last checkpoint."""
        self._writing = asyncio.Lock()

    def see(self, old: Meta | None, new: Meta | None) -> None:
        """Call this for each change of a resource on the hub."""
        if not (old and new and old.uid == new.uid):
            self._newer.discard(old.uid if old else "")
            self._newer.update([new.uid] if new else [])

    def has(self, checkpoint: Checkpoint | None) -> bool:
        return (self.cache.get(HISTORY) or _EMPTY).has(checkpoint)

    async def confirm(self, checkpoint: Checkpoint | None) -> None:
        """Check with the API server, since our watch may not have noticed a restore yet."""
        raw = await self._api.find(CONFIG_MAPS, HISTORY)
        if not (raw and _read(raw).has(checkpoint)):
            raise StaleError("the hub's history has changed")

    async def checkpoint(self, uid: str) -> Checkpoint:
        """Return a checkpoint that was written after the resource was created."""
        if last := self._covering(uid):
            return last
        async with self._writing:
            return self._covering(uid) or await self._write()

    def _covering(self, uid: str) -> Checkpoint | None:
        return self._last if uid not in self._newer and self.has(self._last) else None

    async def _write(self) -> Checkpoint:
        stored, last, covered = self.cache.get(HISTORY) or _EMPTY, self._last, set(self._newer)
        if last and stored.numbers.get(last.timeline) == last.number:
            checkpoint = Checkpoint(last.timeline, last.number + 1)
        else:
            checkpoint = Checkpoint(secrets.token_hex(6), 1)
        numbers = stored.numbers | {checkpoint.timeline: checkpoint.number}
        kept = dict(list(numbers.items())[-_MAX_TIMELINES:])
        version = stored.metadata.resource_version
        tree = {
            "metadata": HISTORY._asdict() | {"resourceVersion": version},
            "data": {"version": _VERSION, "timelines": msgspec.json.encode(kept).decode()},
        }
        write = self._api.replace if version else self._api.create
        self.cache.observe(await write(CONFIG_MAPS, tree))
        self._last = checkpoint
        self._newer -= covered
        return checkpoint


def has_lost_checkpoints(old: Timelines | None, new: Timelines | None) -> bool:
    checkpoints = (Checkpoint(*each) for each in (old or _EMPTY).numbers.items())
    return not all(map((new or _EMPTY).has, checkpoints))


def _read(raw: Json) -> Timelines:
    """A damaged history reads as empty, so that no copy is deleted because of it."""
    stored = decode(raw, _ConfigMap)
    numbers = read_json(stored.data.get("timelines", "{}"), dict[str, int])
    return Timelines(stored.metadata, numbers or {})
