"""Which schedulers lead at once, by --scheduler-name and the Leases."""

import json

import pytest

from restow.kube.lease import holder_of
from restow.kube.resources import LEASES
from restow.model.meta import Key
from restow.sandbox.processes import until

KARMADAS, BLUES = "karmada-scheduler", "karmada-scheduler-blue"


@pytest.fixture
async def start(stage, planes):
    started = []

    async def scheduler(*flags):
        service = await planes.service(
            "scheduler",
            f"--kubeconfig={stage.plane.kubeconfig}",
            f"--leader-elect-resource-namespace={stage.namespace}",
            "--leader-elect-retry-period=200ms",
            "--enable-scheduler-estimator=false",
            *flags,
        )
        started.append(service)
        return service

    await stage.cluster("m1", 10)
    yield scheduler
    for service in started:
        await planes.end(service)


async def hold(stage, lease, holder="host_1234"):
    spec = {"holderIdentity": holder, "leaseDurationSeconds": 3600}
    metadata = {"namespace": stage.namespace, "name": lease}
    await stage.api.apply(LEASES, {"metadata": metadata, "spec": spec})


async def test_a_named_scheduler_leads_only_while_karmadas_does_not(stage, start):
    async def renewal():
        lease = await stage.api.find(LEASES, Key(stage.namespace, BLUES))
        return lease and json.loads(lease)["spec"]["renewTime"]

    async def a_few_tries():
        seen = {None}

        async def enough():
            seen.add(await renewal())
            return len(seen) > 4

        await until(enough, "renewals of its own Lease")

    await hold(stage, KARMADAS)
    await stage.bind("web", 3, schedulerName="blue")
    blue = await start("--scheduler-name=blue")
    await a_few_tries()
    assert (await stage.get("web")).shares == {}
    assert f'leader_election_master_status{{name="{BLUES}"}} 0' in (await blue.get("/metrics"))[1]

    await hold(stage, KARMADAS, holder="")
    assert await stage.placed("web") == {"m1": 3}
    assert await holder_of(stage.api, Key(stage.namespace, KARMADAS))

    await hold(stage, KARMADAS)
    assert await blue.wait() == 1
    assert f"lost the Lease {stage.namespace}/{KARMADAS};" in blue.output()


async def test_schedulers_of_different_names_lead_side_by_side(stage, start):
    services = {}
    for name in ("blue", "green", "default-scheduler"):
        services[name] = await start(f"--scheduler-name={name}")
        await stage.bind(name, 1, schedulerName=name)
        assert await stage.placed(name) == {"m1": 1}

    for leaving in ("green", "default-scheduler"):
        assert await services[leaving].stop() == 0
        await until(lambda: holder_of(stage.api, Key(stage.namespace, KARMADAS)), "a holder")
    await stage.edit("blue", replicas=2)
    assert await stage.placed("blue") == {"m1": 2}


async def test_a_named_scheduler_waits_for_a_leader_that_holds_only_its_own_lease(stage, start):
    await hold(stage, BLUES)
    blue = await start("--scheduler-name=blue")
    await until(lambda: f"lease={stage.namespace}/{BLUES}" in blue.output(), "it to wait")
    await stage.bind("web", 3, schedulerName="blue")
    await stage.bind("other", 1)
    await start()
    assert await stage.placed("other") == {"m1": 1}
    assert (await stage.get("web")).shares == {}
    await hold(stage, BLUES, holder="")
    assert await stage.placed("web") == {"m1": 3}


async def test_with_a_lease_named_by_flag_it_runs_beside_karmadas_scheduler(stage, start):
    await hold(stage, KARMADAS)
    await start("--scheduler-name=blue", f"--leader-elect-resource-name={BLUES}")
    await stage.bind("web", 3, schedulerName="blue")
    assert await stage.placed("web") == {"m1": 3}
