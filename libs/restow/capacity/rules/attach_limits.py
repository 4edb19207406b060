"""A CSI driver can attach only so many volumes to a node."""

from collections import Counter, defaultdict

import numpy as np

from restow.capacity.cycle_state import Need, Tally, Threat
from restow.capacity.pending.groups import VOLUMES
from restow.capacity.pods.resources import LARGEST
from restow.capacity.store.cluster import Contents
from restow.capacity.store.containers import Counts
from restow.capacity.store.pods import By
from restow.model.storage import Claim, CsiNode


def apply(tally: Tally) -> None:
    demand, contents = tally.demand, tally.contents
    own = Counter(contents.attachments.volume_of(claim)[0] for claim in demand.own_claims)
    claims = contents.objects.named(Claim, demand.namespace)
    shared = defaultdict(list)
    for name in demand.claims:
        if name in claims:
            shared[contents.attachments.volume_of(claims[name])[0]].append(name)
    for driver in sorted((own.keys() | shared.keys()) - {""}):
        limits = _limits(contents, driver)
        if (limits == LARGEST).all():
            continue
        # A shared volume takes one place on a node, however many pods use it there.
        new = np.zeros(contents.nodes.size, np.int64)
        for name in shared[driver]:
            users = contents.pods.index.find(By.CLAIM, (demand.namespace, name))
            new += contents.pods.by_node(users) == 0
        free = limits - contents.attachments.count(driver) - new
        if own[driver]:
            tally.attached.append(Need(VOLUMES, free, own[driver]))
            tally.cap_nodes("attach-limit", driver, free // own[driver], VOLUMES)
            continue
        message = f"no more volumes of {driver} can be attached"
        tally.keep("attach-limit", driver, (free >= 0) | (new == 0), message)
        if tally.rivals and (coming := tally.rivals.volumes):
            at_risk = (free < coming) & (new > 0)
            tally.threats.append(Threat(contents.nodes.each(), at_risk, coming, ""))


def _limits(contents: Contents, driver: str) -> Counts:
    def read() -> Counts:
        limits = np.full(contents.nodes.size, LARGEST)
        for name, node in contents.objects.named(CsiNode).items():
            for each in node.spec.drivers:
                if each.name == driver and each.allocatable.count is not None:
                    limits[contents.nodes.rows.get(name, 0)] = min(each.allocatable.count, LARGEST)
        return limits

    return contents.objects.derived(CsiNode, (driver, contents.nodes.version), read)
