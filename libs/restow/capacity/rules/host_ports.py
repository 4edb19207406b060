"""NodePorts: only one pod on a node can use a host port on the same address."""

from restow.capacity.cycle_state import CycleState
from restow.capacity.pods.records import ANY_ADDRESS, HostPort
from restow.capacity.store.pods import By
from restow.model.errors import shorten


def apply(state: CycleState) -> None:
    pods, ports = state.store.pods, state.pod.shape.ports
    holders: set[int] = set()
    for port in ports:
        for number in pods.index.find(By.PORT, port[:2]) - holders:
            if any(_clash(port, other) for other in pods.index.records[number].shape.ports):
                holders.add(number)
    subject = shorten(",".join([f"{port.number}/{port.protocol}" for port in ports]), 60)
    unused = pods.by_node(holders) == 0
    state.cap_nodes("host-port", subject, unused.astype(int), f"host port {subject}")
    state.conflict_with(holders, state.store.nodes.each(), "")


def _clash(one: HostPort, other: HostPort) -> bool:
    return one[:2] == other[:2] and (
        one.address == other.address or ANY_ADDRESS in (one.address, other.address)
    )
