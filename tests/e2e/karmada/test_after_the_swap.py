"""What Karmada's users rely on, with Restow's programs beside Karmada's controllers."""

import json
import re
from fnmatch import fnmatch
from pathlib import Path

import pytest

from restow.kube.resources import CLUSTERS, CONFIG_MAPS, DEPLOYMENTS, LEASES, Resource
from restow.model.meta import Key
from restow.sandbox.processes import until
from tests.e2e.karmada.trio import (
    add_nodes,
    start_deciders,
    start_estimators,
    start_program,
    start_restow,
)
from tests.e2e.karmada.workloads import binding, edit_placement, propagate, runs, unjoin
from tests.sandbox.disruptions import cut_off
from tests.scheduler.stage import DUPLICATED, DYNAMIC, EQUAL, deployment, only

QUOTAS = Resource("policy.karmada.io/v1alpha1", "FederatedResourceQuota", "federatedresourcequotas")
WEB = Key("default", "web")
NO_ESTIMATORS = "--enable-scheduler-estimator=false"
TOLERANT = {"clusterTolerations": [{"operator": "Exists"}]}
"""Karmada then asks the estimator of a cluster that it has tainted as unreachable."""


async def limit_cpu(fleet, cpu):
    quota = {"metadata": WEB._asdict(), "spec": {"overall": {"cpu": str(cpu)}}}
    await fleet.hub.api.create(QUOTAS, quota)

    async def enforced():
        return json.loads(await fleet.hub.api.get(QUOTAS, WEB)).get("status", {}).get("overall")

    await until(enforced, "the quota's status")


async def test_an_unjoin_ends_although_resources_are_pinned_to_the_cluster(fleet, karmada):
    await start_restow(fleet, karmada)
    settings = {"metadata": {"namespace": "default", "name": "settings"}}
    await propagate(fleet, CONFIG_MAPS, settings, only("m2"))
    await propagate(fleet, DEPLOYMENTS, deployment(*WEB, 2), DYNAMIC | only("m2"))
    await runs(fleet, "web", m2=2)
    await until(lambda: fleet.members["m2"].api.find(CONFIG_MAPS, Key("default", "settings")))

    await unjoin(fleet, "m2")
    for name in ("settings-configmap", "web-deployment"):
        left = await binding(fleet, name)
        assert (left.shares, left.scheduled.reason) == ({}, "NoClusterFit")


async def test_an_unjoin_under_a_quota_replaces_the_replicas_in_one_write(fleet, karmada):
    await start_restow(fleet, karmada)
    await limit_cpu(fleet, 8)
    await propagate(fleet, DEPLOYMENTS, deployment(*WEB, 6), EQUAL)
    await runs(fleet, "web", m1=3, m2=3)
    before = await binding(fleet, "web-deployment")

    await unjoin(fleet, "m1")
    await runs(fleet, "web", m2=6)
    after = await binding(fleet, "web-deployment")
    assert after.metadata.generation == before.metadata.generation + 1


async def test_a_move_ends_under_a_quota_that_has_no_room_for_all_its_replacements(fleet, karmada):
    await start_restow(fleet, karmada)
    await limit_cpu(fleet, 8)
    await propagate(fleet, DEPLOYMENTS, deployment(*WEB, 6), EQUAL)
    await runs(fleet, "web", m1=3, m2=3)
    await edit_placement(fleet, "web", EQUAL | only("m2"))
    await runs(fleet, "web", m2=6)


async def test_an_estimator_without_its_api_server_costs_karmada_only_that_answer(
    fleet_of_three, karmada
):
    fleet = fleet_of_three
    # Only the estimators know that the larger m2 has no node for the workload.
    await fleet.members["m1"].add_node("m1-node", cpu=8, labels={"disk": "ssd"})
    await fleet.members["m2"].add_node("m2-node", cpu=32)
    *_, third = await start_estimators(fleet, karmada, "restow")
    await start_deciders(fleet, karmada, "karmada")

    async def place(name):
        workload = deployment("default", name, 3, nodeSelector={"disk": "ssd"})
        await propagate(fleet, DEPLOYMENTS, workload, DYNAMIC | TOLERANT)
        await runs(fleet, name, m1=3)

    async def is_behind():
        return (await third.get("/readyz"))[0] != 200

    await place("before")
    cut_off(fleet.members["m3"])
    await until(is_behind, "the estimator of m3 to notice")
    await place("after")


async def test_regions_outrank_the_most_clusters_as_they_do_in_karmada(fleet, karmada):
    await add_nodes(fleet)
    for name in fleet.members:
        await fleet.hub.api.patch(CLUSTERS, Key("", name), {"spec": {"region": f"{name}-region"}})

    def spread(regions):
        limits = {"cluster": 1, "region": regions}
        each = [{"spreadByField": by, "minGroups": n, "maxGroups": n} for by, n in limits.items()]
        return DUPLICATED | {"spreadConstraints": each}

    flags = f"--kubeconfig={fleet.hub.kubeconfig}", "--leader-elect=false"
    theirs = await start_program(fleet, karmada, "karmada", "scheduler", flags)
    await propagate(fleet, DEPLOYMENTS, deployment(*WEB, 1), spread(2))
    await runs(fleet, "web", m1=1, m2=1)
    await fleet.sandbox.end(theirs)

    await start_program(fleet, karmada, "restow", "scheduler", [*flags, NO_ESTIMATORS])
    await fleet.hub.api.patch(DEPLOYMENTS, WEB, {"spec": {"replicas": 2}})
    await runs(fleet, "web", m1=2, m2=2)
    await propagate(fleet, DEPLOYMENTS, deployment("default", "new", 1), spread(2))
    await runs(fleet, "new", m1=1, m2=1)
    await edit_placement(fleet, "new", spread(1))

    async def has_one_copy():
        return len((await binding(fleet, "new-deployment")).shares) == 1

    await until(has_one_copy, "one copy")


@pytest.mark.parametrize(("first", "second"), [("karmada", "restow"), ("restow", "karmada")])
async def test_of_two_schedulers_with_one_name_one_leads(fleet, karmada, first, second):
    await add_nodes(fleet)
    flags = [f"--kubeconfig={fleet.hub.kubeconfig}", "--scheduler-name=blue", NO_ESTIMATORS]
    flags += ["--leader-elect-lease-duration=8s", "--leader-elect-renew-deadline=6s"]
    flags += ["--leader-elect-retry-period=500ms"]
    signs = {"karmada": "successfully acquired lease", "restow": "leading lease="}

    def leads(maker):
        return signs[maker] in programs[maker].output().lower()

    async def renewal():
        lease = await fleet.hub.api.get(LEASES, Key("karmada-system", "karmada-scheduler"))
        return json.loads(lease)["spec"]["renewTime"]

    programs = {first: await start_program(fleet, karmada, first, "scheduler", flags)}
    await until(lambda: leads(first), f"{first} to lead")
    programs[second] = await start_program(fleet, karmada, second, "scheduler", flags)
    await propagate(fleet, DEPLOYMENTS, deployment(*WEB, 2), EQUAL, schedulerName="blue")
    await runs(fleet, "web", m1=1, m2=1)
    renewals = set()

    async def a_whole_lease_has_passed():
        renewals.add(await renewal())
        return len(renewals) > 20

    await until(a_whole_lease_has_passed, "the leader's renewals")
    assert not leads(second)

    await fleet.sandbox.end(programs[first])
    await fleet.hub.api.patch(DEPLOYMENTS, WEB, {"spec": {"replicas": 4}})
    await runs(fleet, "web", m1=2, m2=2)
    assert leads(second)


async def test_the_manual_names_each_of_karmadas_metrics_that_goes_away(fleet, karmada):
    await add_nodes(fleet)
    served = {}
    for maker in ("karmada", "restow"):
        programs = await start_estimators(fleet, karmada, maker)
        programs += await start_deciders(fleet, karmada, maker)
        await propagate(fleet, DEPLOYMENTS, deployment("default", maker, 2), DYNAMIC)
        await runs(fleet, maker, m1=1, m2=1)
        pages = "".join([(await program.get("/metrics"))[1] for program in programs])
        served[maker] = set(re.findall(r"^# TYPE (\S+)", pages, re.MULTILINE))
        for program in programs:
            await fleet.sandbox.end(program)
    manual = (Path(__file__).parents[3] / "docs/karmada.md").read_text()
    table = manual.partition("### Metrics")[2].partition("\n#")[0]
    named = re.findall(r"`(.+?)`", " ".join(re.findall(r"^\| ([^|]+)", table, re.MULTILINE)))
    gone = served["karmada"] - served["restow"]
    assert sorted(name for name in gone if not any(fnmatch(name, it) for it in named)) == []
    assert [it for it in named if not any(fnmatch(name, it) for name in gone)] == []
