"""The propagator of `hub_histories`: its real decisions, in the order in which it makes them."""

from restow.model.placement import Strategy
from restow.policy import parts
from restow.policy.adoption import ADOPTED, Running, adopt, is_known, origin_in, read_adopted
from restow.policy.eviction import EvictionContext, decide_eviction, evicted
from restow.policy.shares import is_replaced, may_shrink, replicas_to_keep
from tests.simulation.copies import Batch, Server


def adopt_unknown_copies(world):
    binding = world.binding
    adopted = read_adopted(world.tree["metadata"]["annotations"].get(ADOPTED, ""))
    found = {
        name: Running(copy.origin.share, getattr(copy, "available", 1), str(copy.origin))
        for name, copy in world.joined_copies.items()
        if adopted.get(name) != str(copy.origin)
        and not is_known(copy.origin, binding.metadata, world.cluster(name).metadata)
    }
    if found:
        empty = [
            name for name in binding.shares if name in world.joined and name not in world.copies
        ]
        world.write("adoption", adopt(world.tree, found, empty, world.now))


def follow_taints(world):
    binding = world.binding
    whole = {n for n, c in world.joined_copies.items() if c.available >= binding.shares.get(n, 0)}
    clusters = {name: world.cluster(name) for name in world.joined}
    situation = EvictionContext(
        clusters, world.now, whole, world.joined.keys() - world.copies.keys()
    )
    spec = evicted(world.tree["spec"], decide_eviction(binding, situation), world.now)
    if spec != world.tree["spec"]:
        world.relies_on_propagator = True
        world.write("eviction", world.tree | {"spec": spec})


def dispatch_server(world, name):
    binding, copy = world.binding, world.copies.get(name)
    share = binding.shares.get(name)
    if copy is None:
        if share is not None:
            copy = world.copies[name] = Server(world.new_uid(), None, world.min_ready_seconds)
            _send(world, name, copy, share)
        return
    evicting = any(task.from_cluster == name for task in binding.spec.graceful_eviction_tasks)
    if (share or 0) < copy.replicas and (evicting or not may_shrink(binding)):
        return
    keep = _to_keep(world, name, copy) if world.relies_on_propagator else 0
    with world.keeping_replicas(name):
        if share is not None:
            _send(world, name, copy, max(share, min(keep, copy.replicas)))
        elif not (keep or evicting):
            del world.copies[name]


def _to_keep(world, name, copy):
    binding, needed = world.binding, world.binding.spec.replicas
    available = {other: each.available for other, each in world.joined_copies.items()}
    if binding.spec.placement.strategy is not Strategy.DUPLICATED:
        return replicas_to_keep(needed, name, binding.shares, available)
    leaves = name not in binding.shares
    return (
        copy.available if leaves and not is_replaced(needed, name, binding.shares, available) else 0
    )


def _work(world):
    binding, run = world.binding, world.binding.state.run
    divided = binding.spec.placement.strategy is not Strategy.DUPLICATED
    counted = world.completions if binding.has_replicas else None
    return parts.JobWork(
        binding.shares,
        run.divided if run and run.parts else divided,
        counted,
        world.traits.indivisible,
    )


def run_lost_parts_again(world):
    """As the user asks for. After a restore, the hub cannot know that a vanished copy never ran."""
    for part in parts.lost_parts(world.ledger, world.joined):
        world.ledger = parts.given_up(world.ledger, _work(world), part, succeeded=0)
        if not world.binding.shares:
            world.bind(world.tree["spec"])


def dispatch_batch(world, name):
    binding, work = world.binding, _work(world)
    counted = work.completions
    seen = {other: _sighting(copy, counted) for other, copy in world.joined_copies.items()}
    ledger = parts.advance(world.ledger, work, name, seen, world.deleted.pop(name, None))
    world.ledger, copy = ledger, world.copies.get(name)
    step = parts.next_step(ledger, work, name, seen.get(name))
    if step is parts.CopyAction.SEND:
        part, wanted = ledger.latest(name), binding.spec.replicas
        if copy is None:
            copy = Batch(world.new_uid(), None, part.completions or world.completions)
            world.starting(name, copy)
        count = parts.replicas_for(ledger, work, part, wanted, copy.replicas)
        _send(world, name, copy, count if binding.has_replicas else 1)
    elif step is parts.CopyAction.REPLACE or (
        step is parts.CopyAction.MAY_DELETE and may_shrink(binding)
    ):
        world.deleted[name] = _sighting(copy, counted, is_deleting=True)
        world.removing(name)


def _sighting(copy, counted, **more):
    return parts.SeenCopy(
        copy.uid, copy.progress, counted and copy.completions, copy.status, **more
    )


def _send(world, name, copy, replicas):
    """As in the propagator, a copy's origin changes only when the copy is written."""
    share = world.binding.shares.get(name, 0)
    if copy.origin is None or (replicas, share) != (copy.replicas, copy.origin.share):
        copy.origin = origin_in(world.binding.metadata, world.cluster(name).metadata, share)
        copy.scale(replicas)
