"""List what a member has in a namespace, whoever made it."""

from restow.kube.api import Api
from restow.kube.discovery import Discovery
from restow.kube.errors import NotFoundError
from restow.kube.listing import Scope, list_objects
from restow.kube.resources import Resource
from restow.kube.wire import metadata_only
from restow.model.meta import Meta, Object


def stored_kinds(discovery: Discovery) -> list[Resource]:
    return [
        served.resource
        for served in discovery.kinds.values()
        if served.preferred and "delete" in served.verbs and served.resource.kind != "Event"
    ]


async def contents(api: Api, resource: Resource, namespace: str) -> list[Meta]:
    """No namespace stands for all."""
    try:
        listed = await list_objects(api, resource, metadata_only(Object), Scope(namespace))
    except NotFoundError:
        return []
    return [each.metadata for each in listed]
