"""Tell which of a copy's dependencies are not in its member as the hub wants them."""

import asyncio
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import NamedTuple

from restow.kube.errors import KubeError
from restow.model.errors import InputError
from restow.model.meta import Object
from restow.model.view import decode
from restow.propagator.cluster.connections import Members
from restow.propagator.informers.dependencies import Need, Needs, by_labels
from restow.propagator.informers.hub import Hub
from restow.propagator.informers.member import PENDING, Copy, Member
from restow.propagator.informers.record import HUB_LABEL
from restow.propagator.objects import Kind, Ref
from restow.propagator.queues import QueuesByKind

_MADE_BY_MEMBERS = (Kind("", "ConfigMap"), "kube-root-ca.crt")
_PATIENCE = 1.0
_LOOK_AGAIN = 5.0


class _Standing(NamedTuple):
    """All of a dependency that the status of its workloads rests on."""

    labels: Mapping[str, str] | None
    """None if it is not on the hub."""
    problems: dict[str, str]


class Prerequisites:
    def __init__(self, hub: Hub, members: Members, queue: QueuesByKind) -> None:
        self._hub, self._members, self._queue = hub, members, queue
        self._members_own: dict[tuple[str, Ref], bool] = {}
        self._users: Needs[Ref] = Needs()
        self._standings: dict[Ref, _Standing] = {}

    def follow(self, workload: Ref, copies: Collection[Copy]) -> None:
        needs = dict.fromkeys(need for copy in copies for need in copy.record.needs)
        self._users.put(workload, tuple(needs), workload)

    def affected_by(self, ref: Ref) -> set[Ref]:
        """The workloads whose status may have changed with this resource since the last call."""
        before = self._standings.pop(ref, None)
        if ref not in self._users and by_labels(ref) not in self._users:
            return set()
        item, members = self._hub.resources.living(ref), self._members.concerned_with(ref)
        problems = {it.name: it.reports[ref].problem for it in members if ref in it.reports}
        now = _Standing(item.metadata.labels if item else None, problems)
        if item or problems:
            self._standings[ref] = now
        versions = (each for each in (before, now) if each and before != now)
        return {user for each in versions for user in self._users.terms(ref, each.labels or {})}

    async def problem(self, workload: Ref, member: Member, copy: Copy) -> str | None:
        """Empty if all are there, and None while that cannot be told."""
        resources, problems = self._hub.resources, []
        for need in copy.record.needs:
            if (need.kind, need.name) == _MADE_BY_MEMBERS:
                continue
            resources.want(need.kind)
            if why := member.unlisted.get(need.kind):
                problems.append(f"its dependency {need.ref}: the member cannot list it: {why}")
                continue
            if any(
                need.kind in it.caches and not it.synced(need.kind)
                for it in (resources, member.copies)
            ):
                return None
            found = resources.find(need.kind, need.namespace, need.name, need.selector)
            living = sorted(ref for ref in found if resources.living(ref))
            problems += [
                f"its dependency {ref}: {why}" for ref in living if (why := _why(member, ref))
            ]
            is_wanted = need.name and not living and await self._is_required(need, copy)
            if is_wanted and not await self._has_its_own(member, need.ref):
                problems.append(f"its dependency {need.ref}: it is not on the hub or in the member")
                self._queue.add_after(workload, _LOOK_AGAIN)
        return "; ".join(problems)

    async def _has_its_own(self, member: Member, ref: Ref) -> bool:
        """An operator in the member may make it, as cert-manager makes a Secret. We watch only
        our own copies there, so this asks, and remembers the answer for a while.
        """
        key, served = (member.name, ref), self._hub.resources.served.get(ref.kind)
        if (known := self._members_own.get(key)) is not None:
            return known
        found = None
        with suppress(KubeError, InputError, TimeoutError):
            if served and member.reachable:
                async with asyncio.timeout(_PATIENCE):
                    raw = await member.api.get(served.resource, ref.key)
                found = decode(raw, Object).metadata
        self._members_own[key] = is_own = found is not None and HUB_LABEL not in found.labels
        forget_in = 10 * _LOOK_AGAIN if is_own else _LOOK_AGAIN / 2
        asyncio.get_running_loop().call_later(forget_in, self._members_own.pop, key, None)
        return is_own

    async def _is_required(self, need: Need, copy: Copy) -> bool:
        """A copy's record also has the needs of a template that is being replaced."""
        return any(
            (Kind.of(each.api_version, each.kind), each.name) == (need.kind, need.name)
            for each in await self._hub.interpreter.dependencies(copy.item.tree())
            if not each.optional
        )


def _why(member: Member, ref: Ref) -> str:
    if report := member.reports.get(ref):
        return report.problem
    return "" if member.copy(ref) else PENDING
