"""Taints and cordons."""

from collections.abc import Collection
from operator import attrgetter

import numpy as np

from restow.capacity.store.arrays import Mask
from restow.capacity.store.domains import Domains, domains_of
from restow.capacity.store.nodes import CORDON, NodeTable
from restow.model.taints import Toleration, untolerated

_CORDONED, _TAINTS = attrgetter("cordoned"), attrgetter("taints")


def cordoned(nodes: NodeTable, tolerations: Collection[Toleration]) -> Mask:
    if not untolerated([CORDON], list(tolerations)):
        return np.zeros(nodes.size, bool)
    return nodes.grouped(_CORDONED).where(bool)


def first_untolerated(nodes: NodeTable, tolerations: Collection[Toleration]) -> Domains:
    """The nodes by the taint that keeps the pod away."""
    sets = nodes.grouped(_TAINTS)
    listed = list(tolerations)
    first = domains_of([None, *(untolerated(taints, listed) for taints in sets.values)])
    return Domains(first.ids[sets.ids], first.values)
