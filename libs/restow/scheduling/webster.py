"""Divide replicas by weight with Webster's method, in time that does not grow with their number."""

import numpy as np

from restow.scheduling.fleet import Column


def webster(count: int, weights: Column, lots: Column, held: Column | None = None) -> Column:
    """As if each replica in turn went to the highest weight / (2 * share + 1).

    A tie goes to the smaller share, then to a replica that is `held` already, then by lot.
    While `count` is at most the sum of the weights, no share exceeds its weight.
    """
    shares = np.zeros(len(weights), np.int64)
    rows = np.flatnonzero(weights)
    if count <= 0 or not len(rows):
        return shares
    votes = weights[rows].astype(np.float64)
    # Rounding moves each share by at most a half, so the true divisor lies between these two.
    slack, parts = len(rows) / 2 + 1, votes / votes.sum()
    sure = (parts * max(count - slack, 0) + 0.5).astype(np.int64)
    open_seats = (parts * (count + slack) + 0.5).astype(np.int64) - sure
    owner = np.repeat(np.arange(len(rows)), open_seats)
    seat = np.arange(len(owner)) + (sure + open_seats - open_seats.cumsum())[owner]
    quotient = votes[owner] / (2 * seat + 1)

    left = count - int(sure.sum())
    bar = np.partition(quotient, -left)[-left]
    won, tied = quotient > bar, np.flatnonzero(quotient == bar)
    tied_rows = rows[owner[tied]]
    keys = [lots[tied_rows], *([] if held is None else [held[tied_rows] <= seat[tied]]), seat[tied]]
    won[tied[np.lexsort(keys)[: left - np.count_nonzero(won)]]] = True
    shares[rows] = sure + np.bincount(owner[won], minlength=len(rows))
    return shares


def capped_webster(count: int, weights: Column, caps: Column, lots: Column, held: Column) -> Column:
    """What a cap cuts off goes to the others. The sum falls short only if every cap is reached."""
    fixed = np.zeros(len(weights), np.int64)
    while True:
        shares = webster(count - int(fixed.sum()), weights, lots, held)
        over = shares > caps
        if not over.any():
            return fixed + shares
        fixed[over] = caps[over]
        weights = np.where(over, 0, weights)
