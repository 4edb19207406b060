"""Move a CronJob, or any kind that starts jobs, so that no job is cut short or started twice."""

from restow.interpreter.fields import find
from restow.policy.tainting import eviction_time
from restow.propagator.informers.bindings import CachedBinding
from restow.propagator.informers.hub import Hub
from restow.propagator.informers.member import Copy, CopyContext, Member, Peers

JOBS_RUNNING = "it is suspended, and stays until the jobs that it started have finished"

_LOOK_AGAIN = 1.0


async def awaits_its_jobs(hub: Hub, case: CopyContext, bound: CachedBinding) -> bool:
    """Whether a copy that has lost its share would take a running job along if it went now."""
    if not case.copy or case.copy.is_deleting or case.eviction or not bound.may_shrink:
        return False
    tree = case.copy.item.tree()
    if not find(tree, "status.active") or find(tree, "spec.suspend") is None:
        return False
    return (await hub.interpreter.traits(tree)).starts_jobs


async def why_not_yet(
    hub: Hub, member: Member, peers: Peers, case: CopyContext, bound: CachedBinding
) -> str:
    """Why a new copy must wait for one that has lost its share, or nothing.

    A member with a NoExecute taint is not waited for, since the user has asked to fail over.
    """
    others = [] if case.copy else hub.whereabouts.get(case.ref, set()) - bound.members
    for name in sorted(others):
        peer, cluster = peers.connected.get(name), hub.cluster(name)
        copy = peer.copy(case.ref) if peer else None
        if not (peer and copy and cluster) or eviction_time(cluster, ())[1] or not _may_clash(copy):
            continue
        if not (await hub.interpreter.traits(case.source.tree())).starts_jobs:
            return ""
        member.queue.add_after(case.ref, _LOOK_AGAIN)
        remedy = "; if that member is down for good, give it a NoExecute taint"
        return f"waiting for the copy in {name} to stop{'' if peer.reachable else remedy}"
    return ""


def _may_clash(copy: Copy) -> bool:
    """Whether it may still start a job, or runs one that the next must not overlap."""
    tree = copy.item.tree()
    is_stopped = copy.is_deleting or find(tree, "spec.suspend") is True
    is_exclusive = find(tree, "spec.concurrencyPolicy") == "Forbid"
    return not is_stopped or (is_exclusive and bool(find(tree, "status.active")))
