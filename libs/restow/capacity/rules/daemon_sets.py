"""A DaemonSet runs one pod on each node, and its controller lets it onto troubled ones."""

from restow.capacity.cycle_state import Tally
from restow.capacity.store.pods import By


def apply(tally: Tally) -> None:
    assert tally.demand.question.owner
    pods, name = tally.contents.pods, tally.demand.question.owner.name
    own = pods.index.find(By.OWNER, (tally.demand.namespace, "DaemonSet", name))
    lacking = (pods.by_node(own) == 0).astype(int)
    tally.cap_nodes("daemon-set", name, lacking, "one pod for each node")
