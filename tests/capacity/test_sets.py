"""Whole sets of components."""

import pytest

from restow.capacity.request import Component
from restow.capacity.sets import estimate_sets
from tests.capacity import builders as b
from tests.capacity.builders import member, node, question, template

NODES = [node("a", 8, "a"), node("b", 8, "b")]


def sets(objects, *components):
    inventory = member(*objects)
    found = estimate_sets(inventory, [Component(question(tree), n) for tree, n in components])
    assert not inventory.waiting.groups
    return found.max_replicas, found.exact


@pytest.mark.parametrize(
    ("components", "expected"),
    [
        ([(template(2), 3)], (2, True)),
        ([(template(1, "lead"), 1), (template(2), 3)], (2, True)),
        ([(template(1, "lead"), 1), (template(1), 3)], (4, True)),
        ([(template(1), 1), (template(1), 3)], (4, True)),
        ([(template(9, "lead"), 1), (template(1), 3)], (0, True)),
        ([(template(9, "lead"), 0), (template(1), 3)], (5, True)),
        ([(template(1, "lead", affinity=b.away(b.term("lead"))), 1), (template(1), 1)], (2, True)),
        ([(template(1, "lead"), 1), (template("500m"), 2)], (7, False)),
    ],
)
def test_sets(components, expected):
    assert sets(NODES, *components) == expected


def test_the_components_share_the_quota():
    assert sets([*NODES, b.quota({"cpu": 9})], (template(1, "lead"), 1), (template(), 3)) == (
        2,
        True,
    )


def test_a_component_may_need_to_be_near_another():
    worker = template(affinity=b.near(b.term("lead", b.ZONE)))
    assert sets(NODES, (template(1, "lead"), 1), (worker, 3)) == (2, False)
