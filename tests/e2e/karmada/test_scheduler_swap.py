import itertools

from restow.admin.install import install
from restow.kube.listing import list_objects
from restow.kube.resources import BINDINGS, CLUSTERS, CRDS
from restow.manifests.files import read_manifests
from restow.model.binding import Binding
from restow.model.meta import Key
from restow.sandbox.processes import until
from tests.e2e.karmada.hub import NO_PROBES
from tests.scheduler.stage import AGGREGATED, DIVIDED, DUPLICATED, DYNAMIC, EQUAL, Stage, only

WEIGHTS = [{"targetCluster": {"clusterNames": [f"m{n}"]}, "weight": n + 1} for n in range(4)]
WEIGHTED = {"replicaScheduling": DIVIDED | {"weightPreference": {"staticWeightList": WEIGHTS}}}
TWO = {"minGroups": 2, "maxGroups": 2}
LIMITS = [
    {},
    only("m1", "m2"),
    {"clusterAffinity": {"labelSelector": {"matchLabels": {"tier": "gold"}}}},
    {"clusterAffinities": [{"affinityName": n, "clusterNames": [n]} for n in ("none", "m3", "m0")]},
    {"clusterTolerations": [{"key": "spot", "operator": "Exists"}]},
    {"spreadConstraints": [{"spreadByField": "cluster"} | TWO]},
    {"spreadConstraints": [{"spreadByField": by} | TWO for by in ("region", "cluster")]},
    {"spreadConstraints": [{"spreadByField": by} | TWO for by in ("zone", "cluster")]},
]


async def test_swapping_the_scheduler_either_way_changes_no_share(karmada, sandbox):
    stage = Stage(await sandbox.start("hub"), "default")
    for crd in read_manifests((karmada.source / "charts/karmada/_crds/bases").iterdir()):
        await stage.api.create(CRDS, crd.tree())
    await install(stage.api, check=False)
    for n, cpu in enumerate([4000, 4000, 200, 200, 1000]):
        taints = [{"key": "spot", "effect": "NoSchedule"}] if n == 4 else []
        where = {"region": f"r{n // 2}", "zones": [f"z{n % 2}"], "taints": taints}
        await stage.cluster(f"m{n}", cpu, {"tier": "gold" if n % 2 else "tin"}, **where)
    kinds = [DYNAMIC, AGGREGATED, EQUAL, WEIGHTED, DUPLICATED]
    cases = list(itertools.product(kinds, LIMITS, [0, 1, 7, 40]))
    flags = f"--kubeconfig={stage.plane.kubeconfig}", "--leader-elect=false", "--kube-api-qps=1000"
    flags += "--enable-scheduler-estimator=false", *NO_PROBES

    async def placed():
        found = await list_objects(stage.api, BINDINGS, Binding)
        return all(one.scheduled for one in found) and {
            one.key.name: one.shares for one in found if one.scheduled.status == "True"
        }

    async def swept(last):
        """The lowest priority comes last."""
        await stage.bind(last, 1, schedulePriority={"priority": -1})
        await stage.placed(last)
        return await placed()

    theirs = sandbox.spawn("karmada-scheduler", [karmada / "karmada-scheduler", *flags])
    for number, (kind, limit, replicas) in enumerate(cases):
        await stage.bind(f"app{number}", replicas, kind | limit, cpu="100m")
    await until(placed, "Karmada's decisions")
    # Karmada leaves divided shares where they are when their cluster stops being eligible.
    tainted = {"spec": {"taints": [{"key": "repair", "effect": "NoSchedule"}]}}
    await stage.api.patch(CLUSTERS, Key("", "m1"), tainted)
    await stage.summary("m0", 0)
    before = await swept("first")
    theirs.kill()
    print(f"Karmada placed {len(before) - 1} of {len(cases)} bindings")

    async with stage.scheduler():
        after = await swept("second")
    assert {name: after[name] for name in before} == before

    theirs.start()
    back = await swept("third")
    theirs.kill()
    assert {name: back[name] for name in before} == before
