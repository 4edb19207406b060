import asyncio
import json
import time

import pytest

from restow.kube.api import Api, connect
from restow.kube.lease import Election, LeaseLostError, leading
from restow.kube.resources import CONFIG_MAPS, LEASES
from restow.model.meta import Key
from restow.runtime import stalls
from restow.runtime.tasks import forever, running
from restow.sandbox.processes import until


async def test_a_standby_leads_only_after_the_leader_and_without_waiting_out_the_lease(
    apiserver, namespace
):
    election, order = Election(Key(namespace, "it"), 3600, 600, 0.05), []
    took_over = asyncio.Event()

    async def standby():
        async with connect(apiserver.kubeconfig) as api, leading(api, election):
            order.append("standby")
        took_over.set()

    async with connect(apiserver.kubeconfig) as api, asyncio.TaskGroup() as group:
        async with leading(api, election):
            group.create_task(standby())
            for _ in range(20):
                await api.get(LEASES, election.lease)
            order.append("leader")
        await took_over.wait()
    assert order == ["leader", "standby"]


async def test_a_silent_holders_lease_is_taken_when_it_has_run_out(apiserver, namespace):
    key = Key(namespace, "it")
    spec = {"holderIdentity": "karmada", "leaseDurationSeconds": 1}
    await apiserver.api.create(LEASES, {"metadata": key._asdict(), "spec": spec})
    started = asyncio.get_running_loop().time()
    async with connect(apiserver.kubeconfig) as api, leading(api, Election(key, 60, 30, 0.1)):
        assert asyncio.get_running_loop().time() - started >= 1
        assert json.loads(await api.get(LEASES, key))["spec"]["leaseTransitions"] == 1


async def test_a_leader_whose_lease_is_taken_stops_and_cannot_write(apiserver, namespace):
    key = Key(namespace, "it")
    theft = {"spec": {"holderIdentity": "rival", "leaseDurationSeconds": 3600}}
    async with connect(apiserver.kubeconfig) as api:
        with pytest.raises(LeaseLostError):
            async with (
                leading(api, Election(key, 3600, 600, 0.05)),
                running(apiserver.api.patch(LEASES, key, theft)),
            ):
                await forever()
        with pytest.raises(LeaseLostError):
            await api.create(CONFIG_MAPS, {"metadata": key._asdict()})
        assert json.loads(await api.get(LEASES, key))["spec"]["holderIdentity"] == "rival"


async def test_one_renewal_that_hangs_does_not_cost_the_lease(apiserver, namespace, monkeypatch):
    find, calls = Api.find, []

    async def second_hangs(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            await forever()
        return await find(*arguments)

    monkeypatch.setattr(Api, "find", second_hangs)
    election = Election(Key(namespace, "it"), 60, 5, 0.01)
    async with connect(apiserver.kubeconfig) as api, leading(api, election):
        await until(lambda: len(calls) >= 3)
        assert await api.create(CONFIG_MAPS, {"metadata": election.lease._asdict()})


def compute(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


async def test_a_leader_that_is_busy_for_longer_than_its_lease_keeps_it(apiserver, namespace):
    election = Election(Key(namespace, "it"), 3, 2.5, 0.1)
    async with connect(apiserver.kubeconfig) as api, leading(api, election):
        compute(3.2)
        assert await api.create(CONFIG_MAPS, {"metadata": election.lease._asdict()})


async def test_a_leader_that_hangs_loses_its_lease_and_cannot_write(
    apiserver, namespace, monkeypatch
):
    election = Election(Key(namespace, "it"), 2, 1, 0.1)
    async with connect(apiserver.kubeconfig) as api:
        with pytest.raises(LeaseLostError):  # noqa: PT012
            async with leading(api, election):
                monkeypatch.setattr(stalls, "HANGS_AFTER", 0.1)
                compute(1.8)
                await api.create(CONFIG_MAPS, {"metadata": election.lease._asdict()})
        assert await api.find(CONFIG_MAPS, election.lease) is None
