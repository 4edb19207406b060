"""Tell which of a copy's dependencies are not in its member as the hub wants them."""

import asyncio
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import NamedTuple

from restow.kube.errors import KubeError
from restow.model.binding import PENDING
from restow.model.errors import InputError
from restow.model.meta import Object
from restow.model.view import decode
from restow.propagator.cluster.connections import Members
from restow.propagator.informers.dependencies import DependencyIndex, DependencyRef, by_labels
from restow.propagator.informers.hub import Hub
from restow.propagator.informers.member import Copy, Member
from restow.propagator.informers.record import HUB_LABEL
from restow.propagator.objects import Kind, Ref
from restow.propagator.queues import QueuesByKind

_MADE_BY_MEMBERS = (Kind("", "ConfigMap"), "kube-root-ca.crt")
_GET_TIMEOUT = 1.0
_RETRY_AFTER = 5.0


class _DependencyState(NamedTuple):
    """The parts of a dependency that the status of its workloads depends on."""

    labels: Mapping[str, str] | None
    """None if it is not on the hub."""
    problems: dict[str, str]


class DependencyStatus:
    def __init__(self, hub: Hub, members: Members, queue: QueuesByKind) -> None:
        self._hub, self._members, self._queue = hub, members, queue
        self._provided: dict[tuple[str, Ref], bool] = {}
        self._dependents: DependencyIndex[Ref] = DependencyIndex()
        self._states: dict[Ref, _DependencyState] = {}

    def follow(self, workload: Ref, copies: Collection[Copy]) -> None:
        deps = dict.fromkeys(dep for copy in copies for dep in copy.record.dependencies)
        self._dependents.put(workload, tuple(deps), workload)

    def affected_by(self, ref: Ref) -> set[Ref]:
        """The workloads whose status may have changed with this resource since the last call."""
        before = self._states.pop(ref, None)
        if ref not in self._dependents and by_labels(ref) not in self._dependents:
            return set()
        item, members = self._hub.resources.living(ref), self._members.involved_with(ref)
        problems = {it.name: it.reports[ref].problem for it in members if ref in it.reports}
        now = _DependencyState(item.metadata.labels if item else None, problems)
        if item or problems:
            self._states[ref] = now
        versions = (each for each in (before, now) if each and before != now)
        return {
            user for each in versions for user in self._dependents.lookup(ref, each.labels or {})
        }

    async def problem(self, workload: Ref, member: Member, copy: Copy) -> str | None:
        """Describe the missing dependencies: "" if there are none, None if not yet known."""
        resources, problems = self._hub.resources, []
        for dep in copy.record.dependencies:
            if (dep.kind, dep.name) == _MADE_BY_MEMBERS:
                continue
            resources.want(dep.kind)
            if why := member.list_errors.get(dep.kind):
                problems.append(f"its dependency {dep.ref}: the member cannot list it: {why}")
                continue
            if resources.is_pending(dep.kind) or member.copies.is_pending(dep.kind):
                return None
            found = resources.find(dep.kind, dep.namespace, dep.name, dep.selector)
            living = sorted(ref for ref in found if resources.living(ref))
            for ref in living:
                if why := _problem_of(member, ref):
                    problems.append(f"its dependency {ref}: {why}")
            is_wanted = dep.name and not living and await self._is_required(dep, copy)
            if is_wanted and not await self._member_provides(member, dep.ref):
                problems.append(f"its dependency {dep.ref}: it is not on the hub or in the member")
                self._queue.add_after(workload, _RETRY_AFTER)
        return "; ".join(problems)

    async def _member_provides(self, member: Member, ref: Ref) -> bool:
        """Whether the member has its own object, as from cert-manager. Only copies are watched."""
        key, served = (member.name, ref), self._hub.resources.served.get(ref.kind)
        if (known := self._provided.get(key)) is not None:
            return known
        found = None
        with suppress(KubeError, InputError, TimeoutError):
            if served and member.reachable:
                async with asyncio.timeout(_GET_TIMEOUT):
                    raw = await member.api.get(served.resource, ref.key)
                found = decode(raw, Object).metadata
        self._provided[key] = is_own = found is not None and HUB_LABEL not in found.labels
        forget_in = 10 * _RETRY_AFTER if is_own else _RETRY_AFTER / 2
        asyncio.get_running_loop().call_later(forget_in, self._provided.pop, key, None)
        return is_own

    async def _is_required(self, dep: DependencyRef, copy: Copy) -> bool:
        """A record also lists optional dependencies, and those of a template being replaced."""
        return any(
            (Kind.of(each.api_version, each.kind), each.name) == (dep.kind, dep.name)
            for each in await self._hub.interpreter.dependencies(copy.item.tree())
            if not each.optional
        )


def _problem_of(member: Member, ref: Ref) -> str:
    if report := member.reports.get(ref):
        return report.problem
    return "" if member.copy(ref) else PENDING
