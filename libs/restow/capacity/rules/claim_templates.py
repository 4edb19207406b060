"""Claims that each replica gets for itself: a StatefulSet's, and those of ephemeral volumes."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import count

import numpy as np

from restow.capacity.admission import limit_range
from restow.capacity.cycle_state import Tally
from restow.capacity.pods.resources import pairs
from restow.capacity.request import Owner
from restow.capacity.rules import provisioning
from restow.capacity.rules.provisioning import reachable_from
from restow.capacity.store.cluster import Contents
from restow.capacity.store.containers import bits_of, linked
from restow.capacity.store.volumes import place_of
from restow.model.admission import LimitItem, LimitRange
from restow.model.meta import Key
from restow.model.storage import Claim, PersistentVolume

_POD_NAME = "statefulset.kubernetes.io/pod-name"


def apply(tally: Tally) -> None:
    by_class, kept = defaultdict(list), [*_kept_volumes(tally)]
    for claim in tally.demand.own_claims:
        by_class[tally.contents.attachments.class_name(claim)].append(claim)
        _check_size(tally, claim)
    for name, claims in by_class.items():
        places = [place_of(v) for each in kept for v in each if v.spec.storage_class_name == name]
        provisioning.own(tally, claims, places)
    tally.kept_volumes = kept


def apply_kept(tally: Tally) -> None:
    """A replica must go to the volumes that it has, and later ones wait for it.

    This reads the room on each node, so it comes after every other rule.
    """
    if not tally.kept_volumes:
        return
    tally.doubt("kept-claims", "the next replicas are tied to the volumes that they have")
    nodes, room = tally.contents.nodes, tally.fit * tally.feasible_nodes()
    earlier: Counter[int] = Counter()
    for index, volumes in enumerate(tally.kept_volumes):
        mask = np.logical_and.reduce([reachable_from(nodes, place_of(each)) for each in volumes])
        bits = bits_of(mask)
        if room[mask].sum() <= sum(claims for other, claims in earlier.items() if other & bits):
            tally.cap_total("volume", "", index, "no room beside the next replica's volumes")
            return
        earlier[bits] += 1


def _kept_volumes(tally: Tally) -> Iterator[list[PersistentVolume]]:
    question, contents = tally.demand.question, tally.contents
    if not (question.owner and question.claim_templates):
        return
    claims = contents.objects.named(Claim, question.namespace)
    volumes = contents.objects.named(PersistentVolume)
    for pod in _next_pods(contents, question.namespace, question.owner):
        names = []
        for each in question.claim_templates:
            key = Key(question.namespace, f"{each.metadata.name}-{pod}")
            bound = claims[key.name].spec.volume_name if key.name in claims else ""
            names.append(bound or min(linked(contents.free_volumes.promised, key), default=""))
        if not (found := [volumes[name] for name in names if name in volumes]):
            return
        yield found


def _next_pods(contents: Contents, namespace: str, owner: Owner) -> Iterator[str]:
    """A StatefulSet fills its gaps first."""
    records = contents.records_of(namespace, owner)
    named = {each.label(_POD_NAME) for each in records}
    for ordinal in count(sum(records.values()) if None in named else 0):
        if (name := f"{owner.name}-{ordinal}") not in named:
            yield name


def _check_size(tally: Tally, claim: Claim) -> None:
    size = dict(pairs(claim.spec.resources.requests))
    for each in tally.contents.objects.ordered(LimitRange, tally.demand.namespace):
        for item in each.spec.limits:
            if item.type == "PersistentVolumeClaim":
                for breach in limit_range.breaches(
                    LimitItem(min=item.min, max=item.max), size, size
                ):
                    tally.limits.append(limit_range.refused(each, "each claim", breach))
