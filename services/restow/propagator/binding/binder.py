"""Decide which policy owns a resource, and create, update and delete its binding.

A binding is owned by its resource, so the hub's garbage collector deletes it with the resource.
After `--cascade=orphan` the collector only removes the owner reference. The binding thus shows how
the resource was deleted, even if no propagator was running at the time.
"""

import time

from restow.interpreter.operations import InterpretError
from restow.model.binding import MANAGED_BY, SOURCE, Binding
from restow.model.errors import InputError, RestowError
from restow.model.meta import Key
from restow.model.policy import Policy
from restow.model.traits import Progress
from restow.model.view import Tree
from restow.policy.bindings import bind, binding_name, with_claim, with_demand
from restow.policy.ownership import (
    DORMANT,
    MARKS,
    Ownership,
    PolicyClaim,
    claim_marks,
    decide_owner,
    read_claim,
)
from restow.propagator.binding.adoption import with_adopted
from restow.propagator.binding.eviction import Evictor
from restow.propagator.cluster.connections import Members
from restow.propagator.informers.hub import ORPHANED, OWNER, BindingDetails, CachedBinding, Hub
from restow.propagator.metrics import PREEMPTIONS
from restow.propagator.objects import Item, Ref, event_subject
from restow.propagator.queues import QueuesByKind
from restow.runtime.queue import StaleError

_RETRY_AFTER = 10.0
_REMEMBERED = 8
_DELETE_AGAIN_AFTER = 1.0
_KEPT_FOR_SUCCESSOR = 3600.0


class Binder:
    def __init__(self, hub: Hub, members: Members) -> None:
        self._hub, self._members = hub, members
        self._orphaned_at: dict[Ref, float] = {}
        self.queue = QueuesByKind("bindings")
        self.evictor = Evictor(hub, members, self.queue)

    async def reconcile(self, ref: Ref) -> None:
        hub = self._hub
        if not hub.resources.check_synced(ref, self.queue):
            return
        if item := hub.resources.living(ref):
            item = await hub.ledgers.put_back(ref, item)
        binding = hub.binding(ref)
        if binding and self._is_external(ref, item, binding):
            if item:  # another controller keeps this binding, but it still fails over
                await self.evictor.reconcile(ref, item, binding)
        elif binding and not (item and _belongs_to(binding, item)):
            self.evictor.forget(ref)
            if delay := await self._delete(ref, binding, is_replaced=item is not None):
                self.queue.add_after(ref, delay)
        elif item:
            self._orphaned_at.pop(ref, None)
            if binding and binding.details.owner_was_removed:  # the cached resource may be behind
                await hub.resources.confirm_living(ref, item.metadata.uid)
            if binding is None and not hub.initial_sync.check_done(ref, self.queue):
                return
            owner, item = await _claim(hub, ref, item, binding.view if binding else None)
            if binding := await self._bind(ref, item, owner, binding):
                await self.evictor.reconcile(ref, item, binding)
        else:
            self._orphaned_at.pop(ref, None)
            self.evictor.forget(ref)

    def _is_external(self, ref: Ref, item: Item | None, binding: CachedBinding) -> bool:
        """Whether another controller keeps the binding. We take it if a policy may select it."""
        candidates = self._hub.policies.candidates(ref, item.metadata.labels if item else {})
        is_wanted = candidates and MANAGED_BY not in binding.metadata.labels
        return not (binding.details.source_digest or is_wanted)

    async def _bind(
        self, ref: Ref, item: Item, owner: Policy | None, binding: CachedBinding | None
    ) -> CachedBinding | None:
        hub, cache = self._hub, self._hub.bindings_for(ref)
        existing = binding.tree() if binding else None
        if owner is None:
            wanted = existing and with_claim(existing, None)
        elif DORMANT in item.metadata.annotations or owner.fault or missing_overrides(hub, owner):
            wanted = existing and with_claim(existing, owner)
        else:
            try:
                wanted = await self._desired(ref, item, owner, existing)
            except (InterpretError, InputError) as error:
                message = f"Cannot apply {owner}: {error}"
                hub.events.record(item.event_subject, "ApplyPolicyFailed", message, warning=True)
                raise
        if wanted and _source_digest(wanted, item):
            wanted = _with_owner(wanted, item)
            if binding is None and await self._waits_for_members(ref, item):
                return None
            # Before the initial sync, a member that is not listed yet seems to have no copy.
            if hub.initial_sync.check_done(ref, self.queue) or binding is None:
                wanted = await with_adopted(hub, self._members, ref, item, binding, wanted)
        if wanted is None or wanted == existing:
            return binding
        write = hub.api.replace if binding else hub.api.create
        return cache.observe(await write(cache.watch.resource, wanted))

    async def _waits_for_members(self, ref: Ref, item: Item) -> bool:
        """Whether a new binding must wait until every member is listed, lest work run twice."""
        tree = item.tree()
        if not any((tree.get("status") or {}).values()) or self._members.are_all_listed(ref):
            return False
        interpreter = self._hub.interpreter
        traits = await interpreter.traits(tree)
        if traits.runs_to_completion:  # the hub gives a new Pod a status
            if await interpreter.progress(tree) is Progress.NOT_STARTED:
                return False
        elif not (traits.ordered or traits.starts_jobs):
            return False
        message = "It has lost its binding, and may be running in a member that does not answer"
        self._hub.events.record(item.event_subject, "WaitingForMembers", message, warning=True)
        self.queue.add_after(ref, _RETRY_AFTER)
        return True

    async def _desired(self, ref: Ref, item: Item, owner: Policy, existing: Tree | None) -> Tree:
        hub = self._hub
        subject, content = hub.resources.subject(ref, item), hub.content(item)
        demand = await hub.interpreter.demand(item.tree())
        is_same = existing is not None and _source_digest(existing, item) == content
        if existing and is_same and owner.spec.activation_preference == "Lazy":
            return with_claim(with_demand(existing, subject, demand), owner)
        reference = owner.spec.schedule_priority
        found = reference and hub.priority_classes.get(Key("", reference.priority_class_name))
        binding = bind(subject, owner, demand, existing, priority=found.value if found else None)
        if existing is None:
            cache, key = hub.bindings_for(ref), Key(ref.key.namespace, binding_name(subject))
            if error := cache.malformed.get(key):
                raise RestowError(f"the binding {key} cannot be read: {error}")
            binding["metadata"]["name"] = binding_name(subject, taken=key in cache)
        if not is_same:
            binding["metadata"]["annotations"][SOURCE] = content
            resource, meta = binding["spec"]["resource"], item.metadata
            resource.update(uid=meta.uid, resourceVersion=meta.resource_version)
        return binding

    async def _delete(self, ref: Ref, binding: CachedBinding, is_replaced: bool) -> float | None:
        """Delete the binding, or return the seconds after which to try again."""
        hub, details, uid = self._hub, binding.details, binding.view.spec.resource.uid
        members = binding.members
        has_copies = not all(self._members.lacks(name, ref) for name in members)
        if uid in details.orphaned:
            if has_copies or self._awaits_successor(ref, members):
                return _DELETE_AGAIN_AFTER if has_copies else 60
        elif hub.is_preserved(binding):
            if has_copies and not is_replaced:
                return _DELETE_AGAIN_AFTER
        elif details.owner_was_removed or uid in hub.orphaned:
            await hub.resources.confirm_gone(ref, uid)
            tree = with_claim(_orphaned(binding.tree(), details, uid), None)
            await hub.replace_binding(binding, tree)
            return _DELETE_AGAIN_AFTER
        await hub.resources.confirm_gone(ref, uid)
        await hub.delete(binding)  # only this version, since a newer one may have lost its owner
        return None

    def _awaits_successor(self, ref: Ref, members: set[str]) -> bool:
        """A new resource of the same name inherits the shares, and so adopts the orphaned pods."""
        since = self._orphaned_at.setdefault(ref, time.monotonic())
        clusters = filter(None, map(self._hub.cluster, members))
        is_recent = time.monotonic() - since < _KEPT_FOR_SUCCESSOR
        return is_recent and not any(cluster.deleting for cluster in clusters)


def missing_overrides(hub: Hub, policy: Policy) -> list[str]:
    return [
        name
        for name in policy.spec.dependent_overrides
        if not any(hub.overrides.get(Key(home, name)) for home in (policy.metadata.namespace, ""))
    ]


async def _claim(
    hub: Hub, ref: Ref, item: Item, binding: Binding | None
) -> tuple[Policy | None, Item]:
    """Write the owning policy's marks on the resource. Return the policy and the resource."""
    meta = binding.metadata if binding else None
    remembered = read_claim(meta.labels, meta.annotations) if meta else None
    subject = hub.resources.subject(ref, item)
    candidates = hub.policies.candidates(ref, subject.labels)
    ownership = decide_owner(subject, candidates, hub.preemption, remembered)
    if ownership.claim and ownership.changes:
        _require_visible(hub, ownership.claim)
    marks = claim_marks(owner := ownership.owner)
    if owner and binding is None and _is_dormant(hub, owner, item, ownership.changes):
        marks["annotations"][DORMANT] = hub.content(item)
    shown = {"labels": item.metadata.labels, "annotations": item.metadata.annotations}
    patch = {
        part: {key: marks[part].get(key) for key in MARKS if marks[part].get(key) != now.get(key)}
        for part, now in shown.items()
    }
    if any(patch.values()):
        item = await hub.resources.patch_metadata(ref, item, patch)
        _record_events(hub, ref, item, ownership)
    return owner, item


def _require_visible(hub: Hub, lost: PolicyClaim) -> None:
    """Never take a resource from a policy whose present state is unknown."""
    cache = hub.policies.caches[bool(lost.policy.namespace)]
    if lost.policy in cache.malformed or not cache.watch.live:
        raise StaleError(f"the present state of {lost} is unknown")


def _is_dormant(hub: Hub, owner: Policy, item: Item, is_new_claim: bool) -> bool:
    """Whether the resource has not changed since its Lazy policy claimed it."""
    if owner.spec.activation_preference != "Lazy":
        return False
    if DORMANT in item.metadata.annotations or not is_new_claim:
        return item.metadata.annotations.get(DORMANT) == hub.content(item)
    # Both versions are revisions of the hub's etcd, and times are too coarse to tell the order.
    return int(item.metadata.resource_version) < int(owner.metadata.resource_version)


def _record_events(hub: Hub, ref: Ref, item: Item, ownership: Ownership) -> None:
    owner, loser = ownership.owner, ownership.preempted
    if owner and loser:
        PREEMPTIONS.labels("success").inc()
        policies = (event_subject(each.api_version, each.kind, each) for each in (owner, loser))
        for subject in (item.event_subject, *policies):
            hub.events.record(subject, "PreemptPolicySucceed", f"{owner} took {ref} from {loser}")
    elif ownership.claim and ownership.changes:
        outcome = f"{owner} takes over" if owner else "what runs in members stays as it is"
        message = f"{ownership.claim} no longer selects it; {outcome}"
        hub.events.record(item.event_subject, "PolicyChanged", message)


def _source_digest(binding: Tree, item: Item) -> str | None:
    """The digest that the binding was made from, or None if it binds another uid."""
    is_its = binding["spec"]["resource"].get("uid") == item.metadata.uid
    return binding["metadata"].get("annotations", {}).get(SOURCE) if is_its else None


def _belongs_to(binding: CachedBinding, item: Item) -> bool:
    """Whether this is the resource's own binding, or one that --cascade=orphan left for it."""
    is_left_over = binding.view.spec.resource.uid in binding.details.orphaned
    return binding.is_of(item.metadata.uid) or is_left_over


def _with_owner(binding: Tree, item: Item | None) -> Tree:
    """A binding that preserves its copies gets no owner, since it must outlast the resource."""
    metadata = binding["metadata"]
    annotations = dict(metadata.get("annotations", {}))
    before = annotations.pop(OWNER, "")
    owners = [each for each in metadata.get("ownerReferences", ()) if each["uid"] != before]
    if item and not binding["spec"].get("preserveResourcesOnDeletion"):
        uid, kind = item.metadata.uid, item.resource
        owner = {"apiVersion": kind.api_version, "kind": kind.kind, "name": item.metadata.name}
        owners = [*(each for each in owners if each["uid"] != uid), owner | {"uid": uid}]
        annotations[OWNER] = uid
    changed = metadata | {"annotations": annotations, "ownerReferences": owners}
    return binding | {"metadata": {name: value for name, value in changed.items() if value}}


def _orphaned(binding: Tree, details: BindingDetails, uid: str) -> Tree:
    """Mark the binding so that every member leaves the pods of the resource with this uid."""
    binding = _with_owner(binding, None)
    uids = [*details.orphaned, uid][-_REMEMBERED:]
    binding["metadata"].setdefault("annotations", {})[ORPHANED] = ",".join(uids)
    return binding
