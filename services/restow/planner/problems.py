"""Finds what is wrong with a resource in its members, for `status`, `explain` and `plan`.

Most problems show in the binding. `Inspector` reads the resource itself for the others.
"""

import time
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple

from restow.hub.informers import Hub
from restow.hub.overrides import overridden
from restow.hub.workloads import kind_traits, overridden_alike, target_of
from restow.interpreter.fields import find
from restow.interpreter.interpreter import Interpreter
from restow.interpreter.operations import ApiKind, Operation, Tier
from restow.kube.discovery import discover
from restow.kube.errors import KubeError
from restow.model.binding import PENDING, Binding, MemberStatus, WorkloadReference
from restow.model.cluster import Cluster
from restow.model.errors import InputError, RestowError, shorten
from restow.model.meta import Condition, Key, find_condition, group_of
from restow.model.policy import OverridePolicy
from restow.model.traits import Progress, Traits
from restow.model.view import Tree, View, convert
from restow.planner.live_hub import HubResources
from restow.policy.overrides.apply import OverrideIndex
from restow.policy.selection import Selectable
from restow.runtime.tasks import each
from restow.scheduling.fleet import Fleet
from restow.scheduling.messages import listed
from restow.scheduling.readiness import available_replicas, is_healthy, mixed_revisions, statuses

_LONGEST = 1024
_BAD_IF = {
    **dict.fromkeys(("Available", "Ready", "Progressing"), "False"),
    **dict.fromkeys(("Failed", "ReplicaFailure", "Stalled", "Degraded"), "True"),
}
_LISTED_FROM = 50
"""With so many resources of one kind to read, a list costs less than a request for each."""
_FRESH_FOR = 10.0
"""A resource's conditions can change without its binding, so a watch reads it again after this."""


class ProblemReason(StrEnum):
    """The reason of a problem, in the order in which they are shown: causes before effects."""

    NO_POLICY = "NoPolicy"
    UNREACHABLE = "Unreachable"
    OVERRIDE_FAILS = "OverrideFails"
    NOT_APPLIED = "NotApplied"
    UNHEALTHY = "Unhealthy"
    HEALTH_UNKNOWN = "HealthUnknown"
    SPREAD_UNMET = "SpreadUnmet"
    UNSIZED = "Unsized"
    NOT_CHECKED = "NotChecked"
    ROLLING_OUT = "RollingOut"


_RANKS = {trouble: rank for rank, trouble in enumerate(ProblemReason)}
_EXPLAINED_BY = {
    ProblemReason.NOT_APPLIED: ProblemReason.OVERRIDE_FAILS,
    ProblemReason.UNHEALTHY: ProblemReason.ROLLING_OUT,
}


class Problem(View, omit_defaults=False):
    reason: ProblemReason
    clusters: tuple[str, ...]
    """Empty if it concerns the resource as a whole."""
    message: str

    @property
    def rank(self) -> int:
        return _RANKS[self.reason]

    def __str__(self) -> str:
        where = f" in {listed(list(self.clusters))}" if self.clusters else ""
        return f"{self.reason}{where}: {self.message}"


NO_POLICY = Problem(
    ProblemReason.NO_POLICY,
    (),
    "no policy selects it, so its copies get no edits and cannot leave their clusters",
)
SPREAD_UNMET = Problem(
    ProblemReason.SPREAD_UNMET,
    (),
    "it is in fewer groups of clusters than its spread constraints ask for",
)


class _Inspected(NamedTuple):
    stamp: object
    at: float
    problems: list[Problem]


class Inspector:
    """Finds the problems of a live hub's bindings, and reads a resource only where it adds any."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._resources: HubResources | None = None
        self._found: dict[Key, _Inspected] = {}

    async def problems(self, bindings: Iterable[Binding]) -> dict[Key, list[Problem]]:
        """The problems of each binding. Bindings without any are left out."""
        hub, fleet = self._hub, self._hub.fleet
        if self._resources is None:
            self._resources = HubResources(hub.api, await discover(hub.api))
        policies = [policy for cache in hub.workloads.overrides for policy in cache]
        overrides = OverrideIndex(policies)
        versions = hash(tuple(policy.metadata.resource_version for policy in policies))
        problems, due = dict[Key, list[Problem]](), dict[ApiKind, list[Binding]]()
        for binding in bindings:
            found = reported(binding, fleet, kind_traits(hub.interpreter, binding))
            problems[binding.key] = found
            if not self._needs_resource(binding, found, overrides):
                continue
            known = self._found.get(binding.key)
            stamp = binding.metadata.resource_version, versions
            if known and known.stamp == stamp and time.monotonic() < known.at + _FRESH_FOR:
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
        not_applied = any(one.reason is ProblemReason.NOT_APPLIED for one in found)
        may_fail = not_applied or self._hub.fleet.run_by_karmada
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
        self, target: ApiKind, bindings: Sequence[Binding]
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
        if tree is None:
            return []
        if isinstance(tree, RestowError):
            return [_problem(ProblemReason.NOT_CHECKED, "", f"the resource cannot be read: {tree}")]
        hub, policies = self._hub, overrides.selecting(Selectable.of(tree))
        rolling = mixed_revisions(binding, kind_traits(hub.interpreter, binding))
        unhealthy, clusters = _unhealthy(found), {*binding.shares, *statuses(binding)}
        more = by_conditions(tree, unhealthy, rolling) if unhealthy else []
        more += await failing_overrides(tree, policies, hub.fleet, clusters)
        return more + await unsized(tree, hub.interpreter)


def _unhealthy(problems: Iterable[Problem]) -> list[Problem]:
    return [one for one in problems if one.reason is ProblemReason.UNHEALTHY]


def reported(binding: Binding, fleet: Fleet, traits: Traits) -> list[Problem]:
    """The problems that show in the binding's status and in the Clusters."""
    if binding.metadata.deletion_timestamp:
        return []
    members, shares, found = statuses(binding), binding.shares, list[Problem]()
    for name, share in shares.items():
        if not (lost := unreachable(fleet, [name])):
            found += _in_member(binding, name, share, members.get(name), traits)
        elif not _has_finished(binding, name):
            found += lost
    # Karmada's binding of a dependency has no shares, and neither has the lost part of a Job.
    for name, one in members.items():
        if name not in shares and one.failed_to_apply:
            found.append(_problem(ProblemReason.NOT_APPLIED, one.cluster_name, one.applied_message))
    applied = find_condition(binding.status.conditions, "FullyApplied")
    causes = ProblemReason.UNREACHABLE, ProblemReason.NOT_APPLIED
    is_explained = any(one.reason in causes for one in found)
    if shares and applied and applied.status == "False" and not is_explained:
        found.append(_problem(ProblemReason.NOT_APPLIED, "", applied.message or applied.reason))
    if binding.has_lost_its_policy:
        found.append(NO_POLICY)
    if binding.state.spread_unmet:
        found.append(SPREAD_UNMET)
    return merged(found)


def _has_finished(binding: Binding, cluster: str) -> bool:
    run = binding.state.run
    return run is not None and (run.finished or run.progress.get(cluster) is Progress.FINISHED)


def unreachable(fleet: Fleet, names: Iterable[str]) -> list[Problem]:
    found = []
    for name in names:
        row = fleet.index.get(name)
        why = "the hub has no such cluster" if row is None else why_not_ready(fleet.clusters[row])
        if why:
            found.append(_problem(ProblemReason.UNREACHABLE, name, why))
    return found


def why_not_ready(cluster: Cluster) -> str:
    if cluster.ready:
        return ""
    ready = find_condition(cluster.status.conditions, "Ready") or Condition()
    return f"the cluster is not ready: {ready.message or ready.reason}".removesuffix(": ")


def _in_member(
    binding: Binding, name: str, share: int, member: MemberStatus | None, traits: Traits
) -> Iterator[Problem]:
    if member is None:
        yield _problem(ProblemReason.NOT_APPLIED, name, PENDING)
        return
    if member.applied_message or not (member.applied or member.health == "Healthy"):
        yield _problem(ProblemReason.NOT_APPLIED, name, member.applied_message or PENDING)
    is_counted = binding.has_replicas and not traits.runs_to_completion
    available = available_replicas(member, traits) if is_counted else None
    # Work that has finished, or is suspended, may rightly say that it is not Ready.
    is_denied = member.health == "Healthy" and not (traits.runs_to_completion or is_healthy(member))
    if member.health == "Unhealthy" or is_denied:
        why = "its copy is not healthy"
        if available is not None and available < share:
            why = f"{available} of {share} replicas are available"
        elif is_counted and name in mixed_revisions(binding, traits):
            why = "its rollout has not finished"
        yield _problem(ProblemReason.UNHEALTHY, name, why)
    elif member.health == "Unknown" and member.applied and binding.is_workload:
        yield _problem(ProblemReason.HEALTH_UNKNOWN, name, "its health is not known")


def by_conditions(tree: Tree, unhealthy: Iterable[Problem], rolling: Set[str]) -> list[Problem]:
    """Why a resource is unhealthy by its conditions on the hub, such as a passed deadline.

    If they say that it is available and making progress, the `rolling` clusters are RollingOut.
    """
    try:
        conditions = convert(find(tree, "status.conditions") or (), tuple[Condition, ...])
    except InputError:
        return []
    failing = [one for one in conditions if _BAD_IF.get(one.type) == one.status]
    holding = {one.type for one in conditions if one.status == "True"}
    if not failing and holding >= {"Available", "Progressing"}:
        return [
            _problem(ProblemReason.ROLLING_OUT, name, one.message)
            for one in unhealthy
            for name in rolling & {*one.clusters}
        ]
    said = (f"{one.type}={one.status} ({one.reason}) {one.message}" for one in failing)
    return [_problem(ProblemReason.UNHEALTHY, "", text.replace(" ()", "").strip()) for text in said]


async def failing_overrides(
    tree: Tree, policies: Sequence[OverridePolicy], fleet: Fleet, clusters: Iterable[str]
) -> list[Problem]:
    """Where the override `policies`, which select the resource, cannot be applied to it."""
    found, wanted = list[Problem](), set(clusters)
    for alike in overridden_alike(fleet, policies) if policies else ():
        try:
            if names := wanted.intersection(alike):
                await overridden(tree, policies, fleet.clusters[fleet.index[alike[0]]])
        except InputError as error:
            found += (_problem(ProblemReason.OVERRIDE_FAILS, name, str(error)) for name in names)
    return merged(found)


async def unsized(tree: Tree, interpreter: Interpreter) -> list[Problem]:
    try:
        why = await interpreter.why_unsized(tree)
    except RestowError as error:
        why = str(error)
    return [_problem(ProblemReason.UNSIZED, "", f"it cannot be sized: {why}")] if why else []


def merged(problems: Iterable[Problem]) -> list[Problem]:
    """Merge equal problems across clusters, and drop each that another problem explains."""
    clusters: dict[tuple[ProblemReason, str], set[str]] = {}
    for one in problems:
        clusters.setdefault((one.reason, one.message), set()).update(one.clusters)
    found = []
    for (reason, message), names in clusters.items():
        cause = _EXPLAINED_BY.get(reason)
        explained = clusters.get((cause, message), set()) if cause else set()
        if not names or (names := names - explained):
            found.append(Problem(reason, tuple(sorted(names)), message))
    return sorted(found, key=lambda one: one.rank)


def _problem(reason: ProblemReason, cluster: str, message: str) -> Problem:
    return Problem(reason, (cluster,) if cluster else (), shorten(message, _LONGEST))
