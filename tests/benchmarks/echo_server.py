"""Stores and echoes the objects of a hub and any number of members, each under /NAME.

It checks nothing, so it is for timing the propagator's own work at sizes where two cores cannot
run real API servers. It also plays the scheduler.
"""

import asyncio
import itertools
from collections import defaultdict
from contextlib import suppress

import msgspec
from aiohttp import web

from restow.admin.apis import HUB_APIS
from restow.kube.resources import CONFIG_MAPS, DEPLOYMENTS, NAMESPACES, SECRETS, Resource

# A real member serves about this many, and each probe reads them.
_FILLER = [Resource(f"g{n % 20}.example/v1", f"Kind{n}", f"kinds{n}") for n in range(60)]
_KINDS = [*(api.resource for api in HUB_APIS), CONFIG_MAPS, DEPLOYMENTS, NAMESPACES, SECRETS]
encode = msgspec.json.encode


def _discovery(core):
    versions = defaultdict(list)
    for kind in _KINDS + _FILLER:
        versions[kind.api_version.rpartition("/")[::2]].append(
            {
                "resource": kind.plural,
                "responseKind": {"kind": kind.kind},
                "scope": "Namespaced" if kind.namespaced else "Cluster",
                "verbs": ["list", "watch", "delete"],
            }
        )
    groups = [
        {"metadata": {"name": group}, "versions": [{"version": version, "resources": resources}]}
        for (group, version), resources in versions.items()
        if core != bool(group)
    ]
    return encode({"kind": "APIGroupDiscoveryList", "items": groups})


_FIXED = {"api": _discovery(True), "apis": _discovery(False), "readyz": b"ok"}
_FIXED["version"] = encode({"gitVersion": "v1.34.0"})


def _merged(tree, patch):
    if not (isinstance(tree, dict) and isinstance(patch, dict)):
        return patch
    return tree | {key: _merged(tree.get(key), it) for key, it in patch.items() if it is not None}


class EchoServer:
    def __init__(self, schedule):
        """`schedule` gives the shares of a new binding."""
        self.objects, self.schedule = defaultdict(dict), schedule
        self._watchers, self._versions = defaultdict(list), itertools.count(2)

    def put(self, place, plural, tree):
        meta = tree["metadata"]
        key, version = (meta.get("namespace", ""), meta["name"]), str(next(self._versions))
        meta = {"uid": f"uid-{version}", "generation": 1} | meta | {"resourceVersion": version}
        self.objects[place, plural][key] = tree = tree | {"metadata": meta}
        for watcher in self._watchers[place, plural]:
            watcher.put_nowait(tree)
        return tree

    async def handle(self, request):
        place, *path = request.path.strip("/").split("/")
        if len(path) == 1:
            return web.Response(body=_FIXED[path[0]])
        path = path[2 if path[0] == "api" else 3 :]
        namespace, path = (
            (path[1], path[2:]) if len(path) > 2 and path[0] == "namespaces" else ("", path)
        )
        objects = self.objects[place, path[0]]
        old = objects.get((namespace, path[1])) if path[1:] else None
        if request.query.get("watch"):
            return await self._watch(request, place, path[0])
        if request.method == "GET" and not path[1:]:
            items = [] if "fieldSelector" in request.query else list(objects.values())
            old = {"metadata": {"resourceVersion": str(next(self._versions))}, "items": items}
        if request.method == "GET":
            return web.Response(body=encode(old or {}), status=200 if old else 404)
        tree = msgspec.json.decode(await request.read())
        version = tree["metadata"].get("resourceVersion")
        if old and version and version != old["metadata"]["resourceVersion"]:
            return web.Response(body=b"{}", status=409)
        tree = self.put(place, path[0], _merged(old, tree) if request.method == "PATCH" else tree)
        if (request.method, path[0]) == ("POST", "resourcebindings"):
            shares = [{"name": name, "replicas": 4} for name in self.schedule(tree)]
            self.put(
                place,
                path[0],
                _merged(tree, {"spec": {"clusters": shares}, "metadata": {"generation": 2}}),
            )
        return web.Response(body=encode(tree))

    async def _watch(self, request, place, plural):
        response, changes = web.StreamResponse(), asyncio.Queue()
        if "fieldSelector" not in request.query:
            self._watchers[place, plural].append(changes)
            for tree in self.objects[place, plural].values():
                if int(tree["metadata"]["resourceVersion"]) > int(request.query["resourceVersion"]):
                    changes.put_nowait(tree)
        await response.prepare(request)
        with suppress(ConnectionError):
            while True:
                line = b""
                with suppress(TimeoutError):
                    async with asyncio.timeout(15):
                        line = encode({"type": "MODIFIED", "object": await changes.get()})
                await response.write(line + b"\n")
        return response
