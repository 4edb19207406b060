"""The binding that a resource and its policy make, with the defaults of Karmada's webhook."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from restow.model.binding import BINDING_API_VERSION, DEFAULT_SCHEDULER
from restow.model.meta import group_of
from restow.model.placement import Placement
from restow.model.policy import Policy
from restow.model.view import Tree
from restow.policy.ownership import claim_marks, unmarked
from restow.policy.selection import Selectable

_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_MAX_NAME = 253


@dataclass(frozen=True, slots=True)
class ReplicaDemand:
    """A resource's replicas and their requirements, in the form of a binding's spec."""

    replicas: int = 0
    requirements: Tree | None = None
    components: tuple[Tree, ...] = ()


def binding_name(subject: Selectable, *, taken: bool = False) -> str:
    """The name that Karmada gives the binding, or a hashed one if that is `taken` or invalid."""
    name = f"{subject.name}-{subject.kind}".lower().replace(":", ".")
    if not taken and len(name) <= _MAX_NAME and _NAME.fullmatch(name):
        return name
    identity = f"{group_of(subject.api_version)}/{subject.kind}/{subject.name}"
    stem = re.sub("[^a-z0-9]+", "-", name)[:200].strip("-")
    return f"{stem}-{hashlib.sha256(identity.encode()).hexdigest()[:10]}"


def bind(
    subject: Selectable,
    policy: Policy,
    demand: ReplicaDemand,
    existing: Tree | None = None,
    *,
    priority: int | None = None,
) -> Tree:
    """A new binding, or `existing` with its shares and status kept.

    `priority` is the value of the PriorityClass that the policy names.
    """
    binding = existing or {
        "apiVersion": BINDING_API_VERSION,
        "kind": "ResourceBinding" if subject.namespace else "ClusterResourceBinding",
        "metadata": _present({"namespace": subject.namespace, "name": binding_name(subject)}),
    }
    old, spec = binding.get("spec", {}), policy.spec
    scheduling = {"scheduling": old.get("suspension", {}).get("scheduling")}
    from_policy = {
        "placement": _tree(with_defaults(spec.placement)),
        "schedulerName": spec.scheduler_name or DEFAULT_SCHEDULER,
        "schedulePriority": priority and {"priority": priority},
        "propagateDeps": spec.propagate_deps,
        "conflictResolution": spec.conflict_resolution,
        "preserveResourcesOnDeletion": spec.preserve_resources_on_deletion,
        "failover": spec.failover and _tree(spec.failover),
        "suspension": _present(scheduling | _tree(spec.suspension)),
        "workloadAffinityGroups": _groups(spec.placement, subject),
    }
    bound = binding | {"spec": _merged(old, from_policy) | {"placement": from_policy["placement"]}}
    return with_claim(with_demand(bound, subject, demand), policy)


def with_demand(binding: Tree, subject: Selectable, demand: ReplicaDemand) -> Tree:
    resource = {
        "apiVersion": subject.api_version,
        "kind": subject.kind,
        "namespace": subject.namespace,
        "name": subject.name,
    }
    fields = {
        "resource": _merged(binding["spec"].get("resource", {}), resource),
        "replicas": demand.replicas,
        "replicaRequirements": demand.requirements
        and _merged(demand.requirements, {"namespace": subject.namespace}),
        "components": list(demand.components),
    }
    return binding | {"spec": _merged(binding["spec"], fields)}


def with_claim(binding: Tree, policy: Policy | None) -> Tree:
    """Mark the binding as the policy's. No scheduler touches a binding without such marks."""
    metadata = binding["metadata"]
    marks = {part: unmarked(metadata.get(part)) | new for part, new in claim_marks(policy).items()}
    return binding | {"metadata": _merged(metadata, marks)}


def with_defaults(placement: Placement) -> Placement:
    spreads = tuple(
        replace(
            spread,
            spread_by_field="cluster" if spread.by_cluster else spread.spread_by_field,
            min_groups=spread.min_groups or 1,
        )
        for spread in placement.spread_constraints
    )
    scheduling = placement.replica_scheduling
    if scheduling and scheduling.replica_scheduling_type != "Duplicated":
        scheduling = replace(
            scheduling,
            replica_scheduling_type="Divided",
            replica_division_preference=scheduling.replica_division_preference or "Weighted",
        )
    return replace(placement, spread_constraints=spreads, replica_scheduling=scheduling)


def _groups(placement: Placement, subject: Selectable) -> Tree:
    if not (terms := placement.workload_affinity):
        return {}
    by_field = {"affinityGroup": terms.affinity, "antiAffinityGroup": terms.anti_affinity}
    keys = {field: term.group_by_label_key for field, term in by_field.items() if term}
    labels = subject.labels
    return {field: f"{key}={labels[key]}" for field, key in keys.items() if key in labels}


def _tree(view: msgspec.Struct) -> Any:
    return msgspec.json.decode(msgspec.json.encode(view))


def _present(fields: Tree) -> Tree:
    return {name: value for name, value in fields.items() if value}


def _merged(old: Tree, new: Tree) -> Tree:
    """An empty value in `new` removes the field."""
    return {name: value for name, value in old.items() if name not in new} | _present(new)
