"""A hub as it would be if the objects of some files were applied to it."""

from collections.abc import Sequence
from itertools import product

from msgspec.structs import replace

from restow.fleet.given import check_kind, fault_of, housed, policy_in
from restow.fleet.source import Source
from restow.fleet.workloads import Case, from_binding, workload_of
from restow.model.binding import Binding, WorkloadReference
from restow.model.errors import InputError, Report, reporting
from restow.model.manifests import Manifest
from restow.model.meta import Key, group_of
from restow.model.override import OverridePolicy
from restow.model.policy import Policy
from restow.model.settings import NO_SETTINGS, read_settings
from restow.model.view import Tree
from restow.placement.facts import Facts
from restow.policy.claims import read_claim
from restow.policy.overrides import selecting
from restow.policy.ownership import Ownership, decide_owner
from restow.policy.preemption import Preemption
from restow.policy.selection import Subject, closeness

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
        self._overrides = list(overrides.values())
        self._selecting: dict[Key, dict[Key, Policy]] = {}
        for key, policy in self._policies.items():
            for selector in policy.spec.resource_selectors:
                self._selecting.setdefault(Key(key.namespace, selector.name), {})[key] = policy
        self.bound = {identity_of(one.spec.resource): one for one in source.bindings}
        self._held: dict[Key | None, list[WorkloadReference]] = {}
        for binding in self.bound.values():
            self._held.setdefault(binding.policy, []).append(binding.spec.resource)

    async def case(self, binding: Binding, tree: Tree | None = None) -> Case:
        source, workload = self.source, from_binding(binding)
        if binding.runs_pods and (tree := tree or await self._find(binding.spec.resource)):
            chosen = selecting(Subject.of(tree), self._overrides) if self._overrides else []
            workload = await workload_of(binding, tree, source.interpreter, source.fleet, chosen)
        policy = self._policies.get(binding.policy) if binding.policy else None
        settings = read_settings(policy.metadata.annotations) if policy else NO_SETTINGS
        facts = Facts(
            settings,
            workload.volumes,
            workload.retains_replicas,
            source.pause,
            options=source.options,
        )
        return Case(binding, workload, facts)

    async def concerning(self, policy: Policy) -> list[Tree]:
        """What its selectors reach on the hub, and what it holds there now."""
        resources, home, trees = self.source.resources, policy.key.namespace, []
        for selector in policy.spec.resource_selectors:
            kind, namespace = (selector.api_version, selector.kind), home or selector.namespace
            if not resources.namespaced(*kind):
                if home:
                    continue
                namespace = ""
            if selector.name and (namespace or not resources.namespaced(*kind)):
                trees.append(await resources.find(*kind, Key(namespace, selector.name)))
            else:
                listed = await resources.every(*kind, namespace)
                trees += (tree for tree in listed if closeness([selector], home, Subject.of(tree)))
        found = {identity_of(Subject.of(tree)): tree for tree in trees if tree}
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

    def head(self, manifest: Manifest) -> Subject:
        namespaced = self.source.resources.namespaced(manifest.api_version, manifest.kind)
        home = (manifest.namespace or self.namespace) if namespaced else ""
        return Subject(manifest.api_version, manifest.kind, home, manifest.name)

    def tree(self, manifest: Manifest) -> Tree:
        return housed(manifest.tree(), self.head(manifest).namespace)
