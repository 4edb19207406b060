"""A hub as it would be if the objects of some files were applied to it."""

import dataclasses
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import product

from msgspec import json
from msgspec.structs import astuple, replace

from restow.hub.workloads import (
    SchedulingInput,
    binding_info_of,
    from_binding,
    needs_resource,
    workload_of,
)
from restow.manifests.files import Manifest
from restow.model.binding import BINDING_API_VERSION, Binding, WorkloadReference
from restow.model.errors import InputError, Report, RestowError, reporting
from restow.model.meta import Key, Object, group_of
from restow.model.override import OverridePolicy
from restow.model.policy import Policy, ResourceSelector
from restow.model.settings import NO_SETTINGS, read_settings
from restow.model.text import quoted
from restow.model.view import Tree
from restow.planner.defaults import as_stored
from restow.planner.manifests import check_kind, fault_of, housed, policy_in
from restow.planner.source import Source
from restow.policy.claims import read_claim
from restow.policy.overrides.apply import OverrideIndex, selecting
from restow.policy.ownership import Ownership, Preemption, decide_owner
from restow.policy.selection import Subject, closeness
from restow.runtime.tasks import each

Identity = tuple[str, str, str, str]


def identity_of(of: Subject | WorkloadReference) -> Identity:
    return group_of(of.api_version), of.kind, of.namespace, of.name


class Overlay:
    """Objects in the files stand in for those of the same name on the hub."""

    def __init__(
        self,
        source: Source,
        manifests: Sequence[Manifest],
        namespace: str,
        preemption: bool,
        bad: Report,
    ) -> None:
        self.source, self.namespace = source, namespace
        self.preemption = Preemption(preemption, source.resources.namespaced)
        self.warnings: list[str] = []
        self.given: dict[Identity, Manifest] = {}
        """Of an object that is given twice the last counts, as if they were applied in order."""
        for manifest in manifests:
            with reporting(bad):
                check_kind(manifest)
                earlier = self.given.get(identity := identity_of(self.head(manifest)))
                self.given[identity] = manifest
                if earlier and earlier.name and earlier.tree() != manifest.tree():
                    self.warnings.append(f"{manifest} replaces the earlier one in {earlier.source}")
        self.given_policies: dict[Identity, Policy | OverridePolicy] = {}
        for identity, manifest in self.given.items():
            if policy := policy_in(manifest, namespace):
                if fault := fault_of(manifest, policy):
                    bad(InputError(f"{manifest}: {fault}"))
                self.given_policies[identity] = replace(policy, fault=fault)
        every = (*source.policies, *source.overrides, *self.given_policies.values())
        self._policies = {one.key: one for one in every if isinstance(one, Policy)}
        overrides = {one.key: one for one in every if isinstance(one, OverridePolicy)}
        self.overrides = OverrideIndex(overrides.values())
        self._listed: dict[tuple[tuple[str, str], str], list[Tree]] = {}
        self._selecting: dict[Key, dict[Key, Policy]] = {}
        for key, policy in self._policies.items():
            for selector in policy.spec.resource_selectors:
                self._selecting.setdefault(Key(key.namespace, selector.name), {})[key] = policy
        self.bound = {identity_of(one.spec.resource): one for one in source.bindings}
        self._held: dict[Key | None, list[WorkloadReference]] = {}
        for binding in self.bound.values():
            self._held.setdefault(binding.policy, []).append(binding.spec.resource)

    async def case(
        self, binding: Binding, tree: Tree | None = None
    ) -> tuple[SchedulingInput, Tree | None]:
        """Also the resource, if it is given or something depends on it."""
        source, workload, resource = self.source, from_binding(binding), binding.spec.resource
        is_needed = needs_resource(source.interpreter, binding)
        if not tree and is_needed:
            tree = await self._find(resource)
        elif not tree and self.overrides.near(resource.kind, *resource.key):
            tree = await self._find_overridden(resource)
        if tree and is_needed:
            tree, chosen = self.with_overrides(tree)
            workload = await workload_of(binding, tree, source.interpreter, source.fleet, chosen)
            if workload.traits and workload.traits.runs_to_completion:
                from restow.hub.workload_cache import progressed

                reports = await self._whole(binding)
                workload = await progressed(source.interpreter, workload, tree, reports)
        policy = self._policies.get(binding.policy) if binding.policy else None
        settings = read_settings(policy.metadata.annotations) if policy else NO_SETTINGS
        info = binding_info_of(
            binding, workload, source.interpreter, settings, source.pause, source.options
        )
        return SchedulingInput(binding, workload, info), tree

    def with_overrides(self, tree: Tree) -> tuple[Tree, list[OverridePolicy]]:
        """The resource as the hub would store it, and the override policies to try on it."""
        chosen = self.overrides.selecting(subject := Subject.of(tree))
        if "uid" in tree["metadata"] and identity_of(subject) not in self.given:
            return tree, chosen
        tree, chosen, unchecked = as_stored(tree, chosen, self.source.interpreter)
        for path in unchecked:
            self._warn_once(
                f"{subject.kind} {Key(subject.namespace, subject.name)}: the override of "
                f"{quoted(path)} fails, unless the hub gives that field a default"
            )
        return tree, chosen

    async def _whole(self, binding: Binding) -> bytes | None:
        """With the statuses that its members report, of which the view keeps only counts."""
        if not any(member.status for member in binding.status.aggregated_status):
            return None
        kind = "ResourceBinding" if binding.key.namespace else "ClusterResourceBinding"
        tree = await self._find(WorkloadReference(BINDING_API_VERSION, kind, *binding.key))
        return json.encode(tree) if tree else None

    async def overridden_by(self, policy: OverridePolicy) -> list[tuple[Binding, Tree]]:
        """The hub's bound resources that it selects, or that its version on the hub does."""
        versions = [policy, *(one for one in self.source.overrides if one.key == policy.key)]
        indexes = [OverrideIndex([one]) for one in versions]
        near = [
            binding
            for (_, *named), binding in sorted(self.bound.items())
            if any(index.near(*named) for index in indexes)
        ]
        trees = await each((binding.spec.resource for binding in near), self._find_overridden)
        return [
            (binding, tree)
            for binding, tree in zip(near, trees, strict=True)
            if tree and selecting(Subject.of(tree), versions)
        ]

    async def finds(self, home: str, selector: ResourceSelector) -> bool:
        """Whether the selector of a policy in `home` finds a resource in the files or the hub."""
        for subject in self._subjects.get((selector.kind, selector.name), ()):
            if closeness([selector], home, subject):
                return True
        try:
            return bool(await self._selected(home, selector))
        except InputError:
            raise
        except RestowError as error:
            self._warn_once(f"cannot tell whether there is a {selector.kind} to select: {error}")
            return True

    @cached_property
    def _subjects(self) -> dict[tuple[str, str], list[Subject]]:
        """By kind, with and without the name. A snapshot may have a binding but no resource."""
        subjects = [Subject(*astuple(one.spec.resource)[:4]) for one in self.bound.values()]
        for manifest in self.given.values():
            head = self.head(manifest)
            with suppress(InputError):
                head = dataclasses.replace(head, labels=manifest.view(Object).metadata.labels)
            subjects.append(head)
        found: dict[tuple[str, str], list[Subject]] = {}
        for subject in subjects:
            for name in (subject.name, ""):
                found.setdefault((subject.kind, name), []).append(subject)
        return found

    async def _selected(self, home: str, selector: ResourceSelector) -> list[Tree]:
        resources, kind = self.source.resources, (selector.api_version, selector.kind)
        if not (is_namespaced := resources.namespaced(*kind)) and home:
            return []
        namespace = (home or selector.namespace) if is_namespaced else ""
        if selector.name and (namespace or not is_namespaced):
            tree = await resources.find(*kind, Key(namespace, selector.name))
            return [tree] if tree else []
        if (kind, namespace) not in self._listed:
            self._listed[kind, namespace] = await resources.every(*kind, namespace)
        listed = self._listed[kind, namespace]
        return [tree for tree in listed if closeness([selector], home, Subject.of(tree))]

    async def concerning(self, policy: Policy) -> list[Tree]:
        """What its selectors reach on the hub, and what it holds there now."""
        trees = []
        for selector in policy.spec.resource_selectors:
            trees += await self._selected(policy.key.namespace, selector)
        found = {identity_of(Subject.of(tree)): tree for tree in trees}
        for held in self._held.get(policy.key, ()):
            if identity_of(held) not in found and (tree := await self._find(held)):
                found[identity_of(held)] = tree
        return [found[identity] for identity in sorted(found)]

    def ownership(self, tree: Tree) -> Ownership:
        subject = Subject.of(tree)
        bound = self.bound.get(identity_of(subject))
        claim = read_claim(bound.metadata.labels, bound.metadata.annotations) if bound else None
        rivals: dict[Key, Policy] = {}
        for home, name in product(("", subject.namespace), ("", subject.name)):
            rivals |= self._selecting.get(Key(home, name), {})
        return decide_owner(subject, rivals.values(), self.preemption, claim)

    async def _find(self, reference: WorkloadReference) -> Tree | None:
        if manifest := self.given.get(identity_of(reference)):
            return self.tree(manifest)
        return await self.source.resources.find(
            reference.api_version, reference.kind, reference.key
        )

    async def _find_overridden(self, reference: WorkloadReference) -> Tree | None:
        """The plan does not depend on it, so one that may not be read does not stop the plan."""
        try:
            return await self._find(reference)
        except RestowError as error:
            self._warn_once(
                f"the overrides of {reference.kind} {reference.key} are not checked: {error}"
            )
            return None

    def _warn_once(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def head(self, manifest: Manifest) -> Subject:
        namespaced = self.source.resources.namespaced(manifest.api_version, manifest.kind)
        home = (manifest.namespace or self.namespace) if namespaced else ""
        return Subject(manifest.api_version, manifest.kind, home, manifest.name)

    def tree(self, manifest: Manifest) -> Tree:
        tree = self.source.interpreter.with_defaults(manifest.tree())
        return housed(tree, self.head(manifest).namespace)
