"""`restow pause`, `resume` and `rebalance` on a real hub."""

import asyncio
import time

import pytest

from restow.admin.install import install
from restow.admin.pause import pauses
from restow.cli.main import main
from restow.kube.api import connect
from restow.kube.cache import Cache, watching
from restow.kube.errors import ApiError
from restow.kube.listing import Scope, list_objects
from restow.kube.resources import BINDINGS, CLUSTERS, CONFIG_MAPS, DEPLOYMENTS, NAMESPACES
from restow.model.binding import Binding
from restow.model.meta import Key, timestamp
from restow.model.pause import PAUSE_KEY, Pause, PauseRecord, PauseScope
from restow.model.state import State
from restow.model.view import convert
from tests.descheduler.builders import binding_tree
from tests.descheduler.manifests import workload

ONLY_THE_PAUSE = {"fieldSelector": "metadata.name=restow-pause"}


@pytest.fixture(scope="module")
async def hub(sandbox):
    plane = await sandbox.start("hub")
    await install(plane.api, check=False)
    await plane.api.create(CLUSTERS, {"metadata": {"name": "m1"}, "spec": {"syncMode": "Push"}})
    await plane.api.create(NAMESPACES, {"metadata": {"name": "shop"}})
    return plane


@pytest.fixture
async def restow(hub, capsys):
    async def run(*arguments, plane=hub):
        status = await asyncio.to_thread(main, [*arguments, f"--kubeconfig={plane.kubeconfig}"])
        return status, "".join(capsys.readouterr())

    yield run
    await hub.api.delete(CONFIG_MAPS, PAUSE_KEY)
    for resource in (BINDINGS, DEPLOYMENTS):
        await hub.api.request("DELETE", resource.collection("default"))


def test_an_entry_pauses_whatever_its_value_and_an_unknown_one_does_not():
    data = {"cluster.eu.1": "by hand", "namespace.shop": '{"version": 9}', "zone.a": "", "x": ""}
    pause = convert({"data": data}, PauseRecord).pause
    assert pause == Pause(False, frozenset({"eu.1"}), frozenset({"shop"}))


async def test_a_pause_can_be_read_by_the_services_and_by_no_tenant(hub, restow):
    await restow("pause", "-n", "shop")

    async with connect(hub.kubeconfig_for("tenant")) as api:
        with pytest.raises(ApiError, match="forbidden"):
            await api.request("GET", CONFIG_MAPS.collection("karmada-system"), query=ONLY_THE_PAUSE)
    async with connect(hub.kubeconfig_for("system:karmada:karmada-scheduler")) as api:
        seen = Cache(
            api,
            CONFIG_MAPS,
            PauseRecord,
            Scope("karmada-system", fields=ONLY_THE_PAUSE["fieldSelector"]),
        )
        async with asyncio.timeout(30), watching(seen):
            assert seen.get(PAUSE_KEY).pause.namespaces == {"shop"}
        with pytest.raises(ApiError, match="forbidden"):
            await api.get(CONFIG_MAPS, PAUSE_KEY._replace(name="another"))


async def test_pauses_add_up_and_end_one_by_one(hub, restow):
    assert (await restow("pause", "--reason=upgrade\x1b[2J"))[0] == 0
    status, printed = await restow("pause", "--cluster=m1", "-n", "shop")
    assert status == 0
    assert [line.split("   ")[0] for line in printed.splitlines()] == [
        "PAUSED",
        "cluster m1",
        "the fleet",
        "namespace shop",
    ]
    assert "upgrade\\x1b[2J" in printed

    status, printed = await restow("resume")
    assert (status, printed.splitlines()[0]) == (0, "Resumed the fleet.")
    assert set(await pauses(hub.api)) == {("cluster", "m1"), ("namespace", "shop")}
    assert "There was no pause of the fleet." in (await restow("resume"))[1]
    assert (await restow("resume", "--all"))[1].endswith("Nothing is paused.\n")


async def test_pausing_again_keeps_the_reason(hub, restow):
    await restow("pause", "--reason=upgrade")
    await restow("pause")
    assert (await pauses(hub.api))[PauseScope()].reason == "upgrade"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["pause", "--cluster=m9"], "--cluster: the hub has no cluster 'm9'"),
        (["pause", "--cluster=m1", "-n", "shpo"], "the hub has no namespace 'shpo'"),
        (["pause", "--cluster="], "need a name"),
        (["resume", "--all", "--cluster=m1"], "not both"),
        (["rebalance"], "give either KIND/NAME"),
        (["rebalance", "web"], "'web' is not KIND/NAME"),
        (["rebalance", "flock/web"], "serves no kind 'flock'"),
        (["rebalance", "-l", " "], "--selector is empty"),
        (["rebalance", "-l", "a in (b"], "--selector: "),
    ],
)
async def test_bad_input_changes_nothing(hub, restow, arguments, complaint):
    await hub.api.create(BINDINGS, binding_tree({"m1": 2}))
    status, printed = await restow(*arguments)
    assert status == 2
    assert complaint in printed
    assert await pauses(hub.api) == {}


async def test_a_cluster_that_is_no_hub_is_not_paused(restow, sandbox):
    status, printed = await restow("pause", plane=await sandbox.start("member"))
    await sandbox.stop("member")
    assert (status, "is not a hub" in printed) == (1, True)


async def test_settling_waits_for_half_done_moves_in_its_scope(hub, restow):
    await hub.api.create(BINDINGS, binding_tree({"m1": 4}, replicas=6, state=State(gaps={"m1": 2})))
    status, printed = await restow("pause", "--settle", "--timeout=100ms")
    assert status == 1
    assert "paused, but not settled; still moving: default/web-deployment" in printed
    assert (await restow("pause", "--settle", "-n", "shop"))[0] == 0

    settling = asyncio.create_task(restow("pause", "--settle", "--cluster=m1"))
    filled = {"spec": {"clusters": [{"name": "m1", "replicas": 4}, {"name": "m2", "replicas": 2}]}}
    await hub.api.patch(BINDINGS, Key("default", "web-deployment"), filled)
    assert (await settling)[1].endswith("No move is half done.\n")


async def triggers(hub):
    found = await list_objects(hub.api, BINDINGS, Binding)
    times = {one.spec.resource.name: one.spec.reschedule_triggered_at for one in found}
    return {name: at.timestamp() for name, at in times.items() if at}


async def test_rebalancing_picks_workloads_by_name_or_label(hub, restow):
    for name, team in {"web": "shop", "api": "shop", "db": "data"}.items():
        tree = workload(Key("default", name), 2)
        tree["metadata"]["labels"] = {"team": team}
        await hub.api.create(DEPLOYMENTS, tree)
        await hub.api.create(BINDINGS, binding_tree({"m1": 2}, name=name))

    assert (await restow("rebalance", "deploy/db", "deploy/typo"))[0] == 1
    assert (await restow("rebalance", "-l", "team=none"))[0] == 1
    assert (await restow("rebalance", "-l", "team", "--dry-run"))[1].count("would be") == 3
    assert await triggers(hub) == {}
    assert await restow("rebalance", "deploy/db") == (
        0,
        "Deployment default/db will be divided afresh.\n",
    )
    assert list(await triggers(hub)) == ["db"]
    await restow("pause")
    status, printed = await restow("rebalance", "-l", "team=shop", "-A")
    assert (status, "warning: the fleet is paused" in printed) == (0, True)
    assert sorted(await triggers(hub)) == ["api", "db", "web"]


async def test_a_trigger_is_later_than_the_last_decision_whatever_our_clock_says(hub, restow):
    key, ahead = Key("default", "web-deployment"), int(time.time()) + 600
    await hub.api.create(BINDINGS, binding_tree({"m1": 2}))
    status = {"status": {"lastScheduledTime": timestamp(ahead)}}
    await hub.api.patch(BINDINGS, key, status, subresource="status")
    await restow("rebalance", "deployments.apps/web")

    assert await triggers(hub) == {"web": ahead + 1}
