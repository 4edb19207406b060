import pytest

from restow.kube import discovery
from restow.kube.discovery import CachedDiscovery, Discovery
from restow.kube.errors import KubeError

TEAPOT, KETTLE = ("example.com/v1", "Teapot"), ("example.com/v1", "Kettle")
NOTHING = Discovery({}, frozenset())


@pytest.fixture
def answers(monkeypatch):
    """What the server answers to each further discovery, in order."""
    left = []

    async def discover(_api):
        if isinstance(answer := left.pop(0), KubeError):
            raise answer
        return answer

    monkeypatch.setattr(discovery, "discover", discover)
    return left


async def test_unknown_kinds_cost_one_discovery_per_interval_and_a_failure_is_retried(answers):
    answers += [KubeError("down"), NOTHING, NOTHING]
    cached = CachedDiscovery(None, interval=600)
    with pytest.raises(KubeError, match="down"):
        await cached.find(TEAPOT)
    assert [await cached.find(kind) for kind in (TEAPOT, TEAPOT, KETTLE)] == [None] * 3
    assert len(answers) == 1


async def test_a_tolerant_discovery_looks_once_for_each_new_kind_and_keeps_the_failure(answers):
    answers += [KubeError("down"), NOTHING, NOTHING]
    cached = CachedDiscovery(None, interval=600, tolerant=True)
    assert [await cached.find(kind) for kind in (TEAPOT, TEAPOT, KETTLE, KETTLE)] == [None] * 4
    assert (cached.failures, len(answers)) == ({TEAPOT: "down", KETTLE: ""}, 1)
