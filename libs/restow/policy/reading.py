"""Read and validate policies. An unknown field makes a policy invalid, and is never dropped."""

from collections.abc import Iterable
from typing import TypeVar, cast

from msgspec.structs import replace

from restow.manifests.unknown_fields import unknown_fields
from restow.model.errors import InputError, blaming, quoted
from restow.model.policy import AnyPolicy, OverridePolicy, Overriders, Policy, ResourceSelector
from restow.model.policy_limits import MAX_SELECTORS, check_placement, check_rules, check_selectors
from restow.model.view import Json, decode

P = TypeVar("P", bound=AnyPolicy)

GROUP = "policy.karmada.io"


def read_policy(raw: Json, view: type[P]) -> P:
    """Decode a policy. If it is invalid, its `fault` says why."""
    policy = decode(raw, view)
    if isinstance(policy, Policy | OverridePolicy) and (cut := _oversized(policy)):
        return cast(P, cut)
    spec = {"spec": decode(raw, dict).get("spec")}
    try:
        if unknown := unknown_fields(spec, type(policy)):
            raise InputError(f"unknown field {', '.join(map(quoted, unknown[:10]))}")
        if isinstance(policy, Policy):
            _check_propagation(policy)
        if isinstance(policy, OverridePolicy):
            _check_override(policy)
    except InputError as error:
        return replace(policy, fault=str(error))
    return replace(policy, fault="")


def _oversized(policy: Policy | OverridePolicy) -> Policy | OverridePolicy | None:
    """If the policy exceeds a limit, keep only its selectors, so that it still holds its claims."""
    selectors = policy.spec.resource_selectors
    try:
        try:
            check_selectors(selectors)
        except InputError:
            selectors = _few(selectors, widen=isinstance(policy, OverridePolicy))
            raise
        if isinstance(policy, Policy):
            check_placement(policy.spec.placement)
        else:
            check_rules(policy)
    except InputError as error:
        spec = type(policy.spec)(resource_selectors=selectors)
        return replace(policy, spec=spec, fault=str(error))
    return None


def _few(selectors: Iterable[ResourceSelector], widen: bool) -> tuple[ResourceSelector, ...]:
    """Cut a list of selectors down to the limit.

    An override policy's are widened, or a copy would lose its overrides. A propagation policy's are
    narrowed, or it would claim the resources of another policy.
    """
    if widen:
        kept = {ResourceSelector(one.api_version, one.kind, one.namespace): 0 for one in selectors}
        return tuple(kept)[:MAX_SELECTORS]
    return tuple(one for one in selectors if one.label_selector is None)[:MAX_SELECTORS]


def _check_propagation(policy: Policy) -> None:
    spec = policy.spec
    if not spec.resource_selectors:
        raise InputError("spec.resourceSelectors: missing")
    _check_namespaces(policy, spec.resource_selectors)
    for field, value, choices in (
        ("preemption", spec.preemption, ("Always", "Never")),
        ("conflictResolution", spec.conflict_resolution, ("Abort", "Overwrite")),
        ("activationPreference", spec.activation_preference or "Lazy", ("Lazy",)),
    ):
        if value not in choices:
            raise InputError(f"spec.{field}: {quoted(value)} is not {' or '.join(choices)}")
    with blaming("spec.placement"):
        spec.placement.check()


def _check_override(policy: OverridePolicy) -> None:
    spec = policy.spec
    _check_namespaces(policy, spec.resource_selectors)
    if spec.override_rules and spec.overriders != Overriders():
        raise InputError("spec: give overrideRules or overriders, not both")


def _check_namespaces(policy: AnyPolicy, selectors: Iterable[ResourceSelector]) -> None:
    own = policy.metadata.namespace
    for index, selector in enumerate(selectors):
        if own and selector.namespace not in ("", own):
            raise InputError(
                f"spec.resourceSelectors[{index}].namespace: a {policy.kind} selects only in its "
                f"own namespace, {own}"
            )
