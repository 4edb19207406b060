"""The queue of pods with volumes."""

import asyncio
from itertools import pairwise

from restow.kube.resources import STATEFUL_SETS
from restow.sandbox.kubelet import STOP_AFTER
from restow.sandbox.processes import until
from tests.drain.site import outcomes


async def test_pods_with_volumes_go_one_at_a_time_by_priority_and_the_others_at_once(site):
    await site.app_with_disk("low")
    await site.app_with_disk("high", priority=900, kind=STATEFUL_SETS)
    await site.app_with_disk("middle", priority=500)
    await site.app("web", replicas=3)
    await site.settle()
    site.stick("detach", "high")

    draining = site.drain()
    await site.until_detaching("high")
    await until(lambda: site.apps_on(site.old) == ["low", "middle"])
    # The node's status drops a volume when its detach starts, which must not pass for its end.
    await until(lambda: len(site.node(site.old).status.volumes_attached) == 2)
    site.release("detach", "high")

    assert (await draining).ok
    order = [app for app in site.evicted if app != "web"]
    assert order == ["high", "middle", "low"]
    for before, after in pairwise(order):
        assert site.evicted_at(after) > site.ended_at("detach", before)
    assert site.ended_at("detach", "low")
    assert site.node(site.old).spec.unschedulable


async def test_migrated_and_ephemeral_volumes_count_and_one_never_attached_does_not(site):
    def ebs(name):
        return {"awsElasticBlockStore": {"volumeID": f"aws://zone-a/vol-{name}"}}

    await site.app("a-migrated", await site.disk("migrated", ebs("0a")))
    await site.app("b-inline", {"name": "data"} | ebs("0b"))
    await site.app("c-ephemeral", await site.disk("ephemeral", ephemeral=True))
    await site.app_with_disk("d-last")
    await site.app("nfs", await site.disk("nfs", {"nfs": {"server": "files", "path": "/vol-0b"}}))
    await site.settle()

    report = await site.drain()

    assert report.ok
    turns = [(pod.turn, pod.volumes) for pod in report.nodes[0].pods]
    disks = ["migrated", "vol-0b", "ephemeral", "d-last"]
    assert turns == [(None, ())] + [(n, (site.volume(d),)) for n, d in enumerate(disks, 1)]
    for disk, after in zip(disks, ["b-inline", "c-ephemeral", "d-last"], strict=False):
        assert site.evicted_at(after) > site.ended_at("detach", disk)


async def test_a_detach_that_hangs_holds_the_queue_for_the_grace_period_and_the_volume_timeout(
    site,
):
    await site.app_with_disk("a", terminationGracePeriodSeconds=2)
    await site.app_with_disk("b")
    await site.settle()
    site.stick("detach", "a")

    report = await site.drain(volume_timeout=1)

    assert report.ok
    first, second = report.nodes[0].pods
    assert (second.evicted_at - first.evicted_at).total_seconds() >= 3
    assert first.reason == f"{site.volume('a')} did not detach within --volume-timeout"
    assert "WaitEnded" in await site.event_reasons()


async def test_parallel_volumes_widens_the_queue(site):
    for app in "abc":
        await site.app_with_disk(app)
    await site.settle()
    site.stick("detach", "a", "b")

    draining = site.drain(parallel_volumes=2)
    await site.until_detaching("a")
    await site.until_detaching("b")
    assert site.apps_on(site.old) == ["c"]
    site.release("detach", "b")
    await until(lambda: "c" in site.evicted)
    site.release("detach", "a")

    assert (await draining).ok


async def test_wait_reattach_waits_for_the_new_node(site):
    await site.app_with_disk("a")
    await site.app_with_disk("b")
    await site.settle()
    site.stick("attach", "a")

    draining = site.drain(wait_reattach=True)
    await site.until_step("a", "reattaching")
    site.release("attach", "a")

    assert (await draining).ok
    assert site.evicted_at("b") > site.ended_at("attach", "a") > site.ended_at("detach", "a")


async def test_wait_reattach_has_a_limit(site):
    await site.app_with_disk("a")
    await site.settle()
    site.stick("attach", "a")

    report = await site.drain(wait_reattach=True, reattach_timeout=0.5)

    assert report.ok
    assert outcomes(report) == {
        "a": ("gone", f"{site.name}-a did not attach elsewhere within 500ms")
    }


async def test_a_shared_volume_is_waited_for_only_when_its_last_user_leaves(site):
    shared = await site.disk("shared")
    await site.app("a", shared)
    await site.app_with_disk("b")
    await site.app("c", shared)
    await site.settle()

    report = await site.drain()

    assert list(outcomes(report).values()) == [("gone", "")] * 3
    assert site.evicted == ["a", "c", "b"]
    assert site.evicted_at("b") > site.ended_at("detach", "shared")


async def test_a_volume_that_a_staying_pod_uses_is_not_waited_for(site):
    shared = await site.disk("shared")
    await site.app("goes", shared)
    await site.app("stays", shared)
    await site.settle()

    report = await site.drain(pod_selector="app=goes", volume_timeout=3600)

    assert outcomes(report) == {"goes": ("gone", "")}
    assert site.apps_on(site.old) == ["stays"]


async def test_a_second_run_first_waits_for_the_detach_under_way(site):
    await site.app_with_disk("a")
    await site.app_with_disk("b")
    await site.settle()
    site.stick("detach", "a")
    interrupted = site.drain()
    await site.until_detaching("a")
    interrupted.cancel()
    await asyncio.wait([interrupted])

    draining = site.drain()
    waits = f"waiting for a detach under way: {site.volume('a')}"
    await until(lambda: waits in [step.reason for step in site.steps])
    site.release("detach", "a")

    assert (await draining).ok
    assert site.evicted_at("b") > site.ended_at("detach", "a")


async def test_the_timeout_lists_what_is_left(site):
    await site.app_with_disk("a", annotations={STOP_AFTER: "1h"})
    await site.app_with_disk("b")
    await site.settle()

    report = await site.drain_to_timeout("evicted", 1)

    assert not report.ok
    assert report.nodes[0].reason.endswith("pods left: 2")
    assert outcomes(report) == {"a": ("evicted", ""), "b": ("waiting", "")}
    assert "DrainFailed" in await site.event_reasons()
