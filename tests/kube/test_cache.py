import asyncio
import signal
from contextlib import suppress

import pytest

from restow.kube.cache import Cache, watching
from restow.kube.errors import NotFoundError, UnreachableError
from restow.kube.listing import Scope
from restow.kube.resources import CONFIG_MAPS, CRDS, Resource
from restow.kube.watch import Watch
from restow.kube.wire import views
from restow.model.errors import InputError
from restow.model.meta import Key, Object
from restow.model.view import View
from restow.runtime.tasks import running
from restow.sandbox.processes import until
from tests.interpreter.builders import definition


class Data(View):
    colour: str = ""

    def __post_init__(self):
        if self.colour == "bad":
            raise ValueError("not a colour")


class Painted(Object):
    data: Data = Data()


def paint(api, namespace, name, colour):
    tree = {"metadata": {"namespace": namespace, "name": name}, "data": {"colour": colour}}
    return api.apply(CONFIG_MAPS, tree)


def colours(cache):
    return {each.metadata.name: each.data.colour for each in cache}


@pytest.fixture(scope="module")
async def own(sandbox):
    return await sandbox.start("own")


async def test_handlers_and_indexes_see_each_change_once(apiserver, namespace):
    api, changes = apiserver.api, []
    await paint(api, namespace, "a", "red")
    cache = Cache(api, CONFIG_MAPS, Painted, Scope(namespace))
    cache.subscribe(lambda *pair: changes.append([each and each.data.colour for each in pair]))
    by_colour = cache.index(lambda each: [each.data.colour])
    async with watching(cache):
        cache.observe(await paint(api, namespace, "a", "blue"))
        assert by_colour == {"blue": {Key(namespace, "a")}}
        await api.delete(CONFIG_MAPS, Key(namespace, "a"))
        await until(lambda: not cache)
    assert changes == [[None, "red"], ["red", "blue"], ["blue", None]]
    assert by_colour == {}


async def test_a_late_answer_to_a_write_brings_no_deleted_object_back(apiserver, namespace):
    cache = Cache(apiserver.api, CONFIG_MAPS, Painted, Scope(namespace))
    written = await paint(apiserver.api, namespace, "a", "red")
    async with watching(cache):
        await apiserver.api.delete(CONFIG_MAPS, Key(namespace, "a"))
        await until(lambda: not cache)
        cache.observe(written)
    assert colours(cache) == {}


async def test_a_write_is_echoed_by_the_watch_and_not_by_its_answer(apiserver, namespace):
    cache = Cache(apiserver.api, CONFIG_MAPS, Painted, Scope(namespace))
    await cache.watch.list()
    answer = await paint(apiserver.api, namespace, "a", "red")
    written = cache.observe(answer)

    await cache.echo(written, patience=0.01)
    echo = asyncio.create_task(cache.echo(written, patience=600))
    await asyncio.sleep(0.01)
    cache.observe(answer)
    await asyncio.sleep(0.01)
    assert not echo.done()

    async with running(cache.watch.run()):
        await asyncio.wait_for(echo, 60)
    await asyncio.wait_for(cache.echo(written, patience=600), 60)


async def test_a_malformed_object_stops_no_other_and_does_not_look_deleted(apiserver, namespace):
    api = apiserver.api
    await paint(api, namespace, "never-good", "bad")
    await paint(api, namespace, "once-good", "red")
    cache = Cache(api, CONFIG_MAPS, Painted, Scope(namespace))
    async with watching(cache):
        await paint(api, namespace, "once-good", "bad")
        await paint(api, namespace, "later", "blue")
        await until(lambda: colours(cache) == {"once-good": "red", "later": "blue"})
    assert cache.malformed == {
        Key(namespace, name): "data: not a colour" for name in ("never-good", "once-good")
    }


async def test_an_object_nested_too_deep_to_skip_stops_no_other(apiserver, namespace):
    api, wells = apiserver.api, Resource("deep.example.com/v1", "Well", "wells")
    await api.create(CRDS, definition({"apiVersion": wells.api_version, "kind": "Well"}, "wells"))

    async def create(name, depth):
        head = f'"apiVersion":"{wells.api_version}","kind":"Well","metadata":{{"name":"{name}"}}'
        body = f'{{{head},"text":"]\\"[","spec":{"[" * depth}{"]" * depth}}}'
        with suppress(NotFoundError):
            return await api.request("POST", wells.collection(namespace), body=body.encode())

    await until(lambda: create("listed", 1))
    await create("deep-listed", 9900)
    cache = Cache(api, wells, Object, Scope(namespace))
    async with asyncio.timeout(60), watching(cache):
        await create("deep-watched", 9900)
        await create("watched", 1)
        await until(lambda: Key(namespace, "watched") in cache)
    assert {each.metadata.name for each in cache} | {key.name for key in cache.malformed} == {
        "listed",
        "deep-listed",
        "deep-watched",
        "watched",
    }


async def test_a_late_deletion_does_not_take_an_observed_namesake_away(apiserver, namespace):
    api, changes = apiserver.api, []
    await paint(api, namespace, "a", "red")
    cache = Cache(api, CONFIG_MAPS, Painted, Scope(namespace))
    await cache.watch.list()
    await api.delete(CONFIG_MAPS, Key(namespace, "a"))
    cache.observe(await paint(api, namespace, "a", "blue"))
    await paint(api, namespace, "last", "green")
    cache.subscribe(lambda _, new: changes.append(new and new.data.colour))
    async with watching(cache):
        await until(lambda: len(cache) == 2)
    assert changes == ["blue", "green"]


async def test_an_object_that_an_index_refused_enters_it_once_mended(apiserver, namespace):
    def terms(each):
        if each.data.colour == "plaid":
            raise InputError("not plain")
        return [each.data.colour]

    await paint(apiserver.api, namespace, "a", "plaid")
    cache = Cache(apiserver.api, CONFIG_MAPS, Painted, Scope(namespace))
    await cache.watch.list()
    index = cache.index(terms)
    cache.observe(await paint(apiserver.api, namespace, "a", "red"))
    assert index == {"red": {Key(namespace, "a")}}


async def test_an_optional_kind_that_is_not_served_is_empty(apiserver):
    cache = Cache(apiserver.api, Resource("no.test/v1", "No", "nos"), Object, optional=True)
    async with watching(cache):
        assert (len(cache), cache.watch.live) == (0, True)


async def test_changes_missed_across_a_restart_of_the_server_come_with_a_new_list(own):
    for name in ("kept", "deleted"):
        await paint(own.api, "default", name, "red")
    cache, changes = Cache(own.api, CONFIG_MAPS, Painted, Scope("default")), []
    async with watching(cache):
        pass
    await own.api.delete(CONFIG_MAPS, Key("default", "deleted"))
    await paint(own.api, "default", "new", "blue")
    cache.subscribe(lambda old, new: changes.append((new or old).metadata.name))
    changes.clear()
    own.processes["kube-apiserver"].kill()
    async with running(cache.watch.run()):
        await until(lambda: not cache.watch.live)
        own.processes["kube-apiserver"].start()
        await until(lambda: colours(cache) == {"kept": "red", "new": "blue"} and cache.watch.live)
    assert changes == ["deleted", "new"]


async def test_a_watch_that_hangs_without_closing_is_noticed(own):
    await own.ready()
    sink = Cache(own.api, CONFIG_MAPS, Painted)
    watch = Watch(own.api, CONFIG_MAPS, views(Painted), sink, Scope("kube-public"), period=1)
    server = own.processes["kube-apiserver"]
    async with running(watch.run()):
        await asyncio.wait_for(watch.synced.wait(), 60)
        server.signal(signal.SIGSTOP)
        try:
            await until(lambda: isinstance(watch.failure, UnreachableError))
        finally:
            server.signal(signal.SIGCONT)
        await paint(own.api, "kube-public", "after", "red")
        await until(lambda: watch.live and colours(sink) == {"after": "red"})
