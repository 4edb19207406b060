"""Time estimators side by side on one real API server.

    python -m tests.benchmarks.estimator --nodes 1000 --folder DIR [--beside PROGRAM]

PROGRAM is any estimator with Karmada's flags. It must keep its gRPC port on loopback.
"""

import argparse
import asyncio
import compileall
import gc
import re
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import uvloop

from restow.cli.output import print_table
from restow.kube.listing import Scope
from restow.member.pod_wire import cached_pods
from restow.sandbox.processes import LOOPBACK, RESTOW, free_port
from restow.sandbox.sandbox import open_sandbox
from tests.benchmarks import big_member
from tests.benchmarks import estimator_calls as calls
from tests.benchmarks.descheduler import cpu_seconds, peak_megabytes

_CHURN_SECONDS = 6
_OURS, _THEIRS, _FLOOR = "restow", "beside", "empty handler"


async def measure(sandbox, member, name, command, options):
    """One start of one program. Gives its figures, and its answers to a fixed sample."""
    port = free_port()
    flags = [
        f"--kubeconfig={member.kubeconfig}",
        f"--cluster-name={calls.CLUSTER}",
        f"--server-port={port}",
        f"--metrics-bind-address={LOOPBACK}:{free_port()}",
        f"--health-probe-bind-address={LOOPBACK}:{free_port()}",
        "--kube-api-qps=10000",
        "--kube-api-burst=10000",
    ]
    started = time.perf_counter()
    process = sandbox.spawn(
        name, [*command, *([f"{LOOPBACK}:{port}"] if name == _FLOOR else flags)]
    )
    caller = calls.Caller(f"{LOOPBACK}:{port}")
    await caller.first_answer(process)
    figures = {"start to first answer, s": time.perf_counter() - started}
    await at_rest(process, member.processes["kube-apiserver"])
    figures |= await calls.karmada_figures(caller)
    asked = [calls.karmada_request(-151 * number) for number in range(1, 20)]
    sample = [(await caller.karmada(request)).maxReplicas for request in asked]
    if name == _OURS:
        figures |= await calls.restow_figures(caller)
    if name == _OURS and options.churn:
        figures |= await under_churn(caller, sandbox, member, options)
    figures["peak memory, MB"] = peak_megabytes(process)
    if name != _FLOOR and options.other_calls:
        figures |= await calls.other_karmada_figures(caller, big_member.DEPLOYMENT)
    if name == _OURS and options.other_calls:
        figures |= await calls.reservation_figures(caller)
    await caller.channel.close()
    process.kill()
    return figures, sample


async def at_rest(*processes):
    """A start leaves garbage in the estimator and in the API server, which they then collect."""
    for _ in range(20):
        before = sum(map(cpu_seconds, processes))
        await asyncio.sleep(0.5)
        if sum(map(cpu_seconds, processes)) - before < 0.05:
            return


async def under_churn(caller, sandbox, member, options):
    async with big_member.Copier(sandbox, member, options.nodes, options.varied) as copier:
        figures, rate = await asyncio.gather(
            calls.figures_under_churn(caller, member.api, _CHURN_SECONDS),
            calls.churn(copier, options.nodes * big_member.PODS_A_NODE, _CHURN_SECONDS),
        )
    return figures | {"under churn: changes a second": rate}


async def warm(api):
    """Whichever starts first must not pay for the server's cache, nor Restow for its bytecode."""
    compileall.compile_dir(Path(__file__).parents[2], quiet=2, rx=re.compile(r"/\.|/tests/"))
    async for _ in cached_pods(api, Scope(), "0"):
        pass


async def main(options):
    programs = {_OURS: [*RESTOW, "estimator"]}
    if options.beside:
        programs[_THEIRS] = [options.beside]
    programs[_FLOOR] = [sys.executable, "-m", "tests.benchmarks.empty_handler"]
    seen, samples = defaultdict(lambda: defaultdict(list)), {}
    gc.disable()  # a collection among the prepared requests would count as a slow answer
    async with open_sandbox(options.folder) as sandbox:
        member = await sandbox.start("member")
        await big_member.load(sandbox, member, options.nodes, options.varied)
        await big_member.add_deployment(member.api)
        await warm(member.api)
        for _ in range(options.rounds):
            for name, command in programs.items():
                figures, samples[name] = await measure(sandbox, member, name, command, options)
                for figure, value in figures.items():
                    seen[figure][name].append(value)
    rows = [[figure, *(_spread(by[name]) for name in programs)] for figure, by in seen.items()]
    print_table(["median (range)", *programs], rows)
    if options.beside:
        print("The two give the same answers:", samples[_OURS] == samples[_THEIRS])


def _spread(values):
    return f"{median(values):.2f} ({min(values):.2f}-{max(values):.2f})" if values else ""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--folder", type=Path, required=True, help="keeps one member between runs")
    parser.add_argument("--beside", type=Path, metavar="PROGRAM")
    parser.add_argument("--varied", action="store_true", help="5 pods a template, with statuses")
    parser.add_argument("--churn", action="store_true", help="also measure while pods change")
    parser.add_argument("--other-calls", action="store_true", help="sets, stuck pods, reserving")
    parser.add_argument("--rounds", type=int, default=3)
    uvloop.run(main(parser.parse_args()))
