"""The free volumes that can serve some claims, grouped by the nodes that reach them."""

from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np

from restow.capacity.footprint import pairs
from restow.capacity.rules.volume_topology import reachable_from
from restow.capacity.store.arrays import Ids
from restow.capacity.store.contents import Contents
from restow.capacity.store.free_volumes import Place
from restow.capacity.store.nodes import NodeTable
from restow.model.storage import Claim, PersistentVolume


class Stock(NamedTuple):
    ids: Ids
    """Group 0 is for the nodes that reach none."""
    counts: list[int]
    partial: bool
    """Some were left out, because their nodes reach others too and might use up either."""


def stock_of(
    contents: Contents, claims: Sequence[Claim], storage_class: str, kept: Sequence[Place] = ()
) -> Stock:
    """`kept` are the places of volumes that only these claims may use."""

    def count() -> Stock:
        places = _serving(contents, claims, storage_class) + [(place, 1) for place in kept]
        return _grouped(contents.nodes, places)

    specs = msgspec.json.encode([claim.spec for claim in claims])
    key = storage_class, contents.nodes.version, specs, tuple(kept)
    return contents.objects.derived(PersistentVolume, key, count)


def _serving(contents: Contents, claims: Sequence[Claim], name: str) -> list[tuple[Place, int]]:
    specs = [claim.spec for claim in claims]
    size = max(dict(pairs(each.resources.requests)).get("storage", 0) for each in specs)
    selectors = [each.selector for each in specs if each.selector]

    @cache
    def suits(kind: tuple[tuple[str, ...], str, str]) -> bool:
        return all(
            set(each.access_modes) <= set(kind[0])
            and (each.volume_mode, each.volume_attributes_class_name) == kind[1:]
            for each in specs
        )

    return [
        (offer.place, count)
        for offer, count in contents.free_volumes.offers(name).items()
        if offer.size >= size and suits(offer.kind)
        if not selectors or all(each.matches(dict(offer.labels)) for each in selectors)
    ]


def _grouped(nodes: NodeTable, places: Sequence[tuple[Place, int]]) -> Stock:
    known: dict[Place, tuple[str, list[int]]] = nodes.derived("places", dict)
    counts: dict[str, int] = {}
    rows: dict[str, list[int]] = {}
    for place, count in places:
        if place not in known:
            found = _rows(nodes, place)
            # By name, so that the order in which nodes arrived cannot show in an answer.
            known[place] = " ".join(sorted([nodes.names[row] for row in found])), found
        group, rows[group] = known[place]
        counts[group] = counts.get(group, 0) + count
    ids, kept = [0] * nodes.size, [0]
    for group in sorted(sorted(counts), key=counts.__getitem__, reverse=True):
        if not any(map(ids.__getitem__, rows[group])):
            for row in rows[group]:
                ids[row] = len(kept)
            kept.append(counts[group])
    return Stock(np.array(ids, np.intp), kept, len(kept) <= len(counts))


def _rows(nodes: NodeTable, place: Place) -> list[int]:
    terms = place.affinity.node_selector_terms if place.affinity else ()
    # There may be a local volume for each node, too many to make a pass over the nodes for each.
    if len(terms) == 1 == len(terms[0].match_expressions) and not terms[0].match_fields:
        (wanted,) = terms[0].match_expressions
        if wanted.operator == "In" and not place.zones:
            rows = nodes.derived(("rows", wanted.key), lambda: nodes.grouped(wanted.key).rows())
            return [*chain.from_iterable(rows.get(value, ()) for value in set(wanted.values))]
    found: list[int] = np.flatnonzero(reachable_from(nodes, place) & nodes.present(True)).tolist()
    return found
