"""Ask a real API server where it puts a request, and name the answer."""

import asyncio
from contextlib import asynccontextmanager

from restow.fairness import commands, controller
from restow.fairness.matching import ApiRequest
from restow.fairness.objects import ApfObject, object_name
from restow.fairness.settings import FairnessSettings
from restow.kube.api import Api
from restow.kube.flowcontrol import LEVELS, SCHEMAS
from restow.kube.listing import list_objects
from restow.kube.resources import CONFIG_MAPS
from restow.model.errors import RestowError
from restow.runtime.probes import Readiness
from restow.runtime.tasks import running
from restow.sandbox.processes import until
from tests.fairness.builders import classification, client_of


@asynccontextmanager
async def controlling(plane, selector="", **settings):
    """The controller, in this process. Gives the list of its writes."""
    writes = []
    async with Api(plane.api.connection) as api:
        api.before_write = lambda: writes.append(asyncio.get_running_loop().time())
        async with running(
            controller.run(api, Readiness(), FairnessSettings(**settings), selector, None)
        ):
            yield writes


async def stored(api, resource):
    return {each.metadata.name: each for each in await list_objects(api, resource, ApfObject)}


async def where(plane, request):
    """The names of the schema and the level whose uids the answer's headers carry."""
    async with client_of(plane, request.user, request.groups) as client:
        uids = await classification(
            client, request.path or CONFIG_MAPS.collection(request.namespace)
        )
    objects = [
        *(await stored(plane.api, SCHEMAS)).values(),
        *(await stored(plane.api, LEVELS)).values(),
    ]
    names = {each.metadata.uid: each.metadata.name for each in objects}
    return tuple(map(names.get, uids))


async def lands(plane, schema, level, user, *groups, namespace="", path=""):
    """Wait until the server puts this request there. `why` must then say the same."""
    request = ApiRequest(
        user, groups, namespace, "get" if path else "list", "configmaps", path=path
    )

    async def is_there():
        return await where(plane, request) == (schema, level)

    try:
        await until(is_there, timeout=30)
    except RestowError:
        raise AssertionError(f"{request} went to {await where(plane, request)}") from None
    verdict = await commands.why(plane.api, request)
    assert (verdict.schema, verdict.level) == (schema, level)


def of(tenant, suffix=""):
    """A tenant's schema and level."""
    return object_name(tenant) + suffix, object_name(tenant)


USERS = "global-default", "global-default"
ACCOUNTS = "service-accounts", "workload-low"
