import pytest

from restow.model.binding import APPLIED_PLACEMENT, Binding
from restow.model.meta import Meta
from restow.model.state import STATE_ANNOTATION, Change
from restow.model.view import convert
from restow.policy.adoption import ADOPTED, Running, adopt, is_known, origin_in, read_adopted

BINDING, CLUSTER = Meta(uid="11111111-a", generation=5), Meta(uid="22222222-b")


@pytest.mark.parametrize(
    ("binding", "cluster", "known"),
    [
        (BINDING, CLUSTER, True),
        (Meta(uid=BINDING.uid, generation=9), CLUSTER, True),
        (Meta(uid=BINDING.uid, generation=4), CLUSTER, False),
        (Meta(uid="33333333-a", generation=9), CLUSTER, False),
        (BINDING, Meta(uid="44444444-b"), False),
    ],
    ids=["same", "later", "restored", "made again", "joined again"],
)
def test_a_binding_knows_the_copies_that_it_asked_for(binding, cluster, known):
    assert is_known(origin_in(BINDING, CLUSTER, 4), binding, cluster) is known


def test_a_restored_binding_gets_the_shares_that_run_and_forgets_its_move():
    state = (
        '{"version":1,"homes":{"m1":6},"gaps":{"m1":1},"move":'
        '{"cause":"Rebalance","target":{},"origin":{},"startedAt":1,"progressAt":1}}'
    )
    restored = {
        "metadata": {"annotations": {APPLIED_PLACEMENT: "{}", STATE_ANNOTATION: state}},
        "spec": {
            "clusters": [{"name": "m1", "replicas": 3}, {"name": "down", "replicas": 1}],
            "gracefulEvictionTasks": [{"fromCluster": "m2"}, {"fromCluster": "m3"}],
        },
    }

    tree = adopt(restored, {"m2": Running(3, 2, "b/c/7")}, ["m1"], now=100)

    binding = convert(tree, Binding)
    assert binding.shares == {"down": 1, "m2": 3}
    assert [task.from_cluster for task in binding.spec.graceful_eviction_tasks] == ["m3"]
    assert APPLIED_PLACEMENT not in binding.metadata.annotations
    assert (binding.state.move, binding.state.gaps, binding.state.homes) == (None, {}, {"m1": 6})
    assert binding.state.changes == {"m2": Change(at=100, before=2)}
    assert read_adopted(tree["metadata"]["annotations"][ADOPTED]) == {"m2": "b/c/7"}
