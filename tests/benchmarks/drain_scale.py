"""What `restow drain` itself costs as pods, volumes and nodes grow, on a bare API server.

python -m tests.benchmarks.drain_scale [NODESxPODSxVOLUMES…]
"""

import asyncio
import resource
import sys
import tempfile
import time
from pathlib import Path

from restow.cli.output import print_table
from restow.drain.disks import attachment_name
from restow.drain.views import ATTACHMENTS, Pod
from restow.kube.cache import Cache, watching
from restow.kube.resources import CLAIMS, NAMESPACES, PODS, VOLUMES
from restow.model.meta import Key
from restow.runtime.queue import WorkQueue
from restow.runtime.tasks import each, running
from restow.sandbox.processes import RESTOW
from restow.sandbox.sandbox import open_sandbox

DRIVER = "disks.example.com"
SIZE = {"storage": "1Gi"}


async def add_pod(api, space, node, name, has_volume):
    meta, volumes = {"name": name, "namespace": space}, []
    if has_volume:
        modes, csi = {"accessModes": ["ReadWriteOnce"]}, {"driver": DRIVER, "volumeHandle": name}
        volume = modes | {"capacity": SIZE, "csi": csi}
        claim = modes | {"resources": {"requests": SIZE}, "volumeName": name}
        link = {"attacher": DRIVER, "nodeName": node, "source": {"persistentVolumeName": name}}
        await api.create(VOLUMES, {"metadata": {"name": name}, "spec": volume})
        await api.create(CLAIMS, {"metadata": meta, "spec": claim})
        named = {"name": attachment_name(DRIVER, name, node)}
        await api.create(ATTACHMENTS, {"metadata": named, "spec": link})
        volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
    spec = {"nodeName": node, "containers": [{"name": "main", "image": "none"}], "volumes": volumes}
    await api.create(PODS, {"metadata": meta, "spec": spec})


async def timed(plane, shape):
    """Evicted pods end one by one, as they do on real nodes, each followed by its attachment."""
    api, (count, pods, volumes) = plane.api, map(int, shape.split("x"))
    nodes = [f"n{shape}-{number}" for number in range(count)]
    await api.create(NAMESPACES, {"metadata": {"name": shape}})
    await each(nodes, plane.add_node)
    wanted = [(node, f"{node}-{n}", n < volumes) for node in nodes for n in range(pods)]
    await each(wanted, lambda pod: add_pod(api, shape, *pod))
    cache, ending = Cache(api, PODS, Pod), WorkQueue("ending")
    cache.subscribe(lambda _, new: new and new.terminating and ending.add(new.metadata.key))

    async def end(key):
        if (pod := cache.get(key)) and await api.delete(PODS, key, grace=0) and pod.claims:
            name = attachment_name(DRIVER, key.name, pod.spec.node_name)
            await api.delete(ATTACHMENTS, Key("", name))

    flags = "--force", f"--parallel-nodes={count}", f"--kubeconfig={plane.kubeconfig}"
    async with watching(cache), running(ending.run(end)):
        before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        process = await asyncio.create_subprocess_exec(
            *RESTOW, "drain", *nodes, *flags, stdout=asyncio.subprocess.DEVNULL
        )
        assert await process.wait() == 0
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return count, pods, volumes, f"{wall:.1f}", f"{cpu:.1f}", after.ru_maxrss >> 10


async def main(shapes):
    with tempfile.TemporaryDirectory() as folder:
        async with open_sandbox(Path(folder)) as sandbox:
            plane = await sandbox.start("member")
            rows = [await timed(plane, shape) for shape in shapes]
    print_table(["nodes", "pods each", "with volumes", "seconds", "CPU s", "peak MB"], rows)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:] or ["1x110x10", "1x250x125", "20x110x10"]))
