import pytest

from restow.hub.workload_cache import Templates, UnreadableError, unpack
from restow.kube.api import Api
from restow.kube.errors import UnreachableError
from restow.kube.kubeconfig import load_connection
from restow.kube.resources import DEPLOYMENTS
from restow.model.binding import Binding
from restow.model.view import convert
from restow.sandbox.processes import LOOPBACK, free_port
from tests.scheduler import stage


def binding(namespace, name, kind="Deployment"):
    tree = stage.binding(namespace, name, 1)
    tree["spec"]["resource"]["kind"] = kind
    return convert(tree, Binding)


async def test_a_workload_is_absent_only_if_the_hub_says_so(apiserver, namespace):
    await apiserver.api.create(DEPLOYMENTS, stage.deployment(namespace, "web", 3))
    templates = Templates(apiserver.api, lambda *_: None)
    assert unpack(await templates.packed(binding(namespace, "web")))["spec"]["replicas"] == 3
    assert await templates.packed(binding(namespace, "gone")) is None
    assert await templates.packed(binding(namespace, "web", kind="Teapot")) is None


async def test_a_workload_that_cannot_be_looked_up_does_not_pass_for_absent(apiserver):
    nowhere = load_connection(apiserver.kubeconfig, None, f"https://{LOOPBACK}:{free_port()}")
    async with Api(nowhere) as away:
        templates = Templates(away, lambda *_: None)
        for kind in ("Deployment", "Deployment", "StatefulSet"):
            with pytest.raises(UnreadableError, match="cannot reach"):
                await templates.packed(binding("default", "web", kind))


async def test_a_read_that_takes_too_long_is_an_ordinary_failure(apiserver, monkeypatch):
    monkeypatch.setattr("restow.hub.workload_cache._READ_TIMEOUT", 0)
    templates = Templates(apiserver.api, lambda *_: None)
    with pytest.raises(UnreachableError, match="did not answer"):
        await templates.whole(binding("default", "web"))
    with pytest.raises(UnreadableError, match="did not answer"):
        await templates.packed(binding("default", "web"))


async def test_a_workload_that_the_role_may_not_read_does_not_pass_for_absent(apiserver):
    async with Api(load_connection(apiserver.kubeconfig_for("nobody"))) as api:
        with pytest.raises(UnreadableError, match="forbidden"):
            await Templates(api, lambda *_: None).packed(binding("default", "web"))
