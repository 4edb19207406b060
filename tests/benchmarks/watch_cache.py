"""What the watch cache costs: decoding alone as objects grow in number, and a list of large ones.

python -m tests.benchmarks.watch_cache
"""

import asyncio
import tempfile
import time
import tracemalloc
from pathlib import Path

import msgspec

from restow.cli.output import print_table
from restow.kube.cache import Cache
from restow.kube.resources import CONFIG_MAPS
from restow.kube.wire import views
from restow.model.meta import Object
from restow.runtime.tasks import each
from restow.sandbox.sandbox import open_sandbox

CHUNK = 2**14


def config_map(number, size, version=1):
    meta = {"name": f"c{number}", "namespace": f"n{number % 5000}", "resourceVersion": str(version)}
    data = {f"setting-{n}": "a value of forty bytes, give or take one" for n in range(size // 55)}
    return {"metadata": meta | {"labels": {"app": f"a{number}"}}, "data": data}


def decoding(count, size):
    """CPU microseconds for each object: in a list, in the same list again, and in an event."""
    wire, data = views(Object), config_map(0, size)["data"]
    cache = Cache(None, CONFIG_MAPS, wire)
    cache.index(lambda item: [item.metadata.namespace])
    trees = [config_map(n, 0, 2) | {"data": data} for n in range(count)]
    body, marks = msgspec.json.encode({"items": trees}), []
    for tree in trees:
        tree["metadata"]["resourceVersion"] = "3"
    stream = b"".join(msgspec.json.encode({"type": "MODIFIED", "object": t}) + b"\n" for t in trees)
    del trees
    for _ in range(2):
        marks.append(time.process_time())
        cache.begin_list()
        cache.listed(wire.page(body).items)
        cache.end_list()
    marks.append(time.process_time())
    buffer = bytearray()
    for start in range(0, len(stream), CHUNK):
        buffer += stream[start : start + CHUNK]
        for event in wire.events(buffer):
            cache.changed(event.item, event.deleted)
    marks.append(time.process_time())
    return count, size, *(f"{(marks[n + 1] - marks[n]) / count * 1e6:.0f}" for n in range(3))


async def large_objects(count, size):
    with tempfile.TemporaryDirectory() as folder:
        async with open_sandbox(Path(folder)) as sandbox:
            api = (await sandbox.start("hub")).api

            def create(number):
                meta = {"name": f"c{number}", "namespace": "default"}
                return api.create(CONFIG_MAPS, {"metadata": meta, "data": {"text": "x" * size}})

            await each(range(count), create, 4)
            tracemalloc.start()
            started = time.perf_counter()
            await Cache(api, CONFIG_MAPS, Object).watch.list()
            seconds, peak = time.perf_counter() - started, tracemalloc.get_traced_memory()[1]
    print(f"{count} objects of {size // 1000} kB: {seconds:.1f} s, peak {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    shapes = (1000, 1000), (10_000, 1000), (100_000, 1000), (100, 100_000), (100, 1_000_000)
    print_table(["objects", "bytes", "list µs", "again", "event"], [decoding(*s) for s in shapes])
    asyncio.run(large_objects(1000, 200_000))
