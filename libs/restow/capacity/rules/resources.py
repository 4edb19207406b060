"""A node holds as many pods as its scarcest resource allows. Pod slots are one such resource."""

import numpy as np

from restow.capacity.cycle_state import Step, Tally


def apply(tally: Tally) -> None:
    nodes, fit = tally.contents.nodes, tally.fit
    for name, request in tally.demand.shape.requests:
        caps = nodes.columns.get(name, nodes.zeros)
        if name != "pods":  # Every count starts from the free slots.
            caps = caps // request
            np.minimum(fit, caps, out=fit)
        tally.steps.append(Step("resources", name, caps, name))
