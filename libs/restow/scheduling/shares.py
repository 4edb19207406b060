"""Arithmetic on shares: add them, take from them, and divide replicas by weight."""

from collections.abc import Iterable

import numpy as np

from restow.model.state import Shares
from restow.scheduling.fleet import Column


def add(shares: Shares, more: Shares) -> Shares:
    return shares | {name: shares.get(name, 0) + count for name, count in more.items()}


def take(offers: Shares, count: int) -> Shares:
    """Take up to `count` replicas in all, using up each cluster's offer before the next."""
    taken = {}
    for name, offer in offers.items():
        if (part := min(offer, count)) > 0:
            taken[name], count = part, count - part
    return taken


def fill_up(levels: Iterable[Shares], total: int) -> Shares:
    """Raise shares from zero to each level in turn, until they add up to `total`."""
    shares: Shares = {}
    for level in levels:
        steps = {name: share - shares.get(name, 0) for name, share in sorted(level.items())}
        shares = add(shares, take(steps, total - sum(shares.values())))
    return shares


def webster(count: int, weights: Column, tie_breaker: Column, held: Column | None = None) -> Column:
    """Divide `count` replicas by Webster's method, in time that does not grow with `count`.

    The result is as if each replica in turn went to the highest weight / (2 * share + 1). A tie
    goes to the smaller share, then to a replica that is `held` already, then by `tie_breaker`.
    While `count` is at most the sum of the weights, no share exceeds its weight.
    """
    shares = np.zeros(len(weights), np.int64)
    rows = weights.nonzero()[0]
    if count <= 0 or not len(rows):
        return shares
    votes = weights[rows].astype(np.float64)
    # Rounding moves each share by at most a half, so the true divisor lies between these two.
    slack, parts = len(rows) / 2 + 1, votes / votes.sum()
    sure = (parts * max(count - slack, 0) + 0.5).astype(np.int64)
    open_seats = (parts * (count + slack) + 0.5).astype(np.int64) - sure
    owner = np.arange(len(rows)).repeat(open_seats)
    seat = np.arange(len(owner)) + (sure + open_seats - open_seats.cumsum())[owner]
    quotient = votes[owner] / (2 * seat + 1)

    left = count - int(sure.sum())
    bar = np.partition(quotient, -left)[-left]
    won, tied = quotient > bar, (quotient == bar).nonzero()[0]
    tied_rows = rows[owner[tied]]
    is_new = [] if held is None else [held[tied_rows] <= seat[tied]]
    keys = [tie_breaker[tied_rows], *is_new, seat[tied]]
    won[tied[np.lexsort(keys)[: left - np.count_nonzero(won)]]] = True
    shares[rows] = sure + np.bincount(owner[won], minlength=len(rows))
    return shares


def capped_webster(
    count: int, weights: Column, caps: Column, tie_breaker: Column, held: Column
) -> Column:
    """Divide by weight, and give what exceeds one cluster's cap to the clusters below theirs."""
    fixed = np.zeros(len(weights), np.int64)
    while True:
        shares = webster(count - int(fixed.sum()), weights, tie_breaker, held)
        over = shares > caps
        if not over.any():
            return fixed + shares
        fixed[over] = caps[over]
        weights = np.where(over, 0, weights)
