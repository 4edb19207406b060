"""Put a binding's move in the terms of `step`, and a step's result back into shares.

The next shares on the way to a target, such that no ready replica goes before its time.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from restow.model.state import Shares, State
from restow.scheduling.context import SchedulingContext, is_divided
from restow.scheduling.filters import placement_of
from restow.scheduling.readiness import mixed_revisions, stopping


@dataclass(frozen=True, slots=True)
class MigrationProgress:
    """Where a move stands. A cluster that a mapping does not name has 0."""

    origin: Shares
    kept: Shares
    """What has been in place since the origin. Replicas above it are new."""
    shares: Shares
    target: Shares
    ready: Shares
    room: Shares | None = None
    """How far each share may rise now. None for no limit."""
    rolling: Collection[str] = ()
    """Sources that would lose more than is taken from them: in a rollout, or indivisible."""
    stopping: Shares = field(default_factory=dict)
    copies: bool = False
    """Each share is a whole copy, and no ready one goes until all that replace it are ready."""
    paused: bool = False
    """Finish what has begun, and begin nothing."""
    fits: Shares | None = None
    """The room that stopping a replica depends on, where the strategy itself ignores room."""
    most_surplus: int | None = None
    """How far the shares may add up to more than the target's. None for no limit."""

    @property
    def total(self) -> int:
        return sum(self.target.values())

    @property
    def sources(self) -> list[str]:
        """The clusters above their target, those with most replicas that are not ready first."""
        above = [name for name, share in self.shares.items() if share > self.target.get(name, 0)]
        return sorted(above, key=lambda name: (self.ready.get(name, 0) - self.shares[name], name))

    @property
    def awaited(self) -> Shares:
        """The replicas that this move has added and that are not ready yet."""
        return {
            name: count
            for name, share in self.shares.items()
            if share > self.kept.get(name, 0)
            and (count := min(share, self.target.get(name, 0)) - self.ready.get(name, 0)) > 0
        }

    @property
    def short_of_room(self) -> bool:
        return any(
            self.shares.get(name, 0) + n < self.target[name] for name, n in self.starts().items()
        )

    def rises(self) -> Shares:
        """How far each share can rise toward its target now."""
        wanted = {name: share - self.shares.get(name, 0) for name, share in self.target.items()}
        return {
            name: count if self.room is None else min(count, self.room.get(name, 0))
            for name, count in sorted(wanted.items())
            if count > 0
        }

    def starts(self) -> Shares:
        """The rises whose pods would find a place."""
        fits, rises = self.fits, self.rises()
        return rises if fits is None else {n: min(rises[n], fits.get(n, 0)) for n in rises}


def surge(way: MigrationProgress) -> Shares:
    """Add at the destinations, and remove at the sources only what is ready twice."""
    missing = way.total - sum(way.shares.values())
    most = 0 if way.paused else way.most_surplus
    shares = add(way.shares, way.rises() if most is None else take(way.rises(), missing + most))
    surplus = sum(way.ready.values()) - way.total
    if way.copies and not way.target.keys() <= way.ready.keys():
        surplus = -1
    arrived = not way.awaited and not way.rises()
    for name in way.sources:
        goal, ready = way.target.get(name, 0), way.ready.get(name, 0)
        if surplus >= 0:
            keep = ready - surplus
        else:
            keep = ready if arrived else max(ready, min(way.kept.get(name, 0), shares[name]))
        if keep <= goal or name not in way.rolling:
            shares[name] = max(keep, goal)
            surplus -= max(ready - shares[name], 0)
    return shares


def relay(way: MigrationProgress) -> Shares:
    """Stop one replica, start its successor once it is gone, and wait until that is ready."""
    missing = way.total - sum(way.shares.values())
    if missing > 0:
        free = missing - sum(way.stopping.values())
        return add(way.shares, fill_up([way.starts(), way.rises()], free))
    if missing < 0 and not way.copies:
        return lower(way, -missing, anywhere=True)
    if missing < 0 and not way.rises():
        return surge(way)
    if not any(way.starts().values()):
        return way.shares
    if missing < 0:
        return lower(way, -missing)
    if way.paused or way.awaited or way.stopping:
        return way.shares
    unready_at_source = any(way.ready.get(name, 0) < way.shares[name] for name in way.sources)
    all_ready = sum(way.ready.values()) >= way.total
    return lower(way, 1) if all_ready or unready_at_source else way.shares


def scale(way: MigrationProgress) -> Shares:
    """Reach the target's total and move nothing."""
    missing = way.total - sum(way.shares.values())
    if missing < 0:
        return lower(way, -missing, anywhere=True)
    return add(way.shares, fill_up([way.starts(), way.rises()], missing))


def lower(way: MigrationProgress, count: int, *, anywhere: bool = False) -> Shares:
    """Take replicas from the sources, first those that are not ready.

    A scale-down takes those that are not ready `anywhere` before one that is.
    """
    above = {name: way.shares[name] - way.target.get(name, 0) for name in way.sources}
    unready = {name: share - way.ready.get(name, 0) for name, share in way.shares.items()}
    at_sources = {name: min(above[name], unready[name]) for name in above}
    dropped = fill_up([at_sources, unready if anywhere else {}, above], count)
    return {name: share - dropped.get(name, 0) for name, share in way.shares.items()}


def take_back(way: MigrationProgress, total: int, rest: Iterable[Shares] = ()) -> Shares:
    """Keep what is ready, return the others to where they came from, and make up from `rest`."""
    home = {name: min(share, way.origin.get(name, 0)) for name, share in way.shares.items()}
    ready_at_home = {name: min(share, way.ready.get(name, 0)) for name, share in home.items()}
    return fill_up([ready_at_home, way.ready, home, way.origin, *rest], total)


def fill_up(levels: Iterable[Shares], total: int) -> Shares:
    """Raise shares to each level in turn, until they add up to `total`."""
    shares: Shares = {}
    for level in levels:
        steps = {name: share - shares.get(name, 0) for name, share in sorted(level.items())}
        shares = add(shares, take(steps, total - sum(shares.values())))
    return shares


def take(offers: Shares, count: int) -> Shares:
    """Up to `count` in all, from each offer in turn."""
    taken = {}
    for name, offer in offers.items():
        if (part := min(offer, count)) > 0:
            taken[name], count = part, count - part
    return taken


def add(shares: Shares, more: Shares) -> Shares:
    return shares | {name: shares.get(name, 0) + count for name, count in more.items()}


def way_to(context: SchedulingContext, state: State, target: Shares) -> MigrationProgress:
    binding, fleet, shares = context.binding, context.fleet, context.shares
    traits = context.info.traits
    origin = context.returnable(state.move.origin if state.move else shares)
    kept = state.move.kept if state.move else shares
    beyond = stopping(binding, fleet, state, context.now) if traits.ordered else {}
    ready = {name: count for name, count in context.ready.items() if name in shares}
    room = fleet.shares(context.room.total * (fleet.named(target) & fleet.ready))
    if is_divided(binding):
        at_once = shares.keys() if context.whole else mixed_revisions(binding, traits)
        way = MigrationProgress(origin, kept, shares, target, ready, None, at_once, beyond)
        if state.move and state.move.one_by_one:
            way = replace(way, most_surplus=1)
        if placement_of(binding).strategy.uses_room:
            return replace(way, room=room)
        reachable = fleet.shares(fleet.column(target) * fleet.ready)
        return replace(way, room=reachable, fits=room if traits.ordered else None)

    # A copy moves as one replica would. Those that stay take no part, unless none is ready.
    full = max(context.replicas, 1) if binding.has_replicas else 1
    whole = {name for name in shares if ready[name] >= (full if name in target else 1)}
    staying = kept.keys() & target.keys() & shares.keys()
    if staying and staying == target.keys() and not staying & whole:
        staying.remove(min(staying))

    def copies(names: Shares) -> Shares:
        return {name: 1 for name in names if name not in staying}

    ready = {name: 1 for name in copies(shares) if name in whole}
    return MigrationProgress(
        copies(origin),
        copies(kept),
        copies(shares),
        copies(target),
        ready,
        stopping=copies(beyond),
        copies=True,
        fits={n: int(room[n] >= full) for n in room} if traits.ordered else None,
    )


def shares_after(
    context: SchedulingContext, target: Shares, way: MigrationProgress, stepped: Shares
) -> Shares:
    binding = context.binding
    if is_divided(binding):
        empty = {name: 0 for name, share in target.items() if not share}
        return empty | {name: share for name, share in stepped.items() if share}
    full = context.replicas if binding.has_replicas else 0
    shares = {name: share for name, share in target.items() if name not in way.target}
    for name in (name for name, count in stepped.items() if count):
        ready = context.fleet.ready[context.fleet.index[name]]
        present = full if ready else min(context.shares.get(name, full), full)
        shares[name] = target.get(name, present)
    return shares
