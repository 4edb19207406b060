"""Time the commands that read files and clusters, each as a process of its own.

python -m tests.benchmarks.commands [--folder KEEP] [WORD...]
"""

import argparse
import asyncio
import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from restow.admin.install import install
from restow.kube.resources import BINDINGS, CLUSTERS, DEPLOYMENTS, NAMESPACES
from restow.manifests.files import read_manifests
from restow.model.meta import Key
from restow.sandbox.processes import RESTOW
from restow.sandbox.sandbox import open_sandbox
from tests.benchmarks import big_member, printed


def workloads(count):
    return [(printed.workload(), printed.workloads(count))]


def with_policies(count):
    marks = printed.workloads(count, prefix="new")
    return [(printed.workload(), marks), (printed.policy(), marks)]


def hub(clusters, bindings):
    marks = printed.workloads(bindings, clusters)
    kinds = printed.binding(), printed.workload(), printed.policy()
    return [printed.clusters(clusters), *((printed.managed(tree), marks) for tree in kinds)]


def clone_sets(count):
    tree = printed.workload() | {"apiVersion": "apps.kruise.io/v1alpha1", "kind": "CloneSet"}
    return [(tree, printed.workloads(count))]


FILES = {
    "nodes": printed.member,
    "heavy": lambda nodes: printed.member(nodes, 1, labels=100, annotation=200_000),
    "workloads": workloads,
    "policies": with_policies,
    "hub": hub,
    "clonesets": clone_sets,
}
"""`hub-10-50.json` in a command is the file of `hub(10, 50)`."""

FROM_FILES = """
estimate -f workloads-1.yaml --snapshot nodes-1.yaml
estimate -f workloads-1.yaml --snapshot nodes-38.json
estimate -f workloads-1.yaml --snapshot nodes-380.json
estimate -f workloads-1.yaml --snapshot nodes-83.yaml
estimate -f workloads-1.yaml --snapshot nodes-830.yaml
estimate -f workloads-1.yaml --snapshot heavy-30.json
estimate -f workloads-1.yaml --snapshot heavy-30.yaml
estimate -f workloads-500.yaml --snapshot nodes-38.json
estimate -f workloads-5000.yaml --snapshot nodes-38.json
plan -f policies-1.yaml --snapshot hub-3-1.yaml
plan -f policies-1.yaml --snapshot hub-1000-5000.json
plan -f policies-1.yaml --snapshot hub-1000-5000.yaml
plan -f policies-500.yaml --snapshot hub-1000-1.json
plan -f policies-5000.yaml --snapshot hub-1000-1.json
plan --without m0 --snapshot hub-1000-500.json
plan --without m0 --snapshot hub-1000-5000.json
plan -f policies-100.yaml --snapshot hub-3-1.yaml --member-snapshot m0=nodes-380.json
plan -f policies-1000.yaml --snapshot hub-3-1.yaml --member-snapshot m0=nodes-380.json
interpret list
interpret test
interpret run --operation GetReplicas -f workloads-1.yaml
interpret run --operation GetReplicas -f workloads-5000.yaml
interpret run --operation GetReplicas -f clonesets-500.yaml
interpret run --operation GetReplicas -f clonesets-5000.yaml
"""

LIVE = """
snapshot saved.json --kubeconfig member-1.config
snapshot saved.json --kubeconfig member-1000.config
estimate -f workloads-1.yaml --kubeconfig member-1000.config
audit --kubeconfig hub-3-1.config --member-snapshot m0=nodes-1.json
audit --kubeconfig hub-1000-2000.config --member-snapshot m0=nodes-38.json
plan --without m0 --kubeconfig hub-1000-2000.config --enable-scheduler-estimator=false
"""


def parts_of(file):
    name, *sizes = file.stem.split("-")
    return name, [int(size) for size in sizes]


async def start(sandbox, config):
    """The cluster of a kubeconfig's name. Its objects last as long as the folder."""
    name, sizes = parts_of(config)
    plane = await sandbox.start(config.stem)
    config.write_bytes(plane.kubeconfig.read_bytes())
    if name == "member":
        await big_member.load(sandbox, plane, *sizes, varied=True)
    elif not await plane.api.find(NAMESPACES, Key("", "loaded")):
        await install(plane.api, check=False)
        await load_hub(plane.api, config.with_suffix(".loaded.json"), *sizes)
        await plane.api.create(NAMESPACES, {"metadata": {"name": "loaded"}})


async def load_hub(api, file, clusters, bindings):
    marks, turns = printed.workloads(bindings, clusters), asyncio.Semaphore(20)
    groups = [(printed.cluster(), printed.clusters(clusters)[1])]
    printed.write_list(
        file, [*groups, (printed.binding(), marks), (printed.workload(), marks)], "json"
    )
    resources = {one.kind: one for one in (CLUSTERS, BINDINGS, DEPLOYMENTS)}

    async def create(manifest):
        tree, resource = manifest.tree(), resources[manifest.kind]
        if resource is CLUSTERS:
            tree["spec"]["syncMode"] = "Push"
        async with turns:
            await api.create(resource, tree)
            if "status" in tree:
                key, status = Key(manifest.namespace, manifest.name), {"status": tree["status"]}
                await api.patch(resource, key, status, subresource="status")

    for name in {one["namespace"] for one in marks}:
        await api.apply(NAMESPACES, {"metadata": {"name": name}})
    await asyncio.gather(*map(create, read_manifests([file])))


def measure(command, folder):
    """A child's peak memory starts from its parent's, so a small process starts the command."""
    files = [folder / word.rpartition("=")[2] for word in command.split()]
    files = [file for file in files if file.suffix in (".json", ".yaml") and "-" in file.name]
    for file in files:
        if not file.exists():
            name, sizes = parts_of(file)
            printed.write_list(file, FILES[name](*sizes), file.suffix[1:])
    done = subprocess.run(
        [RESTOW[0], "-c", _TIMER, *RESTOW, *command.split()], cwd=folder, capture_output=True
    )
    status, wall, cpu, peak = json.loads(done.stdout)
    assert status in (0, 1), done.stderr.decode()
    assert b"Traceback" not in done.stderr, done.stderr.decode()
    size = sum(file.stat().st_size for file in files) / 1e6
    print(f"{size:6.1f} {wall:6.2f} {cpu:6.2f} {peak * 1024 / 1e6:7.0f}   {command}", flush=True)


_TIMER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print([status, time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss])
"""


async def live(commands, folder):
    async with open_sandbox(folder / "sandbox") as sandbox:
        for command in commands:
            config = next(folder / word for word in command.split() if word.endswith(".config"))
            if config.stem not in sandbox.planes:
                await start(sandbox, config)
            await asyncio.to_thread(measure, command, folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="keep the inputs here for the next run")
    parser.add_argument("words", nargs="*", help="run only the commands that hold one of these")
    arguments = parser.parse_args()

    def chosen(commands):
        words = arguments.words or [""]
        return [one for one in commands.strip().split("\n") if any(w in one for w in words)]

    with TemporaryDirectory() as scratch:
        folder = (arguments.folder or Path(scratch)).absolute()
        folder.mkdir(exist_ok=True)
        print("    MB wall s  CPU s peak MB   restow")
        for command in chosen(FROM_FILES):
            measure(command, folder)
        if commands := chosen(LIVE):
            asyncio.run(live(commands, folder))


if __name__ == "__main__":
    main()
