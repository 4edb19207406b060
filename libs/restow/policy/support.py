"""Warnings about the parts of a policy that have no effect, for its events and for `plan`."""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice

from restow.model.cluster import Cluster
from restow.model.errors import quoted, shorten
from restow.model.meta import Key
from restow.model.policy import OverridePolicy, Policy
from restow.model.policy_limits import affinities_in
from restow.model.settings import is_setting, read_settings
from restow.policy.ownership import GATE, Preemption
from restow.policy.selection import stays_on_hub

_MOST_NAMED = 10


def unsupported(policy: Policy, preemption: Preemption) -> Iterator[str]:
    spec = policy.spec
    if spec.association:
        yield "spec.association has no effect; use propagateDeps"
    if spec.failover and spec.failover.application is not None:
        yield "spec.failover.application is not supported: an unhealthy workload stays where it is"
    if spec.failover and spec.failover.cluster and spec.failover.cluster.state_preservation:
        yield "spec.failover.cluster.statePreservation is not supported: no state is carried over"
    if spec.preemption == "Always":
        if flaw := preemption.flaw(policy):
            yield f"it preempts nothing: {flaw}"
        elif not preemption.enabled:
            yield f"it preempts nothing: the gate {GATE} is off"
    for index, selector in enumerate(spec.resource_selectors):
        namespace = selector.namespace or policy.metadata.namespace
        if stays_on_hub(selector.api_version, selector.kind, namespace):
            yield f"spec.resourceSelectors[{index}] selects the hub's own objects, which stay there"


def unreadable_settings(policy: Policy | OverridePolicy) -> Iterator[str]:
    for problem in read_settings(policy.metadata.annotations).problems:
        yield f"metadata.annotations: {problem}"


def misplaced_settings(policy: Policy | OverridePolicy) -> Iterator[str]:
    for key in filter(is_setting, policy.metadata.labels):
        yield f"metadata.labels: {key} has no effect as a label; make it an annotation"
    if isinstance(policy, OverridePolicy):
        for key in filter(is_setting, policy.metadata.annotations):
            yield f"metadata.annotations: {key} has no effect on an override policy"


def unknown_clusters(
    policy: Policy | OverridePolicy, names: Collection[str], clusters: Collection[Cluster]
) -> Iterator[str]:
    """Warn of clusters that the policy names and the hub lacks. `names` are those of `clusters`."""
    if isinstance(policy, Policy):
        affinities = affinities_in(policy.spec.placement)
    else:
        affinities = [rule.target_cluster for rule in policy.rules]
    named = {name for each in affinities for name in (*each.cluster_names, *each.exclude)}
    if absent := sorted(name for name in named if name not in names):
        more = f" and {len(absent) - _MOST_NAMED} more" if len(absent) > _MOST_NAMED else ""
        yield f"the hub has no cluster {shorten(', '.join(absent[:_MOST_NAMED]), 600)}{more}"
    # A placement that matches no cluster shows in its bindings, but an override rule would not.
    if isinstance(policy, OverridePolicy):
        selective = (
            (index, each)
            for index, each in enumerate(affinities)
            if each.label_selector or each.field_selector
        )
        for index, affinity in islice(selective, _MOST_NAMED):
            if not any(map(affinity.matches, clusters)):
                field = f"spec.overrideRules[{index}]" if policy.spec.override_rules else "spec"
                yield f"{field}.targetCluster matches no cluster"


def unselectable(
    policy: Policy | OverridePolicy, index: int, served: bool, namespaced: bool
) -> str:
    """Why the selector at `index` can never find anything, by what the hub says of its kind."""
    selector = policy.spec.resource_selectors[index]
    if not served:
        cause = f"the hub does not serve {selector.kind} in {selector.api_version}"
    elif policy.metadata.namespace and not namespaced:
        cause = f"a {selector.kind} is in no namespace; use a Cluster{policy.kind}"
    else:
        return ""
    return f"spec.resourceSelectors[{index}]: {cause}"


def selects_nothing(policy: Policy | OverridePolicy, found: Sequence[bool | None]) -> list[str]:
    """Warn of selectors that match no resource. `found` has each one's result, or None to skip it.

    Policies often list kinds in case there are any. So a selector without a name is mentioned only
    if the policy finds nothing at all in that namespace.
    """
    policy_namespace, selectors = policy.metadata.namespace, policy.spec.resource_selectors
    places = [policy_namespace or selector.namespace for selector in selectors]
    settled = {place for place, finds in zip(places, found, strict=True) if finds}
    messages = []
    for index, (selector, place) in enumerate(zip(selectors, places, strict=True)):
        if found[index] is not False:
            continue
        if selector.name:
            cause = f"there is no {selector.kind} {quoted(str(Key(place, selector.name)))}"
        elif place not in settled and (place or not any(found)):
            settled.add(place)
            which = " with these labels" if selector.label_selector else ""
            where = f" in namespace {quoted(place)}" if place else ""
            cause = f"there is no {selector.kind}{which}{where}"
        else:
            continue
        messages.append(f"spec.resourceSelectors[{index}]: {cause}")
    return messages[:_MOST_NAMED]
