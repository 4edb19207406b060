"""The process around a service: logs, probes, the API client and signals."""

from collections.abc import Awaitable, Callable, Collection
from pathlib import Path

import structlog
import uvloop

from restow.cli.flags import parse_gates
from restow.cli.service_flags import ServiceFlags
from restow.kube.api import Api
from restow.kube.kubeconfig import in_pod, load_connection
from restow.model.errors import blaming
from restow.runtime.address import Address, parse_address
from restow.runtime.logs import configure_logs
from restow.runtime.probes import Readiness, serving_probes
from restow.runtime.stalls import collect_garbage_on_a_timer
from restow.runtime.tasks import running, until_signalled

log = structlog.get_logger()


def run_service(
    name: str,
    flags: ServiceFlags,
    main: Callable[[Api, Readiness], Awaitable[object]],
    *,
    health_port: int,
    gates: Collection[str] = (),
    ignored: dict[str, object] | None = None,
) -> None:
    """Run `main` until SIGTERM cancels it.

    `gates` are the feature gates that the service reads. `ignored` holds more flags that mean
    nothing to it, by parameter name, with None for one that was not given.
    """
    configure_logs(flags.logging_format, flags.v)
    given = flags.ignored() | (ignored or {})
    idle = [f"--{flag.replace('_', '-')}" for flag, value in given.items() if value is not None]
    idle += [gate for gate in parse_gates(flags.feature_gates) if gate not in gates]
    if idle:
        log.info("these flags and gates have no effect in Restow", ignored=",".join(idle))
    metrics_at = _address("--metrics-bind-address", flags.metrics_bind_address, 8080)
    health_at = _address(
        "--health-probe-bind-address", flags.health_probe_bind_address, health_port
    )

    async def process() -> None:
        readiness = Readiness()
        async with (
            running(collect_garbage_on_a_timer()),
            connect(flags) as api,
            serving_probes(readiness, metrics_at, health_at),
        ):
            log.info("starting", service=name, server=api.address)
            await main(api, readiness)

    uvloop.run(until_signalled(process()))
    log.info("stopped", service=name)


def connect(flags: ServiceFlags) -> Api:
    kubeconfig = None if flags.kubeconfig == Path() else flags.kubeconfig  # Go's --kubeconfig=
    connection = load_connection(kubeconfig, flags.context, flags.master)
    return Api(connection, qps=flags.kube_api_qps, burst=flags.kube_api_burst)


def _address(flag: str, given: str | None, usual_port: int) -> Address | None:
    if given is None:
        return Address("" if in_pod() else "127.0.0.1", usual_port)
    with blaming(flag):
        return None if given in ("", "0") else parse_address(given)
