"""VolumeBinding, VolumeZone and VolumeRestrictions for the claims that all replicas share."""

from restow.capacity.cycle_state import CycleState
from restow.capacity.request import Inexactness
from restow.capacity.rules import provisioning
from restow.capacity.rules.provisioning import reachable_from
from restow.capacity.store.objects import SELECTED_NODE
from restow.capacity.store.pods import By
from restow.capacity.store.volumes import topology_of
from restow.model.storage import Claim, PersistentVolume


def apply(state: CycleState) -> None:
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
