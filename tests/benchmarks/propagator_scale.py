"""How the propagator's CPU time grows with each dimension of a hub, against the echo server.

python -m tests.benchmarks.propagator_scale SHAPE SIZE...
"""

import asyncio
import os
import re
import resource
import sys
import tempfile
import time
from pathlib import Path

import uvloop
import yaml
from aiohttp import web

from restow.sandbox.processes import LOOPBACK, RESTOW, free_port, until
from tests.benchmarks.echo_server import EchoServer
from tests.policy.builders import DEPLOYMENT, deployment, policy_tree

POLICIES, WIDE = "propagationpolicies", "clusterpropagationpolicies"
EVERYTHING = [(WIDE, policy_tree("all", DEPLOYMENT, "", propagateDeps=True))]


def by_label(number):
    return DEPLOYMENT | {"labelSelector": {"matchLabels": {"app": f"web-{number}"}}}


def webs(count, **pod):
    return [("deployments", deployment(f"web-{number}", **pod)) for number in range(count)]


def policies(size):
    """A policy for each Deployment, selecting it by label."""
    return 2, webs(size), [(WIDE, policy_tree(f"p{n}", by_label(n), "")) for n in range(size)]


def overrides(size):
    """An override for each Deployment, selecting it by label."""
    rules = [{"overriders": {"labelsOverrider": [{"operator": "add", "value": {"a": "b"}}]}}]
    made = (policy_tree(f"o{n}", by_label(n), overrideRules=rules) for n in range(size))
    return 2, webs(size), [("overridepolicies", tree) for tree in made] + EVERYTHING


def namespaces(size):
    """A Deployment and a policy in each."""
    held = [("deployments", deployment(namespace=f"n{n}")) for n in range(size)]
    return 2, held, [(POLICIES, policy_tree("all", DEPLOYMENT, f"n{n}")) for n in range(size)]


def dependents(size):
    """Deployments that all need one Secret."""
    secret = {"metadata": {"namespace": "shop", "name": "pull"}, "data": {"a": "YQ=="}}
    return 2, [("secrets", secret), *webs(size, imagePullSecrets=[{"name": "pull"}])], EVERYTHING


def kilobytes(size):
    """50 Deployments of this size, with a label and ten variables for each kilobyte."""
    held = webs(50)
    for _, tree in held:
        tree["metadata"]["labels"] |= {f"example.com/l{n}": "v" for n in range(size)}
        env = [{"name": f"VARIABLE_{n}", "value": "x" * 60} for n in range(size * 10)]
        tree["spec"]["template"]["spec"]["containers"][0]["env"] = env
    return 2, held, EVERYTHING


def clusters(size):
    """5 Deployments in every member."""
    return size, webs(5), EVERYTHING


def usage(pid):
    """CPU seconds, and the most megabytes held."""
    ticks = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), int(peak) >> 10


def holding(server, plural, condition):
    conditions = (
        it.get("status", {}).get("conditions", ()) for it in server.objects["hub", plural].values()
    )
    return sum(
        (it["type"], it["status"]) == (condition, "True") for each in conditions for it in each
    )


async def measure(shape, size, folder):
    count, held, applied = shape(size)
    names, port = [f"m{number}" for number in range(count)], free_port()
    server, address = EchoServer(lambda _: names), f"http://{LOOPBACK}:{port}"
    secret = {"namespace": "karmada-cluster", "name": "all"}
    held += [("secrets", {"metadata": secret, "data": {"token": "YQ=="}})]
    held += [("namespaces", {"metadata": {"name": "kube-system"}})]
    # So that the Deployments are cached before the policies come, as on a hub in use.
    held += [(POLICIES, policy_tree("idle", DEPLOYMENT, "empty"))]
    for name in names:
        spec = {"apiEndpoint": f"{address}/{name}", "secretRef": secret}
        spec["insecureSkipTLSVerification"] = True  # or each would load the system's authorities
        held.append(("clusters", {"metadata": {"name": name}, "spec": spec}))
    for plural, tree in held:
        server.put("hub", plural, tree)
    runner = web.ServerRunner(web.Server(server.handle), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, LOOPBACK, port, backlog=8192).start()
    config = {
        "current-context": "hub",
        "contexts": [{"name": "hub", "context": {"cluster": "hub", "user": "hub"}}],
        "clusters": [{"name": "hub", "cluster": {"server": f"{address}/hub"}}],
        "users": [{"name": "hub", "user": {"token": "a"}}],
    }
    (kubeconfig := folder / "kubeconfig").write_text(yaml.safe_dump(config))
    process = await asyncio.create_subprocess_exec(
        *RESTOW,
        "propagator",
        f"--kubeconfig={kubeconfig}",
        "--leader-elect=false",
        *(f"--{it}-bind-address={LOOPBACK}:{free_port()}" for it in ("metrics", "health-probe")),
    )
    try:
        await until(lambda: holding(server, "clusters", "Ready") == count, "the members", 200)
        start, idle = usage(process.pid)[0], 10 if shape is clusters else 0
        await asyncio.sleep(idle)
        before, started = usage(process.pid)[0], time.perf_counter()
        for plural, tree in applied:
            server.put("hub", plural, tree)
        wanted = len(server.objects["hub", "deployments"])
        while holding(server, "resourcebindings", "FullyApplied") < wanted:
            await asyncio.sleep(0.2)
        after, peak = usage(process.pid)
        print(
            f"{shape.__name__} {size}: {time.perf_counter() - started:.1f} s, "
            f"{after - before:.2f} s of CPU, {peak} MB; start {start:.2f} s of CPU"
            + (f"; idle {(before - start) / idle:.1%} of a core" if idle else ""),
            flush=True,
        )
    finally:
        process.terminate()
        await process.wait()
        await runner.cleanup()


async def main(shape, *sizes):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    shapes = {
        it.__name__: it for it in (policies, overrides, namespaces, dependents, kilobytes, clusters)
    }
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            await measure(shapes[shape], int(size), Path(folder))


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
