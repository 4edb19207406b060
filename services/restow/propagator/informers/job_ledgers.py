"""Read and write the ledger in the annotations of a resource that runs to completion.

`kubectl replace`, or a manifest that was exported earlier, drops the annotation or sets it back.
The work that it no longer shows would then run again, so the newer ledger is put back.
"""

import time

from msgspec.structs import replace

from restow.policy.parts import (
    PARTS,
    RUN_AGAIN,
    JobLedger,
    open_members,
    read_ledger,
    revision_of,
    write_ledger,
)
from restow.propagator.informers.resources import Resources
from restow.propagator.objects import Groups, Item, Ref
from restow.runtime.queue import StaleError


class Ledgers:
    def __init__(self, identity: str, resources: Resources) -> None:
        self._identity, self._resources = identity, resources
        self.overwritten: dict[str, str] = {}
        """The overwritten ledgers that have yet to be put back, by the uid of their resource."""
        self.open_parts: Groups[str, Ref] = Groups()
        """The resources with an open part in each member, which may have no share or copy yet."""

    def see(self, ref: Ref, old: Item | None, new: Item | None) -> None:
        """Call this for each change of a resource on the hub."""
        for item, is_in in ((old, False), (new, True)):
            for member in members_with_open_parts(item):
                self.open_parts.put(member, ref, is_in)
        if old is None:
            return
        uid = old.metadata.uid
        newest = self.overwritten.pop(uid, None) or _text(old)
        is_changed = newest and new and new.metadata.uid == uid and _text(new) != newest
        if is_changed and revision_of(_text(new)) < revision_of(newest):
            self.overwritten[uid] = newest

    def read(self, ref: Ref, source: Item) -> JobLedger | None:
        meta = source.metadata
        if meta.uid in self.overwritten:
            raise StaleError("its ledger has been overwritten, and is about to be put back")
        text = _text(source)
        return read_ledger(text, self._identity, str(ref), meta.uid) if text else None

    async def store(
        self, ref: Ref, source: Item, ledger: JobLedger, *, answers_request: bool = False
    ) -> None:
        if ledger.finished and not ledger.finished_at:
            ledger = replace(ledger, finished_at=round(time.time(), 3))
        revision = revision_of(_text(source)) + 1
        uid = source.metadata.uid
        ledger = replace(ledger, hub=self._identity, of=str(ref), uid=uid, revision=revision)
        removed = {RUN_AGAIN: None} if answers_request else {}
        annotations = {PARTS: write_ledger(ledger)} | removed
        await self._resources.patch_metadata(ref, source, {"annotations": annotations})

    async def put_back(self, ref: Ref, source: Item) -> Item:
        """Restore an overwritten ledger, and return the resource as it then is."""
        if text := self.overwritten.get(source.metadata.uid):
            return await self._resources.patch_metadata(ref, source, {"annotations": {PARTS: text}})
        return source


def members_with_open_parts(source: Item | None) -> set[str]:
    return open_members(text) if (text := _text(source)) else set()


def _text(source: Item | None) -> str:
    return source.metadata.annotations.get(PARTS, "") if source else ""
