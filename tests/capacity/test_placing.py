"""Finding the pods that a drain would strand."""

from restow.capacity.placing import stranded
from tests.capacity import builders as b
from tests.capacity.builders import fits, member, node, pod


def test_pods_are_stranded_when_those_before_them_took_the_room():
    pods = [pod("old", 3, name="large"), pod("old", 2, name="middle"), pod("old", 1, name="small")]
    inventory = member(node("old", 8), node("new", 4), *pods)
    found = stranded(inventory, map(b.view, pods), ["old"])
    assert [key.name for key in found] == ["middle"]
    assert {reason.rule for answer in found.values() for reason in answer.reasons} == {
        "cordon",
        "resources",
    }
    assert fits(inventory) == 2 + 4


def test_a_pod_does_not_repel_its_own_replacement():
    alone = pod("old", 1, "web", affinity=b.away(b.term(key=b.ZONE)))
    inventory = member(node("old", 4, "a"), node("new", 4, "a"), alone)
    assert stranded(inventory, [b.view(alone)], ["old"]) == {}
