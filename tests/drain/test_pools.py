"""Several nodes, dead nodes, late pods, and room for what leaves."""

from restow.kube.resources import DEPLOYMENTS, NODES
from restow.model.meta import Key
from restow.sandbox.kubelet import node_manifest
from restow.sandbox.processes import until
from tests.drain.site import outcomes

FOR_EVER = [{"key": "node.kubernetes.io/unreachable", "operator": "Exists"}]


async def _pool(site):
    nodes = [f"{site.name}-pool-{name}" for name in "abc"]
    for node, app in zip(nodes, "abc", strict=True):
        await site.add_node(node, labels={"pool": site.name, "home": app})
        wish = {"matchExpressions": [{"key": "home", "operator": "In", "values": [app]}]}
        prefers = [{"weight": 100, "preference": wish}]
        affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": prefers}}
        await until(lambda node=node: site.is_open(node))
        await site.app_with_disk(app, affinity=affinity)
    await site.settle()
    assert [site.apps_on(node) for node in nodes] == [["a"], ["b"], ["c"]]
    return nodes


async def test_a_pool_is_cordoned_whole_and_drained_a_node_at_a_time(site):
    nodes = await _pool(site)
    site.stick("detach", "a")

    draining = site.drain([], selector=f"pool={site.name}")
    await site.until_detaching("a")
    await until(lambda: all(site.node(node).spec.unschedulable for node in nodes))
    assert site.evicted == ["a"]
    site.release("detach", "a")

    assert [(node.name, node.state) for node in (await draining).nodes] == [
        (node, "drained") for node in nodes
    ]
    assert site.evicted == ["a", "b", "c"]


async def test_parallel_nodes_drains_several_and_one_that_fails_does_not_stop_the_rest(site):
    nodes = await _pool(site)
    await site.bare_pod("bare")
    await until(lambda: site.apps_on(site.old) == ["bare"])
    site.stick("detach", "a", "b")

    draining = site.drain([site.old, *nodes], parallel_nodes=2)
    await site.until_detaching("a")
    await site.until_detaching("b")
    assert sorted(site.evicted) == ["a", "b"]
    site.release("detach", "a", "b")

    assert [node.state for node in (await draining).nodes] == ["failed"] + ["drained"] * 3


async def test_on_an_unreachable_node_no_pod_waits_for_another(site):
    for app in "abc":
        await site.app_with_disk(app, tolerations=FOR_EVER)
    await site.settle()
    await site.plane.break_node(site.old, "unreachable")
    await until(lambda: site.node(site.old).unreachable)

    report = await site.drain(volume_timeout=3600, grace_period=1, skip_wait_for_delete_timeout=1)

    assert report.ok
    skipped = ("ignored", "terminating for longer than --skip-wait-for-delete-timeout")
    assert outcomes(report) == dict.fromkeys("abc", skipped)
    assert all(pod.terminating for pod in site.pods(site.old))


async def test_a_pod_that_lands_after_the_cordon_goes_too_but_none_is_chased_for_ever(site):
    await site.app_with_disk("db")
    await site.app("pinned", nodeName=site.old)
    await site.settle()
    site.stick("detach", "db")

    draining = site.drain(force=True)
    await site.until_step("pinned", "returned")
    await site.bare_pod("late")
    await site.until_step("late", "gone")
    site.release("detach", "db")

    assert (await draining).ok
    assert sorted(site.evicted) == ["db", "late", "pinned"]
    await site.api.delete(DEPLOYMENTS, Key(site.name, "pinned"))


async def test_uncordoning_a_node_stops_its_drain(site):
    await site.app_with_disk("first", priority=900)
    await site.app_with_disk("second")
    await site.settle()
    site.stick("detach", "first")

    draining = site.drain()
    await site.until_detaching("first")
    await site.api.patch(NODES, Key("", site.old), {"spec": {"unschedulable": False}})
    [node] = (await draining).nodes

    assert node.reason == "it is no longer cordoned, so the drain has stopped; pods left: 2"
    assert site.evicted == ["first"]
    site.release("detach", "first")


async def test_a_new_node_under_the_name_of_one_that_waits_its_turn_is_left_alone(site):
    a, b, _ = await _pool(site)
    site.stick("detach", "a")

    draining = site.drain([a, site.old, b])
    await site.until_detaching("a")
    await site.api.delete(NODES, Key("", site.old))
    await site.api.create(NODES, node_manifest(site.old, {"cpu": 1}, None))
    site.release("detach", "a")

    assert [node.state for node in (await draining).nodes] == ["drained", "failed", "drained"]


async def test_a_pod_that_names_an_impossible_claim_stops_nobody(site):
    await site.app("web")
    await site.settle()
    await site.bare_pod("odd", {"name": "data", "persistentVolumeClaim": {"claimName": "a/b"}})

    assert (await site.drain(force=True, grace_period=0)).ok


async def test_require_room_changes_nothing_when_a_pod_has_nowhere_to_go(site):
    await site.app("big", cpu="3")
    await site.app("small", cpu="1")
    await site.settle(spare_cpu=2)

    report = await site.drain(require_room=True)

    assert not report.ok
    assert report.nodes[0].reason == "--require-room: pods without room: 1"
    big, small = report.nodes[0].pods
    assert "cpu: no room on 1 node" in big.no_room
    assert small.no_room == ""
    assert not await site.is_cordoned(site.old)

    report = await site.drain()

    assert report.ok
    assert [bool(pod.no_room) for pod in report.nodes[0].pods] == [True, False]
