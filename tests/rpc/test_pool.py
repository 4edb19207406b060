"""The pool against real estimators of one member, whose API server is the hub too."""

import asyncio
import signal
import time
from contextlib import asynccontextmanager
from functools import partial

import pytest

from restow.capacity.request import Component
from restow.estimator.grpc import KarmadaService
from restow.estimator.state import State
from restow.kube.resources import PODS, SERVICES
from restow.model.errors import InputError
from restow.model.meta import Key
from restow.rpc.channel import Dialer
from restow.rpc.client import Dialect, estimate_at
from restow.rpc.karmada import service_pb2_grpc
from restow.rpc.limits import MAX_BATCH, CallError
from restow.rpc.link import Reservation
from restow.rpc.locate import Naming
from restow.rpc.pool import Pool, PoolSettings
from restow.rpc.server import GrpcService, Listener, serving
from restow.runtime.address import Address
from restow.runtime.backoff import Backoff
from restow.runtime.tasks import running
from restow.sandbox.processes import LOOPBACK, free_port, until
from tests.estimator.builders import delete_pods, estimator, pod, question


@pytest.fixture(scope="module")
async def plane(sandbox):
    plane = await sandbox.start("m1")
    await plane.add_node("a", 10)
    return plane


@asynccontextmanager
async def pool_of(plane, address=None, timeout=60, **options):
    pool = Pool(plane.api, PoolSettings(naming=Naming("default"), timeout=timeout), **options)
    pool.follow("m1", str(address or ""))
    async with running(pool.run()):
        yield pool


@asynccontextmanager
async def karmada_only(api):
    """An estimator that has no service but Karmada's."""
    state = State(api, "m1")
    add = partial(service_pb2_grpc.add_EstimatorServicer_to_server, KarmadaService(state))
    listener = Listener(Address(LOOPBACK, 0))
    async with running(state.run()), serving(listener, GrpcService("karmada", add)) as address:
        await until(state.in_step)
        yield address


def share(name, replicas, ready=0, cpu="1"):
    return Reservation((Component(question(cpu, owner=name), replicas),), ready)


async def room(pool):
    (answer,) = await pool.get("m1").estimate([question()])
    return answer.max_replicas


async def test_the_first_estimate_waits_for_the_connection_and_any_batch_fits(plane):
    async with estimator(plane.api) as address, pool_of(plane, address) as pool:
        asks = [question("lots"), [Component(question(), 4)], *[question("2")] * MAX_BATCH]
        bad, sets, *others = await pool.get("m1").estimate(asks)

        assert pool.get("m1").dialect is Dialect.RESTOW
    assert isinstance(bad, InputError)
    assert sets.max_replicas == 2
    assert [(each.max_replicas, each.exact) for each in others] == [(5, True)] * MAX_BATCH


async def test_an_estimate_sees_every_reservation_made_before_it(plane):
    async with estimator(plane.api) as address, pool_of(plane, address, source="s") as pool:
        for count in range(1, 9):
            pool.reserve("m1", f"w{count}", share(f"w{count}", 1))
            assert await room(pool) == 10 - count
        pool.release("m1", "w1")
        assert await room(pool) == 3


@pytest.mark.parametrize("start", [estimator, karmada_only])
async def test_assumed_pods_take_room_for_one_call(plane, start):
    async with start(plane.api) as address, pool_of(plane, address) as pool:
        answers = await pool.get("m1").estimate(
            [question()] * 99, assumed=[Component(question(), 3)]
        )

        assert {answer.max_replicas for answer in answers} == {7}
        assert await room(pool) == 10


async def test_a_reserved_pod_that_appears_is_not_counted_twice(plane):
    async with estimator(plane.api) as address, pool_of(plane, address, source="s") as pool:
        pool.reserve("m1", "db", share("db", 3))
        assert await room(pool) == 7
        await plane.api.create(PODS, pod("db-0", "a", owner="db"))
        await plane.api.create(PODS, pod("other", "a", cpu="4"))

        async def counts_both():
            return await room(pool) == 3

        await until(counts_both, timeout=30)
    await delete_pods(plane.api)


async def test_a_dead_estimator_fails_at_once_and_its_successor_gets_all_reservations(plane):
    address, woken = Address(LOOPBACK, free_port()), []
    async with pool_of(plane, address, source="s", on_room=woken.append) as pool:
        link = pool.get("m1")
        for number in range(2 * MAX_BATCH + 1):
            pool.reserve("m1", f"idle-{number}", share(f"idle-{number}", 0))
        pool.reserve("m1", "web", share("web", 4))
        for expected in (6, 5):
            await until(lambda: link.tried.is_set() and not link.dialect)
            with pytest.raises(CallError, match=str(address)):
                link.estimate([question()]).send(None)  # raises before it first waits
            woken.clear()
            async with estimator(plane.api, port=address.port):
                await until(lambda: woken)
                assert await room(pool) == expected
            pool.reserve("m1", "db", share("db", 1))


async def test_estimators_that_stay_down_take_turns_to_be_tried(plane, monkeypatch):
    tries, links, open_channel = [], 20, Dialer.open

    def counted(dialer, address):
        tries.append(time.monotonic())
        return open_channel(dialer, address)

    monkeypatch.setattr(Dialer, "open", counted)
    monkeypatch.setattr(Backoff, "delay", lambda *_: 0)
    address = Address(LOOPBACK, free_port())
    async with pool_of(plane, address) as pool:
        for number in range(2, links + 1):
            pool.follow(f"m{number}", str(address))
        # Five tries each are free, and so is a burst of 20. The next 20 take a second.
        await until(lambda: len(tries) >= 5 * links + 20 + 20)
    assert tries[-1] - tries[0] > 0.95


async def test_a_hung_estimator_costs_one_timeout_and_is_used_again_when_it_wakes(sandbox, plane):
    address = Address(LOOPBACK, free_port())
    flags = f"--kubeconfig={plane.kubeconfig}", "--cluster-name=m1", f"--server-port={address.port}"
    process = await sandbox.service("estimator", *flags)
    async with pool_of(plane, address, timeout=1) as pool:
        link = pool.get("m1")
        await until(lambda: link.dialect)
        process.signal(signal.SIGSTOP)
        for outcome in await asyncio.gather(room(pool), room(pool), return_exceptions=True):
            assert isinstance(outcome, CallError)
        with pytest.raises(CallError, match="DEADLINE_EXCEEDED"):
            link.estimate([question()]).send(None)

        process.signal(signal.SIGCONT)
        await until(lambda: link.dialect)
        assert await room(pool) == 10
    process.kill()


async def test_room_that_appears_is_signalled(plane):
    woken = []
    await plane.api.create(PODS, pod("big", "a", cpu="9"))
    async with estimator(plane.api) as at, pool_of(plane, at, on_room=woken.append) as pool:
        rooms = [await room(pool)]
        woken.clear()
        await delete_pods(plane.api)
        while rooms[-1] != 10:
            assert (await until(lambda: woken and woken.pop())) == "m1"
            rooms.append(await room(pool))

    assert rooms[0] == 1


async def test_karmadas_estimator_gets_karmadas_calls_with_the_unready_replicas(plane):
    async with karmada_only(plane.api) as address, pool_of(plane, address, source="s") as pool:
        pool.reserve("m1", "web", share("web", 5, ready=2))
        pool.reserve("m1", "db", share("db", 1))
        asks = [question(), [Component(question(), 2)], question("lots")]
        pods, sets, bad = await pool.get("m1").estimate(asks)

        assert pool.get("m1").dialect is Dialect.KARMADA
        assert (pods.max_replicas, pods.exact, sets.max_replicas) == (6, False, 3)
        assert isinstance(bad, InputError)
        (once,) = await estimate_at(address, [question()], Dialer(), 60, "m1")
        assert once.max_replicas == 10


async def test_the_estimator_of_another_cluster_is_not_used(plane):
    async with estimator(plane.api, "m2") as address, pool_of(plane, address) as pool:
        with pytest.raises(CallError, match="the estimator of cluster m2, not of 'm1'"):
            await room(pool)


async def test_an_external_name_service_is_followed_and_an_annotation_outranks_it(plane):
    name = "karmada-scheduler-estimator-m1"
    async with estimator(plane.api) as address, pool_of(plane) as pool:
        link = pool.get("m1")
        with pytest.raises(CallError, match=f"will not call {name}.default.svc.* in plaintext"):
            await room(pool)

        ports = [{"port": 10352, "targetPort": address.port}]
        spec = {"type": "ExternalName", "externalName": LOOPBACK, "ports": ports}
        metadata = {"name": name, "namespace": "default"}
        await plane.api.create(SERVICES, {"metadata": metadata, "spec": spec})
        await until(lambda: link.dialect)
        assert await room(pool) == 10

        pool.follow("m1", "nonsense")
        await until(lambda: "restow.dev/estimator: 'nonsense' is not an address" in link.failure)
        pool.follow("m1")
        await until(lambda: link.dialect)
        pool.forget("m1")
        await until(lambda: not link.dialect)
        assert pool.get("m1") is None
    await plane.api.delete(SERVICES, Key("default", name))
