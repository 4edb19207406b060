"""Find the problems of a live hub's bindings, also those that only their resources show."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from restow.fleet.consulting import HubResources
from restow.fleet.hub import Hub
from restow.fleet.problems import (
    Problem,
    Trouble,
    by_conditions,
    failing_overrides,
    merged,
    not_checked,
    reported,
    unsized,
)
from restow.fleet.workloads import kind_traits, target_of
from restow.interpreter.operations import Operation, Target, Tier
from restow.kube.discovery import discover
from restow.kube.errors import KubeError
from restow.model.binding import Binding, WorkloadReference
from restow.model.errors import RestowError
from restow.model.meta import Key, group_of
from restow.model.view import Tree
from restow.placement.readiness import mixed_revisions, statuses
from restow.policy.overrides import OverrideIndex
from restow.policy.selection import Subject
from restow.runtime.tasks import each

_LISTED_FROM = 50
"""With so many resources of one kind to read, a list costs less than a request for each."""
_FRESH_FOR = 10.0
"""A resource's conditions can change without its binding, so a watch reads it again after this."""


class _Inspected(NamedTuple):
    stamp: object
    at: float
    problems: list[Problem]

    def holds(self, stamp: object) -> bool:
        return stamp == self.stamp and time.monotonic() < self.at + _FRESH_FOR


class Inspector:
    """It reads only the resources that can show more than their bindings do."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._resources: HubResources | None = None
        self._found: dict[Key, _Inspected] = {}

    async def problems(self, bindings: Iterable[Binding]) -> dict[Key, list[Problem]]:
        """Only for the bindings that have any."""
        hub, fleet = self._hub, self._hub.fleet
        if self._resources is None:
            self._resources = HubResources(hub.api, await discover(hub.api))
        policies = [policy for cache in hub.workloads.overrides for policy in cache]
        overrides = OverrideIndex(policies)
        versions = hash(tuple(policy.metadata.resource_version for policy in policies))
        problems, due = dict[Key, list[Problem]](), dict[Target, list[Binding]]()
        for binding in bindings:
            found = problems[binding.key] = reported(
                binding, fleet, kind_traits(hub.interpreter, binding)
            )
            if not self._needs_resource(binding, found, overrides):
                continue
            known = self._found.get(binding.key)
            if known and known.holds((binding.metadata.resource_version, versions)):
                found += known.problems
            else:
                due.setdefault(target_of(binding), []).append(binding)
        if not all(self._resources.serves(*target) for target in due):
            with suppress(KubeError):  # a kind may be newer than the watch
                self._resources = HubResources(hub.api, await discover(hub.api))
        for target, of_kind in due.items():
            for binding, tree in zip(of_kind, await self._read(target, of_kind), strict=True):
                more = await self._inspect(binding, tree, problems[binding.key], overrides)
                stamp = binding.metadata.resource_version, versions
                self._found[binding.key] = _Inspected(stamp, time.monotonic(), more)
                problems[binding.key] += more
        self._found = {key: entry for key, entry in self._found.items() if key in problems}
        return {key: merged(found) for key, found in problems.items() if found}

    def _needs_resource(
        self, binding: Binding, found: Sequence[Problem], overrides: OverrideIndex
    ) -> bool:
        resource = binding.spec.resource
        # Restow's propagator reports a failed override in the binding. Karmada does not.
        may_fail = self._hub.fleet.run_by_karmada or any(
            one.reason is Trouble.NOT_APPLIED for one in found
        )
        return not binding.metadata.deletion_timestamp and bool(
            _unhealthy(found)
            or self._may_be_unsized(binding)
            or (may_fail and overrides.near(resource.kind, *resource.key))
        )

    def _may_be_unsized(self, binding: Binding) -> bool:
        spec, target = binding.spec, target_of(binding)
        if spec.replica_requirements and spec.replica_requirements.resource_request:
            return False
        tier = self._hub.interpreter.tier(target, Operation.REPLICAS)
        group = group_of(target.api_version)
        is_stock = "." not in group or (group.endswith(".k8s.io") and tier is None)
        return tier is not Tier.BUILT_IN and not is_stock

    async def _read(
        self, target: Target, bindings: Sequence[Binding]
    ) -> Sequence[Tree | RestowError | None]:
        resources, wanted = self._resources, [binding.spec.resource for binding in bindings]
        assert resources

        async def read(reference: WorkloadReference) -> Tree | RestowError | None:
            try:
                return await resources.find(*target, reference.key)
            except RestowError as error:
                return error

        if len(wanted) < _LISTED_FROM:
            return await each(wanted, read)
        namespaces = {reference.namespace for reference in wanted}
        try:
            listed = await resources.every(*target, min(namespaces) if len(namespaces) == 1 else "")
        except RestowError as error:
            return [error] * len(wanted)
        by_key = {(t["metadata"].get("namespace", ""), t["metadata"]["name"]): t for t in listed}
        return [by_key.get(reference.key) for reference in wanted]

    async def _inspect(
        self,
        binding: Binding,
        tree: Tree | RestowError | None,
        found: Sequence[Problem],
        overrides: OverrideIndex,
    ) -> list[Problem]:
        if tree is None or isinstance(tree, RestowError):
            return [not_checked(tree)] if tree else []
        hub, policies = self._hub, overrides.selecting(Subject.of(tree))
        rolling = mixed_revisions(binding, kind_traits(hub.interpreter, binding))
        return [
            *(by_conditions(tree, unhealthy, rolling) if (unhealthy := _unhealthy(found)) else ()),
            *await failing_overrides(
                tree, policies, hub.fleet, {*binding.shares, *statuses(binding)}
            ),
            *await unsized(tree, hub.interpreter),
        ]


def _unhealthy(problems: Iterable[Problem]) -> list[Problem]:
    return [one for one in problems if one.reason is Trouble.UNHEALTHY]
