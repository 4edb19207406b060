"""Let go of a deleted Cluster on a Karmada hub.

Karmada deletes the copies there at once, and keeps the Cluster until no binding names it. So
nothing is gained by waiting for replacements, and the write must not be refused.
"""

from dataclasses import replace

from msgspec.structs import replace as with_fields

from restow.migration.decision import Decision
from restow.migration.strategies import fill_up
from restow.model.binding import Binding
from restow.scheduling.context import is_divided
from restow.scheduling.fleet import Fleet
from restow.scheduling.triggers import lost_clusters


def without_unjoined(binding: Binding, fleet: Fleet) -> Binding:
    """The same object if it has no share in such a cluster."""
    if not ((lost := lost_clusters(binding, fleet)) and fleet.run_by_karmada):
        return binding
    clusters = tuple(one for one in binding.spec.clusters if one.name not in lost)
    return with_fields(binding, spec=with_fields(binding.spec, clusters=clusters))


def within_former_usage(binding: Binding, decision: Decision) -> Decision:
    """A FederatedResourceQuota accepts a write that uses no more. Any growth is a second write."""
    old, new = binding.shares, decision.shares
    if is_divided(binding):
        if sum(new.values()) <= sum(old.values()):
            return decision
        kept = {name: min(share, old.get(name, 0)) for name, share in new.items()}
        shares = {name: 0 for name in new if name in old} | fill_up([kept, new], sum(old.values()))
    else:
        names = sorted(new, key=lambda name: name not in old)[: len(old)]
        shares = {name: min(new[name], old.get(name, min(old.values()))) for name in names}
    return decision if shares == new else replace(decision, shares=shares)
