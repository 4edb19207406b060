import json

import pytest

from restow.kube import listing
from restow.kube.api import pause_after
from restow.kube.discovery import discover
from restow.kube.errors import ConflictError, Details, Status, StatusCause, api_error
from restow.kube.events import InvolvedObject, Recorder
from restow.kube.listing import Scope, field_equals, list_objects, pages
from restow.kube.resources import CONFIG_MAPS, DEPLOYMENTS, EVENTS
from restow.kube.wire import views
from restow.model.errors import InputError
from restow.model.meta import Key, Object
from restow.model.view import decode


async def create(api, namespace, name):
    tree = {"metadata": {"namespace": namespace, "name": name}}
    return decode(await api.create(CONFIG_MAPS, tree), Object).metadata


@pytest.mark.parametrize(
    ("type", "patch"),
    [("merge", {"data": {"a": "b"}}), ("json", [{"op": "add", "path": "/data", "value": {}}])],
)
async def test_a_patch_made_on_an_old_version_is_refused(apiserver, namespace, type, patch):
    api = apiserver.api
    old = await create(api, namespace, "a")
    await api.patch(CONFIG_MAPS, old.key, {"data": {"x": "y"}}, version=old.resource_version)
    with pytest.raises(ConflictError):
        await api.patch(CONFIG_MAPS, old.key, patch, type=type, version=old.resource_version)


async def test_a_delete_spares_a_namesake_and_tells_whether_it_deleted(apiserver, namespace):
    api = apiserver.api
    made = await create(api, namespace, "a")
    with pytest.raises(ConflictError):
        await api.delete(CONFIG_MAPS, made.key, uid="another")
    assert [await api.delete(CONFIG_MAPS, made.key, uid=made.uid) for _ in "12"] == [True, False]


async def test_a_list_follows_its_pages(apiserver, namespace):
    for name in "abcde":
        await create(apiserver.api, namespace, name)
    found = await list_objects(apiserver.api, CONFIG_MAPS, Object, Scope(namespace, page_size=2))
    assert [each.metadata.name for each in found] == list("abcde")


async def test_a_name_stays_text_in_a_url_and_in_a_selector(apiserver, namespace):
    api = apiserver.api
    await create(api, namespace, "a")
    assert await api.find(CONFIG_MAPS, Key(namespace, "a?x=1")) is None
    for name in ("", "..", "a/status", "a%2Fstatus"):
        with pytest.raises(InputError, match="is not a valid name"):
            await api.delete(CONFIG_MAPS, Key(namespace, name))
    fields = field_equals("metadata.name", "a,metadata.name=a")
    assert await list_objects(api, CONFIG_MAPS, Object, Scope(namespace, fields=fields)) == []


async def test_discovery_knows_a_kind_by_each_of_kubectls_names(apiserver):
    served = await discover(apiserver.api)
    for name in ("Deployment", "deploy", "deployments.apps"):
        assert served.named(name) == [DEPLOYMENTS]
    assert served.kinds["apps/v1", "Deployment"].subresources == {"scale", "status"}


async def test_repeats_of_an_event_raise_its_count(apiserver, namespace):
    recorder, subject = (
        Recorder(apiserver.api, "test"),
        InvolvedObject("v1", "Pod", namespace, "a:b"),
    )
    for repeats in (2, 1):
        for _ in range(repeats):
            recorder.record(subject, "Stuck", "x" * 5000, warning=True)
        await recorder.flush()
    [event] = await list_objects(apiserver.api, EVENTS, dict, Scope(namespace))
    assert (event["count"], event["type"], len(event["message"])) == (3, "Warning", 1024)


@pytest.mark.parametrize("text", ["a\x85b", "a \u2028 b", "\x7f\x9f", "\ufeff\uffff é \U0001f600"])
async def test_an_applied_string_is_stored_as_it_is(apiserver, namespace, text):
    tree = {"metadata": {"namespace": namespace, "name": "a"}, "data": {"text": text}}
    assert json.loads(await apiserver.api.apply(CONFIG_MAPS, tree))["data"] == {"text": text}


async def test_pages_of_large_objects_get_shorter(apiserver, namespace, monkeypatch):
    monkeypatch.setattr(listing, "_PAGE_BYTES", 150_000)
    for name in "abcdefgh":
        tree = {"metadata": {"namespace": namespace, "name": name}, "data": {"a": "x" * 100_000}}
        await apiserver.api.create(CONFIG_MAPS, tree)
    listed = pages(apiserver.api, CONFIG_MAPS, views(Object), Scope(namespace, page_size=4))
    assert [len(list(page.items)) async for page in listed] == [4, 2, 2]


@pytest.mark.parametrize(
    ("code", "cause", "header", "pause"),
    [
        (429, "", "3", 3),
        (429, "", "", 1),
        (503, "", "1", 1),
        (500, "", "600", 30),
        (503, "", "", None),
        (409, "", "1", None),
        (504, "ResourceVersionTooLarge", "1", None),
    ],
)
def test_a_refusal_is_tried_again_when_the_server_asks(code, cause, header, pause):
    assert (
        pause_after(api_error(Status(code, details=Details((StatusCause(cause),)))), header)
        == pause
    )
