"""Which of a placement's ordered affinity groups a binding is in, and whether that changed."""

from functools import lru_cache

from msgspec.structs import replace

from restow.model.binding import APPLIED_PLACEMENT, Binding
from restow.model.errors import InputError
from restow.model.placement import AffinityGroup, Placement
from restow.model.state import STATE_ANNOTATION, State
from restow.model.view import decode
from restow.scheduling.filters import placement_of, tiers_of
from restow.scheduling.fleet import Fleet


def placement_changed(binding: Binding) -> bool:
    """Since the last decision. As in Karmada, an edit of another affinity group is no change."""
    text = binding.metadata.annotations.get(APPLIED_PLACEMENT)
    if not text:
        return True
    new, old = placement_of(binding), _applied(text)
    if old is None or new == old:
        return False
    name = binding.status.affinity_name
    return (
        new.cluster_affinity != old.cluster_affinity
        or new.cluster_tolerations != old.cluster_tolerations
        or new.spread_constraints != old.spread_constraints
        or new.replica_scheduling != old.replica_scheduling
        or _named(new, name) is None
        or _named(new, name) != _named(old, name)
    )


def is_adopted(binding: Binding) -> bool:
    """Whether no scheduler gave its shares, so that they need not add up or fit the policy."""
    return bool(binding.spec.clusters) and APPLIED_PLACEMENT not in binding.metadata.annotations


def known_to_run(binding: Binding) -> bool:
    """Whether the propagator adopted these shares, which writes a state too, and not a person."""
    return is_adopted(binding) and STATE_ANNOTATION in binding.metadata.annotations


def as_applied(binding: Binding) -> Binding | None:
    """The binding under the placement of its last decision."""
    old = _applied(binding.metadata.annotations.get(APPLIED_PLACEMENT, ""))
    return replace(binding, spec=replace(binding.spec, placement=old)) if old else None


def current_group(binding: Binding, fleet: Fleet, state: State) -> int:
    """The status names it, but is written after the shares and so may be one step behind."""
    groups = placement_of(binding).cluster_affinities
    if len(groups) < 2:
        return 0
    name = state.move.group if state.move else binding.status.affinity_name
    named = next((at for at, group in enumerate(groups) if group.affinity_name == name), 0)
    if not known_to_run(binding) and (
        state.move or state.rebalanced is None or placement_changed(binding)
    ):
        return named
    held = fleet.named(binding.shares)
    for at in (named, *range(len(groups))):
        if (tiers_of(binding, fleet, groups[at])[held] >= 0).all():
            return at
    return named


def group_at(binding: Binding, index: int) -> AffinityGroup | None:
    groups = placement_of(binding).cluster_affinities
    return groups[index] if groups else None


def _named(placement: Placement, name: str) -> AffinityGroup | None:
    return next((one for one in placement.cluster_affinities if one.affinity_name == name), None)


@lru_cache(maxsize=4096)
def _applied(text: str) -> Placement | None:
    try:
        return decode(text.encode(), Placement)
    except InputError:
        return None
