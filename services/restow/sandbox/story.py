"""The main story: a member loses a node, and its stuck replicas move to one with room."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby

from restow.kube.resources import DEPLOYMENTS, POLICIES
from restow.model.errors import RestowError
from restow.model.meta import Key
from restow.model.view import Tree
from restow.sandbox.fleet import LocalFleet
from restow.sandbox.observer import Frame, observing
from restow.sandbox.processes import until

MEMBERS = ("m1", "m2")
THRESHOLD = 2
WORKLOAD = Key("default", "web")
SHARES = [(6, 3), (4, 3), (4, 5)]

_CONTAINER = {"name": "web", "image": "web", "resources": {"requests": {"cpu": "1"}}}
DEPLOYMENT: Tree = {
    "metadata": WORKLOAD._asdict(),
    "spec": {
        "replicas": 9,
        "selector": {"matchLabels": {"app": WORKLOAD.name}},
        "template": {
            "metadata": {"labels": {"app": WORKLOAD.name}},
            "spec": {"containers": [_CONTAINER]},
        },
    },
}
POLICY: Tree = {
    "metadata": WORKLOAD._asdict(),
    "spec": {
        "resourceSelectors": [
            {"apiVersion": "apps/v1", "kind": "Deployment", "name": WORKLOAD.name}
        ],
        "placement": {
            "replicaScheduling": {
                "replicaSchedulingType": "Divided",
                "replicaDivisionPreference": "Weighted",
                "weightPreference": {"dynamicWeight": "AvailableReplicas"},
            }
        },
    },
}


@dataclass(frozen=True, slots=True)
class Outcome:
    shares: list[tuple[int, ...]]
    """Each value that the binding had, in order."""
    fewest_ready: int
    """The lowest number of ready pods since all of them were first ready."""
    moved_after: float
    """Seconds from the threshold to the last write."""


async def add_nodes(fleet: LocalFleet) -> None:
    for number in (1, 2, 3):
        await fleet.members["m1"].add_node(f"m1-node{number}", cpu=2)
    await fleet.members["m2"].add_node("m2-node1", cpu=3)


async def play(
    fleet: LocalFleet,
    narrate: Callable[[str], None] = lambda _: None,
    on_frame: Callable[[Frame], None] = lambda _: None,
) -> Outcome:
    """Play the story on a fleet that has its nodes and services. Raise unless it ends well."""
    async with observing(fleet, WORKLOAD, on_frame) as frames:

        async def settles_at(shares: tuple[int, ...]) -> None:
            def settled() -> bool:
                fleet.sandbox.check()
                return frames[-1].shares == frames[-1].ready == shares

            await until(settled, f"{spell(shares)} ready pods", 60)

        narrate("A Deployment asks for 9 replicas of 1 CPU. m1 has 6 CPUs and m2 has 3.")
        await fleet.hub.api.create(POLICIES, POLICY)
        await fleet.hub.api.create(DEPLOYMENTS, DEPLOYMENT)
        await settles_at(SHARES[0])
        whole = len(frames)
        narrate("m2 gains a node of 3 CPUs. Then a node of m1 breaks, with 2 pods on it.")
        await fleet.members["m2"].add_node("m2-node2", cpu=3)
        await fleet.members["m1"].break_node("m1-node3")
        await settles_at(SHARES[-1])

    history = [shares for shares, _ in groupby(frame.shares for frame in frames) if any(shares)]
    if history != SHARES:
        went, should = (", ".join(map(spell, each)) for each in (history, SHARES))
        raise RestowError(f"the binding went {went}, not {should}")
    after = frames[whole:]
    stuck_at = next(frame.at for frame in after if frame.members["m1"].unschedulable)
    moved_at = next(frame.at for frame in after if frame.shares == SHARES[-1])
    return Outcome(history, min(sum(f.ready) for f in after), moved_at - stuck_at - THRESHOLD)


def spell(shares: tuple[int, ...]) -> str:
    return "+".join(map(str, shares))
