"""VolumeBinding for each replica's own claims: volumeClaimTemplates and ephemeral volumes."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import count

import numpy as np

from restow.capacity.admission import limit_range
from restow.capacity.cycle_state import CycleState
from restow.capacity.request import Owner
from restow.capacity.rules import provisioning
from restow.capacity.rules.provisioning import reachable_from
from restow.capacity.store.cluster import ClusterStore
from restow.capacity.store.containers import bits_of, linked
from restow.capacity.store.volumes import topology_of
from restow.model.meta import Key
from restow.model.storage import Claim, PersistentVolume

_POD_NAME = "statefulset.kubernetes.io/pod-name"


def apply(state: CycleState) -> None:
    objects = state.store.objects
    by_class, kept = defaultdict(list), [*_kept_volumes(state)]
    for claim in state.pod.own_claims:
        by_class[state.store.attachments.class_name(claim)].append(claim)
        state.total_limits += limit_range.claim_refusals(objects, state.pod.namespace, claim)
    for name, claims in by_class.items():
        where = [topology_of(v) for each in kept for v in each if v.spec.storage_class_name == name]
        provisioning.own(state, claims, where)
    state.kept_volumes = kept


def apply_kept(state: CycleState) -> None:
    """Stops the count at the first StatefulSet replica with no room beside its existing volumes.

    This reads the room on each node, so it must run after every other rule.
    """
    if not state.kept_volumes:
        return
    state.mark_inexact("kept-claims", "the next replicas are tied to the volumes that they have")
    nodes, room = state.store.nodes, state.fit * state.feasible_nodes()
    earlier: Counter[int] = Counter()
    for index, volumes in enumerate(state.kept_volumes):
        mask = np.logical_and.reduce([reachable_from(nodes, topology_of(each)) for each in volumes])
        bits = bits_of(mask)
        if room[mask].sum() <= sum(claims for other, claims in earlier.items() if other & bits):
            state.cap_total("volume", "", index, "no room beside the next replica's volumes")
            return
        earlier[bits] += 1


def _kept_volumes(state: CycleState) -> Iterator[list[PersistentVolume]]:
    request, store = state.pod.request, state.store
    if not (request.owner and request.claim_templates):
        return
    claims = store.objects.named(Claim, request.namespace)
    volumes = store.objects.named(PersistentVolume)
    for pod_name in _next_pods(store, request.namespace, request.owner):
        names = []
        for each in request.claim_templates:
            key = Key(request.namespace, f"{each.metadata.name}-{pod_name}")
            bound = claims[key.name].spec.volume_name if key.name in claims else ""
            names.append(bound or min(linked(store.free_volumes.prebound, key), default=""))
        if not (found := [volumes[name] for name in names if name in volumes]):
            return
        yield found


def _next_pods(store: ClusterStore, namespace: str, owner: Owner) -> Iterator[str]:
    """Yields the names of a StatefulSet's next pods. It fills gaps in its ordinals first."""
    records = store.records_of(namespace, owner)
    named = {each.label(_POD_NAME) for each in records}
    for ordinal in count(sum(records.values()) if None in named else 0):
        if (name := f"{owner.name}-{ordinal}") not in named:
            yield name
