"""A list ends whole, however its answers are cut and whenever its continue token expires."""

import pytest

from restow.capacity.inventory import Inventory
from restow.kube.cache import Cache
from restow.kube.errors import ApiError
from restow.kube.listing import Scope, list_objects, pages
from restow.kube.resources import CONFIG_MAPS, PODS
from restow.kube.wire import views
from restow.member.live import Member
from restow.member.pod_wire import PodWire
from restow.model.meta import Object
from restow.runtime.tasks import running
from restow.sandbox.plane import Parts
from restow.sandbox.processes import until
from tests.estimator.builders import pod
from tests.kube.proxy import cut, drop, is_watch, proxying, refuse
from tests.kube.test_cache import paint
from tests.sandbox.disruptions import compact_etcd

NAMES = list("abcdefghi")
CUTS = {
    "broken": cut(cleanly=False),
    "ended": cut(cleanly=True),
    "dropped": drop,
    "timed out": refuse(504),
    "bad gateway": refuse(502),
}


@pytest.fixture(scope="module")
async def plane(sandbox):
    """With no watch cache, continue tokens expire as soon as etcd is compacted."""
    started = await sandbox.start("listed", Parts(apiserver_flags=("--watch-cache=false",)))
    for name in NAMES:
        await paint(started.api, "default", name, "red")
        await started.api.create(PODS, pod(name, "node"))
    return started


@pytest.fixture
async def proxy(plane):
    async with proxying(plane) as opened:
        yield opened


def names(items):
    return [each.metadata.name for each in items]


@pytest.mark.parametrize("how", CUTS)
async def test_a_member_whose_unpaged_list_of_pods_is_cut_pages_and_gets_ready(proxy, how):
    def unpaged(request):
        return request.path.endswith("/pods") and not (
            "limit" in request.query or is_watch(request)
        )

    proxy.fault = lambda request: unpaged(request) and CUTS[how]
    member = Member(proxy.api, Inventory())
    async with running(member.run()):
        await until(lambda: not member.check())
    assert len(member.inventory.pod_identities()) == len(NAMES)


@pytest.mark.parametrize("recent", [False, True])
@pytest.mark.parametrize("how", CUTS)
async def test_pages_that_are_cut_get_smaller(proxy, how, recent):
    def too_long(request):
        return "resourceVersion" in request.query or int(request.query["limit"]) > 4

    proxy.fault = lambda request: too_long(request) and CUTS[how]
    scope = Scope("default", recent=recent)
    assert names(await list_objects(proxy.api, CONFIG_MAPS, Object, scope)) == NAMES


async def test_a_list_that_always_fails_ends_with_the_error(proxy):
    proxy.fault = lambda request: refuse(504)
    with pytest.raises(ApiError, match="made to fail"):
        await list_objects(proxy.api, CONFIG_MAPS, Object)


@pytest.mark.parametrize("wire", [views(Object), PodWire()], ids=["JSON", "protobuf"])
async def test_a_list_goes_on_when_etcd_is_compacted_between_its_pages(plane, wire):
    count, versions = 0, set()
    async for page in pages(plane.api, PODS, wire, Scope(page_size=2)):
        count += len(list(page.items))
        versions.add(page.version)
        await compact_etcd(plane.etcd)
    assert (count, len(versions)) == (len(NAMES), 1)


async def test_a_list_starts_again_if_its_token_expires_with_no_other_on_offer(proxy):
    refusals = [refuse(410)]
    proxy.fault = lambda request: "continue" in request.query and refusals and refusals.pop()
    scope = Scope("default", page_size=4)
    assert names(await list_objects(proxy.api, CONFIG_MAPS, Object, scope)) == NAMES

    refusals.append(refuse(410))
    cache = Cache(proxy.api, CONFIG_MAPS, Object, scope)
    await cache.watch.list()
    assert (names(cache), refusals) == (NAMES, [])
