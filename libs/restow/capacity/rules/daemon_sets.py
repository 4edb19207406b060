"""A DaemonSet runs one pod on each node, so only the nodes without its pod have room."""

from restow.capacity.cycle_state import CycleState
from restow.capacity.store.pods import By


def apply(state: CycleState) -> None:
    assert state.pod.request.owner
    pods, name = state.store.pods, state.pod.request.owner.name
    own = pods.index.find(By.OWNER, (state.pod.namespace, "DaemonSet", name))
    lacking = (pods.by_node(own) == 0).astype(int)
    state.cap_nodes("daemon-set", name, lacking, "one pod for each node")
