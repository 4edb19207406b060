"""Every classification here is read from the API server's response headers."""

import asyncio
import json

import pytest
import yaml

from restow.fairness import commands
from restow.fairness.commands import read_seat_usage, shares_of
from restow.fairness.objects import object_name
from restow.fairness.settings import FairnessSettings
from restow.fairness.sources import CONFIGURATIONS, TENANTS, Sources
from restow.kube.cache import watching
from restow.kube.errors import ApiError
from restow.kube.flowcontrol import LEVELS, SCHEMAS, restow_schema
from restow.kube.resources import CONFIG_MAPS, LEASES, NAMESPACES, SERVICE_ACCOUNTS
from restow.model.errors import InputError, RestowError
from restow.model.meta import Key
from restow.sandbox.plane import Parts
from restow.sandbox.processes import until
from tests.fairness.builders import (
    account,
    client_of,
    install_capsule,
    let_everyone_read,
    named,
    tenant,
)
from tests.fairness.server import ACCOUNTS, USERS, controlling, lands, of, stored

LEASE = Key("karmada-system", "restow-fairness")


@pytest.fixture(scope="module")
async def server(sandbox):
    plane = await sandbox.start("tenants", Parts())
    await let_everyone_read(plane.api)
    return plane


@pytest.fixture
async def plane(server):
    """With Capsule's kinds, and with no tenant left from an earlier test."""
    await install_capsule(server.api)
    for resource in (TENANTS, CONFIGURATIONS):
        await server.api.request("DELETE", resource.collection())
    await commands.remove(server.api, LEASE)
    return server


async def put(plane, *tenants):
    for each in tenants:
        await plane.api.apply(TENANTS, each)


async def label(plane, namespace, labels):
    await plane.api.apply(NAMESPACES, {"metadata": {"name": namespace, "labels": labels}})


async def shares_become(plane, expected):
    async def look():
        levels = (await stored(plane.api, LEVELS)).values()
        found = {each.metadata.name: shares_of(each.spec) for each in levels if each.is_marked}
        return found == {object_name(name): count for name, count in expected.items()}

    await until(look, f"shares of {expected}", 30)


async def test_labelled_namespaces_form_tenants_and_capsule_may_come_later(sandbox):
    plane = await sandbox.start("plain")
    await let_everyone_read(plane.api)
    await label(plane, "shop", {"restow.dev/tenant": "Retail_1"})
    async with controlling(plane):
        await lands(plane, *of("Retail_1"), account("shop"), namespace="shop")
        await lands(plane, *ACCOUNTS, account("shop-2"), namespace="shop")

        await install_capsule(plane.api)
        await put(plane, tenant("oil", ["wells"], ["User alice"]))
        await lands(plane, *of("oil"), "alice")
        await lands(plane, *of("Retail_1"), account("shop"))

        await label(plane, "shop", {})
        await lands(plane, *ACCOUNTS, account("shop"))
    await sandbox.stop("plain")


async def test_a_tenants_traffic_is_that_of_its_owners_and_its_service_accounts(plane):
    bot = account("ci", "bot")
    older = {
        "metadata": {"name": "gas"},
        "spec": {"owners": named("User bob")},
        "status": {"namespaces": ["pipes"]},
    }
    await put(
        plane, tenant("oil", ["wells"], ["User alice", "Group oil", f"ServiceAccount {bot}"]), older
    )
    async with controlling(plane):
        for who in (["alice"], ["carol", "oil"], [bot]):
            await lands(plane, *of("oil", "-namespaces"), *who, namespace="wells")
            await lands(plane, *of("oil"), *who)
            await lands(plane, *of("oil"), *who, path="/version")
        await lands(plane, *of("gas", "-namespaces"), "bob", namespace="pipes")
        await lands(plane, *of("gas"), account("pipes"))
        # A flood into another tenant's namespace is still charged to its sender.
        await lands(plane, *of("oil"), account("wells", "any"), namespace="pipes")
        await lands(plane, *of("oil"), "alice", namespace="pipes")
        await lands(plane, *USERS, "stranger", namespace="wells")
        await lands(plane, *ACCOUNTS, account("ci", "other"), namespace="wells")


async def test_an_owner_of_several_tenants_is_charged_by_namespace_and_else_to_the_first(plane):
    both = ["User alice", "Group energy", f"ServiceAccount {account('pipes', 'bot')}"]
    await put(
        plane,
        tenant("oil", ["wells"], [*both, "Group drillers"]),
        tenant("gas", ["pipes"], [*both, "Group fitters"]),
        tenant("wind", ["masts"], ["Group riggers"]),
    )
    async with controlling(plane):
        for who in (
            ["alice"],
            ["eve", "energy"],
            ["dan", "drillers", "fitters"],
            [account("pipes", "bot")],
        ):
            await lands(plane, *of("oil", "-namespaces"), *who, namespace="wells")
            await lands(plane, *of("gas", "-namespaces"), *who, namespace="pipes")
        await lands(plane, *of("gas"), "alice")
        await lands(plane, *of("gas"), "dan", "drillers", "fitters")
        await lands(plane, *of("gas", "-groups"), "eve", "energy")
        await lands(plane, *of("wind"), "rob", "energy", "riggers")


async def test_shared_and_system_owners_pull_nobody_into_one_tenant(plane):
    shared = ["Group platform", "User root"]
    wide = ["Group system:authenticated", "Group system:serviceaccounts", "Group *", "User *"]
    control = ["User system:kube-proxy", "Group system:nodes", "Group system:masters"]
    await put(
        plane,
        tenant("a", ["a", "kube-system"], ["User alice", *shared, *wide, *control]),
        tenant("b", ["b"], ["User bob", *shared]),
    )
    administrators = {"administrators": named("User root")}
    await plane.api.create(
        CONFIGURATIONS, {"metadata": {"name": "default"}, "spec": administrators}
    )
    async with controlling(plane):
        await lands(plane, *of("a"), "alice", "platform")
        await lands(plane, *of("b"), "bob", "platform")
        await lands(plane, *of("b", "-namespaces"), "root", namespace="b")
        for who in (["root"], ["pat", "platform"], ["stranger"], ["system:kube-proxy"]):
            await lands(plane, *USERS, *who)
        await lands(plane, *USERS, "stranger", namespace="a")
        await lands(plane, *ACCOUNTS, account("elsewhere"), namespace="a")
        await lands(plane, "system-nodes", "system", "system:node:n", "system:nodes", namespace="a")
        await lands(plane, "kube-system-service-accounts", "workload-high", account("kube-system"))
        await lands(plane, "exempt", "exempt", "alice", "system:masters", namespace="a")


async def test_any_valid_name_works_and_the_built_in_objects_stay_as_they_are(plane):
    names = ["global-default", "exempt", "x" * 253, "x" * 252 + "y", "a.b", "a-b"]
    before = [await stored(plane.api, resource) for resource in (LEVELS, SCHEMAS)]
    await put(plane, *(tenant(name, [f"n{number}"]) for number, name in enumerate(names)))
    async with controlling(plane):
        for number, name in enumerate(names):
            await lands(plane, *of(name), account(f"n{number}"))
        await lands(plane, *USERS, "stranger")

    for resource, objects in zip((LEVELS, SCHEMAS), before, strict=True):
        after = await stored(plane.api, resource)
        assert all(after[name].spec == each.spec for name, each in objects.items())


async def test_objects_follow_their_tenant_even_through_a_downtime(plane):
    await put(plane, tenant("a", ["a"], ["User alice"]), tenant("b", ["b"]), tenant("c", ["c"]))
    async with controlling(plane):
        await shares_become(plane, {"a": 34, "b": 33, "c": 33})
        await put(plane, tenant("a", ["a2"], ["User ann"], labels={"restow.dev/api-weight": "3"}))
        await plane.api.delete(TENANTS, Key("", "b"))

        await shares_become(plane, {"a": 75, "c": 25})
        await lands(plane, *of("a"), "ann")
        await lands(plane, *USERS, "alice")
        await lands(plane, *ACCOUNTS, account("b"))
    await plane.api.delete(TENANTS, Key("", "c"))
    await lands(plane, *of("c"), account("c"))

    async with controlling(plane):
        await lands(plane, *ACCOUNTS, account("c"))
        await shares_become(plane, {"a": 100})


async def test_edits_are_repaired_and_a_settled_controller_writes_nothing(plane):
    await put(plane, tenant("a", ["a"], ["User alice"]))
    api, key = plane.api, Key("", object_name("a"))
    rejecting = {"limitResponse": {"type": "Reject", "queuing": None}, "lendablePercent": 0}
    async with controlling(plane):
        await lands(plane, *of("a"), "alice")
        good = (await stored(api, LEVELS))[key.name].spec
        await api.patch(
            SCHEMAS,
            key,
            {
                "metadata": {"labels": None, "annotations": None},
                "spec": {"matchingPrecedence": 9950},
            },
        )
        await api.patch(LEVELS, key, {"spec": {"limited": rejecting}})
        await api.delete(SCHEMAS, Key("", key.name + "-namespaces"))

        async def repaired():
            level, schema = [(await stored(api, kind))[key.name] for kind in (LEVELS, SCHEMAS)]
            return level.spec == good and schema.is_marked

        await until(repaired)
        await lands(plane, *of("a"), "alice")
        await lands(plane, *of("a", "-namespaces"), "alice", namespace="a")

    async with controlling(plane) as writes:
        await put(plane, tenant("a", ["a"], ["User alice"], labels={"no": "matter"}))
        await put(plane, tenant("a", ["a"], ["User alice", "User ann"]))
        await lands(plane, *of("a"), "ann")
        await lands(plane, *of("a", "-namespaces"), "ann", namespace="a")
        assert len(writes) == 2


async def test_a_change_that_concerns_no_tenant_causes_no_plan(plane):
    await put(plane, tenant("oil", ["wells"]))
    sources, heard = Sources(plane.api), []
    async with watching(*sources.caches):
        sources.on_change(lambda: heard.append([each.name for each in sources.tenants()]))
        heard.clear()
        await label(plane, "scratch", {"built-by": "ci"})
        await plane.api.patch(TENANTS, Key("", "oil"), {"status": {"state": "Active"}})
        await put(plane, tenant("gas"))
        await until(lambda: heard)
        await label(plane, "scratch", {"restow.dev/tenant": "ci"})
        await until(lambda: "ci" in heard[-1])
        await label(plane, "scratch", {})
        await until(lambda: "ci" not in heard[-1])
    assert ["gas" in names for names in heard] == [True] * 3


async def test_objects_that_it_did_not_create_are_never_touched(plane):
    await put(plane, tenant("a", ["a"]))
    api = plane.api
    async with controlling(plane):
        await lands(plane, *of("a"), account("a"))
        ours = (await stored(api, SCHEMAS))[object_name("a")]
        marks = {"labels": ours.metadata.labels, "annotations": ours.metadata.annotations}
        spec = ours.spec | {"matchingPrecedence": 9999}
        theirs = [{"name": "a-copy"} | marks, {"name": object_name("b")}]
        for metadata in theirs:
            await api.create(SCHEMAS, {"metadata": metadata, "spec": spec})
        await put(plane, tenant("b", ["b"], ["User bob"]))
        await lands(plane, *of("b", "-namespaces"), "bob", namespace="b")
        await api.request("DELETE", TENANTS.collection())
        await shares_become(plane, {})
    await commands.remove(api, LEASE)

    for metadata in theirs:
        assert (await stored(api, SCHEMAS))[metadata["name"]].spec == spec
        await api.delete(SCHEMAS, Key("", metadata["name"]))


async def test_a_tenant_that_cannot_be_read_keeps_its_objects_and_stops_nobody(plane):
    await put(plane, tenant("a", ["a"]))
    async with controlling(plane):
        await lands(plane, *of("a"), account("a"))
    await put(plane, tenant("a") | {"status": {"spaces": "a"}}, tenant("b", ["b"]))

    async with controlling(plane):
        await lands(plane, *of("b"), account("b"))
        await lands(plane, *of("a"), account("a"))


async def test_more_tenants_than_shares_share_levels(plane):
    await put(plane, *(tenant(name, [name]) for name in "abcde"))
    async with controlling(plane, budget=2):
        await shares_become(plane, {"a": 1, "b": 1})
        for name, host in zip("abcde", "abbaa", strict=True):
            await lands(plane, object_name(name), object_name(host), account(name))


async def test_the_selector_starts_with_a_few_tenants(plane):
    await put(
        plane,
        tenant("a", ["a"], ["Group all"], labels={"pilot": "yes"}),
        tenant("b", ["b"], ["Group all"]),
    )
    async with controlling(plane, "pilot=yes"):
        await lands(plane, *of("a"), account("a"))
        await lands(plane, *ACCOUNTS, account("b"))
        await lands(plane, *USERS, "pat", "all")
        await put(plane, tenant("a", ["a"]), tenant("b", ["b"], labels={"pilot": "yes"}))
        await lands(plane, *of("b"), account("b"))
        await lands(plane, *ACCOUNTS, account("a"))
    with pytest.raises(InputError, match="--selector: "):
        await commands.preview(plane.api, FairnessSettings(), "pilot in")


async def test_restow_and_capsule_run_at_workload_high_and_no_tenant_can_pose_as_capsule(plane):
    await plane.api.apply(SCHEMAS, restow_schema("karmada-system"))
    await put(plane, tenant("a", ["posers", "karmada-system"]))
    for namespace in ("tenancy", "posers"):
        await label(plane, namespace, {})
        chart = {"app.kubernetes.io/name": "capsule"}
        metadata = {"namespace": namespace, "name": "capsule", "labels": chart}
        await plane.api.create(SERVICE_ACCOUNTS, {"metadata": metadata})
    async with controlling(plane):
        await lands(plane, "restow-capsule", "workload-high", account("tenancy", "capsule"))
        await lands(plane, *of("a"), account("posers", "capsule"))
        await lands(plane, "restow", "workload-high", account("karmada-system", "restow-scheduler"))
        for namespace in ("tenancy", "posers"):
            await plane.api.delete(SERVICE_ACCOUNTS, Key(namespace, "capsule"))
        await lands(plane, *ACCOUNTS, account("tenancy", "capsule"))


async def test_the_commands_preview_run_show_explain_and_remove(sandbox, plane):
    await put(plane, tenant("a", ["a"], ["User alice"]), tenant("b", ["b"], ["Group system:nodes"]))
    kubeconfig = f"--kubeconfig={plane.kubeconfig}"

    printed = await sandbox.restow("fairness", "--dry-run", kubeconfig)

    kinds = [each["kind"] for each in yaml.safe_load_all(printed)]
    assert kinds == ["PriorityLevelConfiguration"] * 2 + ["FlowSchema"] * 3
    rows = [line.split()[1:] for line in printed.splitlines() if line.startswith("#")]
    assert ["workload-low", "100", "100", "245", "174"] in rows
    assert [object_name("a"), "-", "50", "-", "87"] in rows
    assert "# b: owner Group 'system:nodes' is left out" in printed
    await shares_become(plane, {})

    service = await sandbox.service("fairness", kubeconfig)
    await lands(plane, *of("a", "-namespaces"), "alice", namespace="a")
    await lands(plane, *of("b"), account("b"))
    shown, explained = await asyncio.gather(
        sandbox.restow("fairness", "show", kubeconfig),
        sandbox.restow("fairness", "why", "--user=alice", "--namespace=a", "-ojson", kubeconfig),
    )

    assert [line.split()[:3] for line in shown.splitlines()[1:]] == [
        ["a", "50", "87"],
        ["b", "50", "87"],
    ]
    assert (await read_seat_usage(plane.api)).nominal_seats["workload-low"] == 174
    assert json.loads(explained) == {
        "schema": object_name("a") + "-namespaces",
        "precedence": 8000,
        "subject": "User alice",
        "level": object_name("a"),
        "exempt": False,
        "tenant": "a",
    }
    with pytest.raises(RestowError, match="the controller is running"):
        await commands.remove(plane.api, LEASE)

    assert await service.stop() == 0
    assert (
        await sandbox.restow("fairness", "remove", kubeconfig)
        == "Priority levels and flow schemas removed: 5\n"
    )
    await lands(plane, *USERS, "alice", namespace="a")
    assert await plane.api.find(LEASES, LEASE) is None


async def test_show_counts_a_tenants_queued_and_rejected_requests(plane):
    await put(plane, tenant("loud", ["default"]), tenant("calm", ["calm"]))
    async with controlling(plane, budget=2, borrowing_limit_percent=0):
        await lands(plane, *of("loud"), account("default"))
    short = {"limitResponse": {"queuing": {"queues": 1, "handSize": 1, "queueLengthLimit": 2}}}
    await plane.api.patch(LEVELS, Key("", object_name("loud")), {"spec": {"limited": short}})
    release, calls = asyncio.Event(), []

    async def slow_body():
        yield b"{"
        await release.wait()
        yield b"}"

    async def call(client):
        with pytest.raises(ApiError):
            await client.request(
                "POST", CONFIG_MAPS.collection("default"), body=slow_body(), retry_throttled=False
            )

    async with client_of(plane, account("default")) as client:

        async def overflowing():
            calls.extend(asyncio.create_task(call(client)) for _ in range(4))
            rows = await commands.usage(plane.api)
            return rows[1].rejected and rows[1].queued and rows

        calm, loud = await until(overflowing)
        release.set()
        await asyncio.gather(*calls)

    assert loud.tenant == "loud"
    assert 0 < loud.executing <= loud.seats == 3
    assert (calm.queued, calm.rejected) == (0, 0)
