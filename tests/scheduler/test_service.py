import asyncio
import json

import pytest
import structlog
from structlog.testing import capture_logs

from restow.admin.install import install
from restow.admin.objects import ensure_namespace
from restow.cli.main import main
from restow.kube.lease import Election
from restow.kube.listing import Scope, list_objects
from restow.kube.resources import BINDINGS, CRDS, EVENTS, LEASES, Resource
from restow.manifests.files import read_manifests
from restow.model.binding import APPLIED_PLACEMENT, Binding
from restow.model.meta import Key
from restow.rpc.pool import PoolSettings
from restow.sandbox.processes import until
from tests.scheduler.stage import AGGREGATED, DUPLICATED, DYNAMIC, EQUAL, Stage, binding, only

ROLES = Resource("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", False)
GRANTS = Resource(ROLES.api_version, "ClusterRoleBinding", "clusterrolebindings", False)


async def scheduled_by_karmada(stage, name, placement, shares, replicas, **status):
    tree = binding(stage.namespace, name, replicas, placement)
    tree["metadata"]["annotations"][APPLIED_PLACEMENT] = json.dumps(placement)
    tree["spec"]["clusters"] = [{"name": cluster, "replicas": n} for cluster, n in shares.items()]
    await stage.api.create(BINDINGS, tree)
    then = "2020-01-01T00:00:00Z"
    condition = {"type": "Scheduled", "status": "True", "reason": "Success", "message": "Done."}
    status |= {
        "conditions": [condition | {"lastTransitionTime": then}],
        "schedulerObservedGeneration": 1,
        "lastScheduledTime": then,
    }
    await stage.api.patch(BINDINGS, stage.key(name), {"status": status}, subresource="status")


async def versions(stage):
    found = await list_objects(stage.api, BINDINGS, Binding, Scope(stage.namespace))
    return {one.key.name: one.metadata.resource_version for one in found}


async def test_on_a_hub_that_karmada_has_scheduled_nothing_is_written(planes, shared):
    stage = Stage(await planes.start("karmada"), "default")
    for crd in read_manifests([shared / "reference" / "karmada-crds"]):
        await stage.api.create(CRDS, crd.tree())
    await install(stage.api, check=False)
    await stage.cluster("m1", 1, region="east")
    await stage.cluster("m2", 100, region="west")
    await stage.cluster("m3", 100, region="west", taints=[{"key": "x", "effect": "NoSchedule"}])
    groups = [{"affinityName": name, "clusterNames": [name]} for name in ("m2", "m1")]
    regions = [
        {"spreadByField": by, "minGroups": 2, "maxGroups": 2} for by in ("region", "cluster")
    ]
    # Restow would have decided each of these otherwise.
    for name, (placement, shares) in {
        "over-committed": (DYNAMIC, {"m1": 5, "m2": 1}),
        "scattered": (AGGREGATED, {"m1": 3, "m2": 3}),
        "uneven": (EQUAL, {"m1": 6}),
        "tainted": (DYNAMIC, {"m3": 6}),
        "relabelled": (DYNAMIC | only("m2"), {"m1": 6}),
        "unspread": (DYNAMIC | {"spreadConstraints": regions}, {"m2": 6}),
        "copies": (DUPLICATED, {"m1": 6, "m2": 6, "m3": 6}),
    }.items():
        await scheduled_by_karmada(stage, name, placement, shares, 6)
    away = DYNAMIC | {"clusterAffinities": groups}
    await scheduled_by_karmada(
        stage, "away", away, {"m1": 6}, 6, schedulerObservingAffinityName="m1"
    )
    before = await versions(stage)

    async with stage.scheduler():
        await stage.bind("last", 2, schedulePriority={"priority": -1})
        assert await stage.placed("last") == {"m2": 2}
        assert (await versions(stage)).items() > before.items()
        await stage.edit("over-committed", replicas=8)
        assert await stage.placed("over-committed") == {"m1": 5, "m2": 3}
    await planes.stop("karmada")


async def test_it_works_with_no_more_rights_than_karmadas_scheduler_needs(stage):
    read, bindings = ["get", "list", "watch"], ["resourcebindings", "clusterresourcebindings"]
    rules = [
        {"apiGroups": ["cluster.karmada.io"], "resources": ["clusters"], "verbs": read},
        {"apiGroups": ["work.karmada.io"], "resources": bindings, "verbs": [*read, "patch"]},
        {"apiGroups": ["work.karmada.io"], "resources": ["*/status"], "verbs": ["patch"]},
        {"apiGroups": [""], "resources": ["services"], "verbs": ["get"]},
        {"apiGroups": [""], "resources": ["events"], "verbs": ["create", "patch"]},
        {
            "apiGroups": ["coordination.k8s.io"],
            "resources": ["leases"],
            "verbs": ["get", "create", "update"],
        },
    ]
    named = {"metadata": {"name": "narrow"}}
    await stage.api.create(ROLES, named | {"rules": rules})
    subjects = [{"kind": "User", "name": "narrow"}]
    role = {"kind": "ClusterRole", "name": "narrow"}
    await stage.api.create(GRANTS, named | {"subjects": subjects, "roleRef": role})
    await stage.cluster("m1", 10)
    await stage.deploy("web", 3)
    await stage.bind("web", 3)
    election = Election(Key(stage.namespace, "narrow"))
    kubeconfig = stage.plane.kubeconfig_for("narrow")
    async with stage.scheduler(kubeconfig, election=election, estimators=PoolSettings()):
        assert await stage.placed("web") == {"m1": 3}


async def test_a_dry_run_logs_its_decisions_and_writes_nothing(stage):
    await stage.cluster("m1", 10)
    await stage.bind("web", 3)
    before = await versions(stage)
    structlog.reset_defaults()  # a command in an earlier test has turned the log down
    with capture_logs() as lines:
        async with stage.scheduler(dry_run=True, election=Election(Key(stage.namespace, "lease"))):
            [told] = await until(lambda: [one for one in lines if one["event"] == "would decide"])
    assert (told["binding"], told["was"], told["shares"]) == (stage.key("web"), "none", "m1 3")
    assert await versions(stage) == before
    for resource in (LEASES, EVENTS):
        assert await list_objects(stage.api, resource, dict, Scope(stage.namespace)) == []


async def test_a_warm_standby_takes_over_from_a_leader_with_karmadas_flags(stage, planes):
    await ensure_namespace(stage.api, "karmada-system")
    await stage.cluster("m1", 10)
    flags = [
        f"--kubeconfig={stage.plane.kubeconfig}",
        "--enable-scheduler-estimator=false",
        "--feature-gates=AllAlpha=true,AllBeta=true",
        "--plugins=*,-TaintToleration",
        "--rate-limiter-qps=10",
        "--leader-elect-retry-period=200ms",
        "--logging-format=json",
        "--v=4",
    ]
    both = await asyncio.gather(*(planes.service("scheduler", *flags) for _ in range(2)))
    await stage.bind("web", 3)
    assert await stage.placed("web") == {"m1": 3}
    assert await stage.api.find(LEASES, Key("karmada-system", "karmada-scheduler"))
    standby, leader = sorted(both, key=lambda service: '"decided"' in service.output())
    assert '"leading"' not in standby.output()
    scraped = (await leader.get("/metrics"))[1]
    labels = '{result="scheduled",schedule_type="ReconcileSchedule"}'
    assert f"karmada_scheduler_schedule_attempts_total{labels} 1.0" in scraped
    assert f"karmada_scheduler_e2e_scheduling_duration_seconds_count{labels} 1.0" in scraped
    assert 'karmada_scheduler_queue_incoming_bindings_total{event="BindingAdd"} 1.0' in scraped
    assert "restow_scheduler_reserved_replicas 3.0" in scraped

    assert await leader.stop() == 0
    await stage.bind("second", 8)
    waiting = await stage.refused("second", "Unschedulable")
    assert waiting.scheduled.message.startswith("1 of 8 replicas do not fit")
    assert await standby.stop() == 0


@pytest.mark.parametrize(
    ("flag", "told"),
    [
        ("--plugins=*,-Taints", "--plugins: '-Taints' is not one of APIEnablement,"),
        ("--move-timeout=0s", "--move-timeout and the --rate-limiter delays must be more than 0"),
        ("--scheduler-name=", "--scheduler-name must not be empty"),
    ],
)
def test_a_bad_flag_is_named(flag, told, capsys):
    assert main(["scheduler", flag, "--kubeconfig=/nonexistent"]) == 2
    assert told in capsys.readouterr().err
