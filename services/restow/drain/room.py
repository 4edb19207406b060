"""Ask the capacity engine which pods have nowhere to go on the nodes that remain."""

from collections.abc import Collection
from itertools import chain

from msgspec.structs import replace

from restow.capacity.inventory import Inventory
from restow.capacity.placing import stranded
from restow.capacity.request import Estimate, EstimateRequest
from restow.drain.checks import daemon_set_of
from restow.drain.cluster import pods_on
from restow.drain.options import Options
from restow.drain.plan import PodPlan
from restow.drain.progress import Progress
from restow.kube.api import Api
from restow.kube.errors import KubeError
from restow.kube.listing import list_objects
from restow.kube.resources import PODS
from restow.member.live import Member
from restow.model.meta import Key
from restow.model.pod import Pod
from restow.runtime.tasks import each


async def check_room(
    api: Api, plans: dict[str, list[PodPlan]], options: Options, progress: Progress
) -> bool:
    """Note the pods without room in `progress`. False if the drain may not start."""
    moving = {entry.key for entries in plans.values() for entry in entries if _comes_back(entry)}
    try:
        without_room = await _pods_without_room(api, moving, plans) if moving else {}
    except KubeError as error:
        if options.require_room:
            raise KubeError(f"--require-room: cannot check for room: {error}") from None
        progress.tell("", None, "unchecked", f"cannot check for room: {error}", warning=True)
        return True
    for node in plans:
        for pod in progress.of_node(node).pods:
            if why := without_room.get(pod.key):
                progress.put(node, replace(pod, no_room=why))
                progress.tell(node, pod.key, "no room", why, warning=True)
    if without_room and options.require_room:
        for node in plans:
            progress.node(node, "failed", f"--require-room: pods without room: {len(without_room)}")
        return False
    return True


def _comes_back(entry: PodPlan) -> bool:
    """Whether a controller will make another pod, which needs room elsewhere."""
    pod = entry.pod
    runs = not (pod.finished or pod.terminating or entry.check.action == "ignore")
    return runs and pod.metadata.controller is not None and not daemon_set_of(pod)


async def _pods_without_room(
    api: Api, moving: Collection[Key], nodes: Collection[str]
) -> dict[Key, str]:
    member = Member(api, inventory := Inventory())
    await member.load()
    # `load` keeps no pod names, so the pods of the drained nodes are listed and added again.
    for identity in list(inventory.pod_identities()):
        if (found := inventory.pods.get(identity)) and found[0] in nodes:
            inventory.remove_pod(identity)
    listed = await each(
        nodes, lambda node: list_objects(api, PODS, Pod, pods_on(node, recent=True))
    )
    for pod in chain(*listed):
        inventory.put(pod)
    pods = [pod for pod in chain(*listed) if pod.metadata.key in moving]
    requests = (EstimateRequest(pod.template, pod.metadata.namespace) for pod in pods)
    if doubts := member.mark_forbidden(Estimate(0), *requests).inexactness:
        raise KubeError("; ".join(doubt.message for doubt in doubts))
    return {key: _why(estimate) for key, estimate in stranded(inventory, pods, nodes).items()}


def _why(estimate: Estimate) -> str:
    binding = [reason.message for reason in estimate.reasons if reason.binds]
    return "; ".join(binding) or "no other node can take it"
