"""Which kinds an API server serves."""

import asyncio
from dataclasses import dataclass

from restow.kube.api import Api
from restow.kube.errors import KubeError
from restow.kube.resources import Resource
from restow.kube.transport import JSON
from restow.model.meta import group_of
from restow.model.view import View, decode

_ACCEPT = (
    ",".join(
        f"{JSON};g=apidiscovery.k8s.io;v={version};as=APIGroupDiscoveryList"
        for version in ("v2", "v2beta1")
    )
    + f",{JSON}"
)  # an older server then answers, and can be told what it lacks


@dataclass(frozen=True, slots=True)
class Served:
    resource: Resource
    preferred: bool
    """Whether this is the version to use for the kind, when none is named."""
    verbs: frozenset[str]
    subresources: frozenset[str]
    short_names: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Discovery:
    kinds: dict[tuple[str, str], Served]
    """By apiVersion and kind."""
    stale: frozenset[str]
    """The apiVersions whose server did not answer, so that their kinds may be missing."""

    def named(self, name: str) -> list[Resource]:
        """The kinds that `name` means to kubectl: Deployment, deploy or deployments.apps."""
        short, _, group = name.lower().partition(".")
        return [
            served.resource
            for served in self.kinds.values()
            if served.preferred
            and short in (served.resource.kind.lower(), served.resource.plural, *served.short_names)
            and group in ("", group_of(served.resource.api_version))
        ]


class _Kind(View):
    kind: str = ""


class _Subresource(View):
    subresource: str


class _Resource(View):
    resource: str
    response_kind: _Kind = _Kind()
    scope: str = ""
    verbs: frozenset[str] = frozenset()
    short_names: tuple[str, ...] = ()
    subresources: tuple[_Subresource, ...] = ()


class _Version(View):
    version: str
    resources: tuple[_Resource, ...] = ()
    freshness: str = ""


class _Name(View):
    name: str = ""


class _Group(View):
    metadata: _Name = _Name()
    versions: tuple[_Version, ...] = ()


class _Groups(_Kind):
    items: tuple[_Group, ...] = ()


async def discover(api: Api) -> Discovery:
    bodies = await asyncio.gather(
        *(api.request("GET", p, accept=_ACCEPT) for p in ("/api", "/apis"))
    )
    answers = [decode(body, _Groups) for body in bodies]
    if any(answer.kind != "APIGroupDiscoveryList" for answer in answers):
        raise KubeError(
            f"{api.address} has no aggregated discovery; it needs Kubernetes 1.27 or later"
        )
    kinds: dict[tuple[str, str], Served] = {}
    stale = set()
    for group in (group for answer in answers for group in answer.items):
        seen = set()
        for version in group.versions:  # in order of preference
            api_version = f"{group.metadata.name}/{version.version}".removeprefix("/")
            if version.freshness == "Stale":
                stale.add(api_version)
            for entry in version.resources:
                if kind := entry.response_kind.kind:
                    kinds[api_version, kind] = Served(
                        Resource(api_version, kind, entry.resource, entry.scope == "Namespaced"),
                        kind not in seen,
                        entry.verbs,
                        frozenset(each.subresource for each in entry.subresources),
                        entry.short_names,
                    )
                    seen.add(kind)
    return Discovery(kinds, frozenset(stale))
