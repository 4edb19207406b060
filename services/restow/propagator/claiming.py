"""Settle which policy owns a resource, and write its claim there."""

from restow.model.binding import Binding
from restow.model.policy import Policy
from restow.policy.claims import DORMANT, MARKS, Claim, claim_marks, read_claim
from restow.policy.ownership import Ownership, decide_owner
from restow.propagator.hub import Hub
from restow.propagator.metrics import PREEMPTIONS
from restow.propagator.objects import Item, Ref, event_subject
from restow.runtime.queue import StaleError


async def claim(
    hub: Hub, ref: Ref, item: Item, binding: Binding | None
) -> tuple[Policy | None, Item]:
    """Gives the owner, and the resource as it is with that claim."""
    meta = binding.metadata if binding else None
    remembered = read_claim(meta.labels, meta.annotations) if meta else None
    subject = hub.resources.subject(ref, item)
    near = hub.policies.near(ref, subject.labels)
    ownership = decide_owner(subject, near, hub.preemption, remembered)
    if ownership.claim and ownership.changes:
        await _confirm_loss(hub, ownership.claim)
    marks = claim_marks(owner := ownership.owner)
    if owner and binding is None and _sleeps(hub, owner, item, ownership.changes):
        marks["annotations"][DORMANT] = hub.content(item)
    shown = {"labels": item.metadata.labels, "annotations": item.metadata.annotations}
    patch = {
        part: {key: marks[part].get(key) for key in MARKS if marks[part].get(key) != now.get(key)}
        for part, now in shown.items()
    }
    if any(patch.values()):
        version = item.metadata.resource_version
        written = await hub.api.patch(item.resource, ref.key, {"metadata": patch}, version=version)
        item = hub.resources.caches[ref.kind].observe(written)
        _announce(hub, ref, item, ownership)
    return owner, item


async def _confirm_loss(hub: Hub, lost: Claim) -> None:
    """A claim is not taken from a policy that we cannot see as it is."""
    watch = hub.policies.caches[bool(lost.policy.namespace)].watch
    if hub.policies.is_malformed(lost.policy) or not watch.live:
        raise StaleError(f"cannot see {lost}")


def _sleeps(hub: Hub, owner: Policy, item: Item, is_new_claim: bool) -> bool:
    """Whether a Lazy policy has yet to see the resource change."""
    if owner.spec.activation_preference != "Lazy":
        return False
    if DORMANT in item.metadata.annotations or not is_new_claim:
        return item.metadata.annotations.get(DORMANT) == hub.content(item)
    # Both versions are revisions of the hub's etcd, and times are too coarse to tell the order.
    return int(item.metadata.resource_version) < int(owner.metadata.resource_version)


def _announce(hub: Hub, ref: Ref, item: Item, ownership: Ownership) -> None:
    owner, loser = ownership.owner, ownership.preempted
    if owner and loser:
        PREEMPTIONS.labels("success").inc()
        policies = (event_subject(each.api_version, each.kind, each) for each in (owner, loser))
        for subject in (item.event_subject, *policies):
            hub.events.record(subject, "PreemptPolicySucceed", f"{owner} took {ref} from {loser}")
    elif ownership.claim and ownership.changes:
        heir = f"{owner} takes over" if owner else "what runs in members stays as it is"
        message = f"{ownership.claim} no longer selects it; {heir}"
        hub.events.record(item.event_subject, "PolicyChanged", message)
