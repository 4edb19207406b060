"""Claims that all replicas share: where their volumes can be reached, and by how many pods."""

from restow.capacity.cycle_state import Tally
from restow.capacity.rules import provisioning
from restow.capacity.rules.provisioning import reachable_from
from restow.capacity.store.objects import SELECTED_NODE
from restow.capacity.store.pods import By
from restow.capacity.store.volumes import place_of
from restow.model.storage import Claim, PersistentVolume


def apply(tally: Tally) -> None:
    for name in tally.demand.claims:
        claim = tally.contents.objects.named(Claim, tally.demand.namespace).get(name)
        if claim is None:
            tally.doubt("missing-object", f"the claim {name} is not in the member yet")
        elif claim.metadata.deletion_timestamp:
            tally.cap_total("volume", name, 0, f"the claim {name} is being deleted")
        elif claim.status.phase == "Lost":
            tally.cap_total("volume", name, 0, f"the claim {name} has lost its volume")
        else:
            _reach(tally, claim)
            if "ReadWriteOncePod" in claim.spec.access_modes:
                _one_pod(tally, name)


def _reach(tally: Tally, claim: Claim) -> None:
    name, nodes = claim.metadata.name, tally.contents.nodes
    if not claim.spec.volume_name:
        if node := claim.metadata.annotations.get(SELECTED_NODE):
            tally.keep("volume", name, nodes.named([node]), f"{name} is being made for {node}")
            tally.doubt("unbound-claim", f"the claim {name} has no volume yet")
        else:
            provisioning.shared(tally, claim)
    elif volume := tally.contents.objects.named(PersistentVolume).get(claim.spec.volume_name):
        reachable = reachable_from(nodes, place_of(volume))
        tally.keep("volume", name, reachable, f"cannot reach the volume of {name}")
    else:
        tally.doubt("missing-object", f"the volume of the claim {name} is not in the member yet")


def _one_pod(tally: Tally, name: str) -> None:
    pods = tally.contents.pods
    users = pods.index.find(By.CLAIM, (tally.demand.namespace, name))
    taken = pods.by_node(users)[tally.present].any() or tally.waiting_pods(users)
    message = f"the claim {name} serves one pod" + (", and is taken" if taken else "")
    tally.cap_total("single-pod-volume", name, 0 if taken else 1, message)
