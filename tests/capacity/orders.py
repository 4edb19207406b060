"""Try every order in which pods can be placed, one at a time, to find the true range of a count."""

from functools import cache

import numpy as np

from restow.capacity.admission.chain import admit
from restow.capacity.rules.table import run_rules


class TooManyOrdersError(Exception):
    pass


def true_range(inventory, question, first=(), patience=400):
    """The fewest and the most pods of `question`, after one pod of each of `first` has tried."""
    pods = [admit(inventory, each)[0] for each in (*first, question)]
    last = len(pods) - 1

    @cache
    def search(turn, placed):
        if search.cache_info().misses > patience:
            raise TooManyOrdersError
        rows = np.flatnonzero(run_rules(inventory, pods[turn]).feasible_nodes()).tolist()
        if not rows:
            return (0, 0) if turn == last else search(turn + 1, placed)
        ranges = []
        for row in rows:
            inventory.put_pod(len(placed), inventory.nodes.names[row], pods[turn].record())
            try:
                ranges.append(search(min(turn + 1, last), tuple(sorted([*placed, (turn, row)]))))
            finally:
                inventory.remove_pod(len(placed))
        own = turn == last
        return min(low for low, _ in ranges) + own, max(high for _, high in ranges) + own

    return search(0, ())
