"""What a binding's workload asks of each member: its template there, or else its requirements."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import msgspec
import numpy as np

from restow.capacity.request import Component, EstimateRequest, Owner
from restow.hub.overrides import overridden
from restow.interpreter.fields import find
from restow.interpreter.interpreter import Interpreter
from restow.interpreter.operations import Target
from restow.interpreter.replicas import claim_templates
from restow.member.workloads import request_of
from restow.model.binding import RETAIN_REPLICAS, Binding, ReplicaRequirements
from restow.model.errors import InputError, RestowError
from restow.model.override import OverridePolicy
from restow.model.pause import Pause
from restow.model.settings import Settings
from restow.model.traits import Progress, Traits
from restow.model.view import Tree, convert
from restow.policy.overrides.apply import MAX_RULES
from restow.scheduling.binding_info import BindingInfo, SchedulerOptions
from restow.scheduling.fleet import Fleet

WorkloadRequest: TypeAlias = EstimateRequest | tuple[Component, ...]
"""One replica, or one whole set of components."""


class Variant(NamedTuple):
    """The workload as override policies make it for some members."""

    clusters: tuple[str, ...]
    ask: WorkloadRequest | RestowError
    """An error if the overrides cannot be applied, so that nothing would run there."""
    requirements: ReplicaRequirements | None = None


@dataclass(frozen=True, slots=True)
class Workload:
    usual: WorkloadRequest = ()
    """Empty for what makes no pods."""
    variants: Mapping[str, Variant] = field(default_factory=dict)
    volumes: bool = False
    """True also when that cannot be known, because the workload cannot be read."""
    retains_replicas: bool = False
    problem: str = ""
    """Why the binding's requirements stand in for the template."""
    traits: Traits | None = None
    """None unless the resource itself was read. Then its kind's traits stand in."""
    min_ready_seconds: int = 0
    progress: Mapping[str, Progress] | None = None
    finished: bool = False
    """As in `BindingInfo`."""

    def ask(self, cluster: str) -> WorkloadRequest | RestowError:
        variant = self.variants.get(cluster)
        return variant.ask if variant else self.usual

    def components(self, cluster: str, count: int) -> tuple[Component, ...]:
        """The pods of so many replicas, or sets, in that member."""
        ask = self.ask(cluster)
        if isinstance(ask, EstimateRequest):
            return (Component(ask, count),)
        parts = () if isinstance(ask, RestowError) else ask
        return tuple(Component(part.question, part.replicas * count) for part in parts)


class SchedulingInput(NamedTuple):
    """A binding with all that a decision about it needs, but for the room."""

    binding: Binding
    workload: Workload
    info: BindingInfo


def target_of(binding: Binding) -> Target:
    return Target(binding.spec.resource.api_version, binding.spec.resource.kind)


def kind_traits(interpreter: Interpreter, binding: Binding) -> Traits:
    return interpreter.kind_traits(target_of(binding))


def needs_resource(interpreter: Interpreter, binding: Binding) -> bool:
    """Whether a decision depends on more of the resource than its kind."""
    return binding.runs_pods or interpreter.may_run_to_completion(target_of(binding))


def binding_info_of(
    binding: Binding,
    workload: Workload,
    interpreter: Interpreter,
    settings: Settings,
    pause: Pause,
    options: SchedulerOptions,
) -> BindingInfo:
    traits = workload.traits or kind_traits(interpreter, binding)
    if workload.traits is None and workload.problem and traits.runs_to_completion:
        # Dividing an Indexed Job that could not be read would run its indexes twice.
        traits = msgspec.structs.replace(traits, indivisible=True)
    components = () if binding.has_replicas else binding.spec.components
    if components and workload.usual and not any(each.replicas for each in components):
        # It has been resumed, and its binding does not count its pods yet.
        traits = msgspec.structs.replace(traits, suspended=True)
    if workload.min_ready_seconds:
        # No new replica can be available sooner, so that time is no lack of progress.
        options = replace(options, move_timeout=options.move_timeout + workload.min_ready_seconds)
    volumes, retains = workload.volumes, workload.retains_replicas
    return BindingInfo(
        settings,
        volumes,
        retains,
        pause,
        options=options,
        traits=traits,
        progress=workload.progress,
        finished=workload.finished,
    )


def from_binding(binding: Binding, problem: str = "") -> Workload:
    """Without the workload itself. Give the `problem` if it exists but cannot be read."""
    spec, ask = binding.spec, tuple[Component, ...]()
    try:
        if binding.has_replicas:
            lone = spec.components[0].replica_requirements if spec.components else None
            question = _question(binding, {}, None, _tree(spec.replica_requirements or lone))
            return Workload(question, volumes=bool(problem), problem=problem)
        ask = tuple(
            Component(_question(binding, {}, None, _tree(part.replica_requirements)), part.replicas)
            for part in spec.components
            if part.replicas
        )
    except InputError as error:
        problem = f"spec.replicaRequirements.{error}"
    return Workload(ask, volumes=bool(problem), problem=problem)


async def workload_of(
    binding: Binding,
    tree: Tree,
    interpreter: Interpreter,
    fleet: Fleet,
    overrides: Sequence[OverridePolicy] = (),
) -> Workload:
    """`overrides` are those that select the workload, as `policy.overrides.selecting` gives."""
    try:
        traits = await interpreter.traits(tree)
        finished = (
            traits.runs_to_completion and await interpreter.progress(tree) is Progress.FINISHED
        )
        if not binding.runs_pods:
            return Workload(traits=traits, finished=finished)
        usual, _ = await _interpreted(binding, tree, interpreter)
    except RestowError as error:
        return from_binding(binding, str(error))
    variants: dict[str, Variant] = {}
    for clusters in overridden_alike(fleet, overrides):
        try:
            changed = await overridden(tree, overrides, fleet.clusters[fleet.index[clusters[0]]])
            variant = Variant(clusters, *await _interpreted(binding, changed, interpreter))
        except RestowError as error:
            variant = Variant(clusters, error)
        if variant.ask != usual:
            variants.update(dict.fromkeys(clusters, variant))
    asks = [usual, *(variant.ask for variant in variants.values())]
    labels, delay = find(tree, "metadata.labels") or {}, find(tree, "spec.minReadySeconds")
    return Workload(
        usual,
        variants,
        volumes=bool(claim_templates(tree)) or any(map(_has_volumes, asks)),
        retains_replicas=labels.get(RETAIN_REPLICAS) == "true",
        traits=traits,
        finished=finished,
        min_ready_seconds=delay if type(delay) is int and 0 < delay < 2**31 else 0,
    )


def requests_in(ask: WorkloadRequest | RestowError) -> list[EstimateRequest]:
    if isinstance(ask, RestowError):
        return []
    return [ask] if isinstance(ask, EstimateRequest) else [part.question for part in ask]


async def _interpreted(
    binding: Binding, tree: Tree, interpreter: Interpreter
) -> tuple[WorkloadRequest, ReplicaRequirements | None]:
    emptied = binding.runs_pods and not binding.is_workload
    if (binding.has_replicas or emptied) and (one := await interpreter.replicas(tree)):
        if one.template or one.requirements:
            question = _question(binding, tree, one.template, one.requirements)
            return question, convert(one.requirements or {}, ReplicaRequirements)
    elif parts := await interpreter.components(tree):
        asks = [_question(binding, tree, part.template, part.requirements) for part in parts]
        if not binding.has_replicas:
            whole = zip(asks, (part.replicas for part in parts), strict=True)
            return tuple(Component(ask, count) for ask, count in whole if count), None
        if len(asks) == 1:
            return asks[0], None
    return from_binding(binding).usual, None


def _question(
    binding: Binding, tree: Tree, template: Tree | None, requirements: Tree | None
) -> EstimateRequest:
    reference = binding.spec.resource
    question = request_of(tree, template, requirements, reference.namespace or "default")
    return msgspec.structs.replace(question, owner=Owner(reference.kind, reference.name))


def _tree(requirements: ReplicaRequirements | None) -> Tree | None:
    tree: Tree | None = msgspec.to_builtins(requirements)
    return tree


def overridden_alike(fleet: Fleet, overrides: Sequence[OverridePolicy]) -> list[tuple[str, ...]]:
    """The members that some rule concerns, grouped by which rules do."""
    if sum(len(policy.rules) for policy in overrides) > MAX_RULES:
        return [fleet.names] if fleet.names else []  # every member is refused alike
    masks = [
        fleet.matching(rule.target_cluster) | bool(policy.fault)
        for policy in overrides
        for rule in policy.rules
    ]
    groups: dict[bytes, list[str]] = {}
    for name, rules in zip(fleet.names, np.array(masks).T, strict=False):
        if rules.any():
            groups.setdefault(rules.tobytes(), []).append(name)
    return [tuple(names) for names in groups.values()]


def _has_volumes(ask: WorkloadRequest | RestowError) -> bool:
    return any(
        question.claim_templates
        or any(volume.persistent_volume_claim for volume in question.template.spec.volumes)
        for question in requests_in(ask)
    )
