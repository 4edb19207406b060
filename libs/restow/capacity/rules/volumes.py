"""VolumeBinding, VolumeZone and VolumeRestrictions.

A claim is shared by all replicas, or is each one's own: a volumeClaimTemplate or ephemeral volume.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import count

import numpy as np

from restow.capacity.admission import limit_range
from restow.capacity.cycle_state import CycleState
from restow.capacity.request import Inexactness, Owner
from restow.capacity.rules import provisioning
from restow.capacity.rules.provisioning import reachable_from
from restow.capacity.store.cluster import ClusterStore
from restow.capacity.store.containers import bits_of, linked
from restow.capacity.store.objects import SELECTED_NODE
from restow.capacity.store.pods import By
from restow.capacity.store.volumes import topology_of
from restow.model.meta import Key
from restow.model.storage import Claim, PersistentVolume

_POD_NAME = "statefulset.kubernetes.io/pod-name"


def apply_shared(state: CycleState) -> None:
    for name in state.pod.claims:
        claim = state.store.objects.named(Claim, state.pod.namespace).get(name)
        if claim is None:
            state.inexact += (Inexactness.missing(f"the claim {name}"),)
        elif claim.metadata.deletion_timestamp:
            state.cap_total("volume", name, 0, f"the claim {name} is being deleted")
        elif claim.status.phase == "Lost":
            state.cap_total("volume", name, 0, f"the claim {name} has lost its volume")
        else:
            _filter_by_volume(state, claim)
            if "ReadWriteOncePod" in claim.spec.access_modes:
                _one_pod(state, name)


def _filter_by_volume(state: CycleState, claim: Claim) -> None:
    name, nodes = claim.metadata.name, state.store.nodes
    if not claim.spec.volume_name:
        if node := claim.metadata.annotations.get(SELECTED_NODE):
            state.keep("volume", name, nodes.named([node]), f"{name} is being made for {node}")
            state.mark_inexact("unbound-claim", f"the claim {name} has no volume yet")
        else:
            provisioning.shared(state, claim)
    elif volume := state.store.objects.named(PersistentVolume).get(claim.spec.volume_name):
        reachable = reachable_from(nodes, topology_of(volume))
        state.keep("volume", name, reachable, f"cannot reach the volume of {name}")
    else:
        state.inexact += (Inexactness.missing(f"the volume of the claim {name}"),)


def _one_pod(state: CycleState, name: str) -> None:
    pods = state.store.pods
    users = pods.index.find(By.CLAIM, (state.pod.namespace, name))
    taken = pods.by_node(users)[state.present].any() or state.waiting_pods(users)
    message = f"the claim {name} serves one pod" + (", and is taken" if taken else "")
    state.cap_total("single-pod-volume", name, 0 if taken else 1, message)


def apply_own(state: CycleState) -> None:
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
