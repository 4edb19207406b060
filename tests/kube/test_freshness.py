"""A watch is live only while it is proven current, and never keeps a history that was lost."""

import asyncio
import json
import time

import pytest
import uvloop

from restow.kube import watch as watch_module
from restow.kube.api import Api, connect
from restow.kube.cache import Cache
from restow.kube.listing import Scope
from restow.kube.resources import CONFIG_MAPS
from restow.kube.watch import Watch
from restow.kube.wire import views
from restow.model.meta import Key
from restow.runtime.tasks import running
from restow.sandbox.processes import until
from tests.kube.proxy import is_watch, proxying, refuse
from tests.kube.test_cache import Painted, colours, paint
from tests.sandbox.disruptions import restore_etcd, save_etcd


@pytest.fixture
async def proxy(apiserver):
    async with proxying(apiserver) as opened:
        yield opened


@pytest.fixture
def short_grace(monkeypatch):
    monkeypatch.setattr(watch_module, "GRACE", 1.0)


def quick_cache(api, namespace):
    cache = Cache(api, CONFIG_MAPS, Painted)
    cache.watch = Watch(api, CONFIG_MAPS, views(Painted), cache, Scope(namespace), period=1)
    return cache


def lists(proxy):
    return [each for each in proxy.requests if int(each.query.get("limit", 0)) > 1]


async def test_a_healthy_watch_renews_its_proof_with_no_other_request(proxy, namespace):
    watch = quick_cache(proxy.api, namespace).watch
    async with running(watch.run()):
        await until(lambda: watch.live)
        first = watch.live_until
        await until(lambda: watch.live_until > first + 1.5)
    assert len(lists(proxy)) == 1


@pytest.mark.parametrize("code", [429, 503])
async def test_a_refused_watch_is_not_live_until_one_is_accepted(proxy, namespace, code):
    proxy.fault = lambda request: is_watch(request) and refuse(code, "1")
    cache = quick_cache(proxy.api, namespace)
    async with running(cache.watch.run()):
        await until(lambda: cache.watch.failure)
        assert (cache.watch.live, cache.watch.failure.code) == (False, code)
        await paint(proxy.plane.api, namespace, "a", "red")
        proxy.fault = lambda request: None
        await until(lambda: cache.watch.live and colours(cache) == {"a": "red"})
    assert cache.watch.failure is None


async def test_a_frozen_process_is_not_live_when_it_wakes(proxy, namespace, short_grace):
    cache = quick_cache(proxy.api, namespace)
    async with running(cache.watch.run()):
        await until(lambda: cache.watch.live)
        time.sleep(2.1)
        assert not cache.watch.live
        await until(lambda: cache.watch.live)


def count_lists(cache):
    begun, begin = [], cache.begin_list
    cache.begin_list = lambda: (begun.append(1), begin())
    return begun


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
async def test_a_busy_event_loop_costs_no_list(apiserver, namespace, short_grace, run):
    async def lists_around_a_stall():
        async with connect(apiserver.kubeconfig) as api:
            begun = count_lists(cache := quick_cache(api, namespace))
            async with running(cache.watch.run()):
                await until(lambda: cache.watch.live)
                first = cache.watch.live_until
                await until(lambda: cache.watch.live_until > first)
                time.sleep(2.5)
                await until(lambda: cache.watch.live)
        return len(begun)

    assert await asyncio.to_thread(run, lists_around_a_stall()) == 1


async def test_a_watch_does_not_wait_behind_paced_writes(apiserver, namespace):
    async with Api(apiserver.api.connection, qps=0.01, burst=2) as api:
        cache = quick_cache(api, namespace)
        await cache.watch.list()
        cache.observe(await paint(api, namespace, "a", "red"))
        first = cache.watch.live_until
        async with running(cache.watch.run()), asyncio.timeout(20):
            await until(lambda: cache.watch.live_until > first)


async def test_a_proxy_that_ends_long_watches_is_sent_shorter_ones(proxy, namespace):
    async def impatiently(proxy, request):
        timer = asyncio.get_running_loop().call_later(3, request.transport.close)
        try:
            return await proxy.forward(request)
        finally:
            timer.cancel()

    proxy.fault = lambda request: is_watch(request) and impatiently
    watch = Cache(proxy.api, CONFIG_MAPS, Painted, Scope(namespace)).watch
    async with running(watch.run()):
        await until(lambda: sum(map(is_watch, proxy.requests)) >= 4)
        assert (len(lists(proxy)), watch.live) == (3, True)


async def test_a_watch_with_a_backlog_is_not_live_until_it_has_caught_up(
    apiserver, namespace, short_grace
):
    cache, live = quick_cache(apiserver.api, namespace), []

    def slowly(old, new):
        time.sleep(0.25)
        live.append(cache.watch.live)

    cache.subscribe(slowly)
    await cache.watch.list()
    await asyncio.gather(*(paint(apiserver.api, namespace, name, "red") for name in "abcdefghij"))
    async with running(cache.watch.run()):
        await until(lambda: len(cache) == 10 and cache.watch.live)
    assert live[-2:] == [False, False]


async def test_a_slow_list_proves_only_the_time_when_it_began(proxy, namespace, short_grace):
    async def slowly(proxy, request):
        proxy.fault = lambda request: None
        answer = await proxy.forward(request)
        await paint(proxy.plane.api, namespace, "meanwhile", "red")
        await asyncio.sleep(2.1)
        return answer

    proxy.fault = lambda request: slowly
    cache = quick_cache(proxy.api, namespace)
    await cache.watch.list()
    assert (cache.watch.live, colours(cache)) == (False, {})
    async with running(cache.watch.run()):
        await until(lambda: cache.watch.live)
        assert colours(cache) == {"meanwhile": "red"}


@pytest.mark.parametrize("taken_from", ["a watch", "a write"])
async def test_a_version_from_the_future_is_noticed_with_no_interruption(
    proxy, namespace, monkeypatch, taken_from
):
    cache = quick_cache(proxy.api, namespace)
    lost = json.loads(await paint(proxy.plane.api, namespace, "a", "red"))
    lost["metadata"]["resourceVersion"], lost["data"]["colour"] = "9" * 12, "blue"
    await cache.watch.list()
    cache.observe(json.dumps(lost).encode())
    if taken_from == "a watch":
        monkeypatch.setattr(watch_module, "_LONGEST_SILENCE", 0.5)
        cache.watch.version, cache.watch.written_version = "9" * 12, ""
    assert colours(cache) == {"a": "blue"}
    async with running(cache.watch.run()):
        await until(lambda: colours(cache) == {"a": "red"})


async def test_a_new_list_replaces_another_object_of_the_same_version(apiserver, namespace):
    cache = quick_cache(apiserver.api, namespace)
    await cache.watch.list()
    lost = json.loads(await paint(apiserver.api, namespace, "a", "red"))
    cache.observe(json.dumps(lost | {"data": {"colour": "blue"}}).encode())
    cache.observe(await paint(apiserver.api, namespace, "b", "red"))
    changed = []
    cache.subscribe(lambda old, new: old and changed.append(new.metadata.name))
    await cache.watch.list()
    assert (colours(cache), changed) == ({"a": "red", "b": "red"}, ["a"])


async def test_after_a_restore_of_etcd_a_cache_holds_only_the_restored_history(sandbox, tmp_path):
    plane = await sandbox.start("restored")
    api, snapshot = plane.api, tmp_path / "snapshot.db"
    await paint(api, "default", "edited", "red")
    await paint(api, "default", "deleted", "red")
    await save_etcd(plane.etcd, snapshot)
    cache = Cache(api, CONFIG_MAPS, Painted, Scope("default"))
    async with running(cache.watch.run()):
        await cache.watch.synced.wait()
        for number in range(100):
            cache.observe(await paint(api, "default", "edited", f"blue {number}"))
        await api.delete(CONFIG_MAPS, Key("default", "deleted"))
        await paint(api, "default", "later", "blue")
        await until(lambda: colours(cache) == {"edited": "blue 99", "later": "blue"})
        lost_version = int(cache.watch.version)

        plane.processes["kube-apiserver"].kill()
        await restore_etcd(plane.etcd, snapshot, bump_revision=False)
        await plane.start()
        await until(lambda: cache.watch.live)
        assert colours(cache) == {"edited": "red", "deleted": "red"}

        written = cache.observe(await paint(api, "default", "edited", "green"))
        assert int(written.metadata.resource_version) < lost_version
        await paint(api, "default", "deleted", "green")
        await until(lambda: colours(cache) == {"edited": "green", "deleted": "green"})
