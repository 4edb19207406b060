import base64

import pytest

from restow.admin.install import install
from restow.admin.membership import JoinOptions, join, unjoin
from restow.kube.api import Api
from restow.kube.errors import ApiError
from restow.kube.hub_config import member_connection
from restow.kube.resources import CLUSTERS, DEPLOYMENTS, NAMESPACES, SECRETS
from restow.model.cluster import Cluster
from restow.model.errors import InputError, RestowError
from restow.model.meta import Key
from restow.model.view import decode
from restow.sandbox.plane import Parts
from restow.sandbox.processes import until
from tests.policy.builders import deployment


@pytest.fixture(scope="module")
async def member(sandbox):
    """It cuts tokens short, as some providers do."""
    controllers = ("deployment-controller", "serviceaccount-token-controller")
    short = ("--service-account-max-token-expiration=1h",)
    return await sandbox.start("member", Parts(controllers, apiserver_flags=short))


@pytest.fixture
async def joined(sandbox, apiserver, member):
    await install(apiserver.api, check=False)
    await sandbox.restow(
        "join",
        "joined",
        f"--kubeconfig={apiserver.kubeconfig}",
        f"--cluster-kubeconfig={member.kubeconfig}",
        "--cluster-zones=a,b",
        "--label=tier=edge",
    )
    yield decode(await apiserver.api.get(CLUSTERS, Key("", "joined")), Cluster)
    if await apiserver.api.find(CLUSTERS, Key("", "joined")):
        await unjoin(apiserver.api, member.api, "joined", wait=30, force=False)


async def test_the_hub_gets_an_account_of_its_own_until_the_member_leaves(apiserver, joined):
    hub = apiserver.api
    secret = decode(await hub.get(SECRETS, Key("karmada-cluster", "joined")), dict)["data"]
    assert sorted(secret) == ["caBundle", "token"]
    claims = base64.urlsafe_b64decode(base64.b64decode(secret["token"]).split(b".")[1] + b"==")
    assert decode(claims, dict)["sub"].startswith("system:serviceaccount:restow-system:")
    assert "exp" not in decode(claims, dict)
    assert (joined.zones, joined.metadata.labels) == (("a", "b"), {"tier": "edge"})

    async with Api(await member_connection(hub, joined)) as account:

        async def may_look():
            try:
                return await account.get(NAMESPACES, Key("", "default"))
            except ApiError:
                return None

        async def may_not():
            return not await may_look()

        await until(may_look)
        assert await unjoin(hub, None, "joined", wait=30, force=False) == []
        await until(may_not)


@pytest.mark.usefixtures("joined")
async def test_a_join_that_would_confuse_two_clusters_is_refused(apiserver, member):
    hub = apiserver.api
    await hub.create(CLUSTERS, {"metadata": {"name": "taken"}, "spec": {"id": "another"}})
    for api, name, cause in (
        (member.api, "twice", "already joined as joined"),
        (hub, "itself", "leads to the hub itself"),
        (member.api, "Not/a/name", "is not a name"),
    ):
        with pytest.raises(InputError, match=cause):
            await join(hub, api, name, JoinOptions())
    with pytest.raises(InputError, match="has no ClusterRole 'eddit'"):
        await join(hub, member.api, "joined", JoinOptions(role="eddit"))
    with pytest.raises(InputError, match="is not the cluster that joined as taken"):
        await unjoin(hub, member.api, "taken", wait=0, force=False)
    await hub.delete(CLUSTERS, Key("", "taken"))


async def test_a_cluster_that_runs_workloads_is_refused_as_a_hub(member):
    await member.api.create(DEPLOYMENTS, deployment("running", 0, "default"))

    async def is_running():
        return b"observedGeneration" in await member.api.get(DEPLOYMENTS, Key("default", "running"))

    await until(is_running, "the member's controllers")

    with pytest.raises(RestowError, match="runs workload controllers"):
        await install(member.api)
