"""Runs a gRPC server with health checks, reflection and TLS, and maps errors to gRPC statuses."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, TypeAlias

import grpc
import structlog
from grpc_health.v1 import health, health_pb2, health_pb2_grpc  # type: ignore[import-untyped]
from grpc_reflection.v1alpha import reflection  # type: ignore[import-untyped]

from restow.kube.errors import ApiError, KubeError, NotFoundError
from restow.model.errors import InputError, RestowError, shorten
from restow.rpc.limits import MAX_BATCH, MAX_CONCURRENT_CALLS, MAX_MESSAGE_BYTES
from restow.rpc.tls import TlsFiles, server_credentials
from restow.runtime.address import Address
from restow.runtime.tasks import running

log = structlog.get_logger()

_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # By default a second server on the same port would silently get half of the connections.
    ("grpc.so_reuseport", 0),
    # Ends the streams of a client that vanished without closing them.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_timeout_ms", 20_000),
)
_GRACE = 0.5
Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"


@dataclass(frozen=True, slots=True)
class Listener:
    address: Address
    tls: TlsFiles | None = None
    """Client certificates are verified if these files include a CA."""
    allow_anyone: bool = False

    def __post_init__(self) -> None:
        verified = self.tls is not None and self.tls.authorities is not None
        if not (self.address.is_loopback or verified or self.allow_anyone):
            raise InputError(
                f"will not listen on {self.address} without verifying clients. Give "
                "--grpc-auth-cert-file, --grpc-auth-key-file and --grpc-client-ca-file, or "
                "--bind-address=127.0.0.1, or let anyone call with "
                "--insecure-skip-grpc-client-verify."
            )


class GrpcService(NamedTuple):
    name: str
    """The service's full name, as in `DESCRIPTOR.services_by_name[...].full_name`."""
    add: Callable[[grpc.aio.Server], object]


@asynccontextmanager
async def serving(
    listener: Listener, *services: GrpcService, healthy: Callable[[], bool] = lambda: True
) -> AsyncIterator[Address]:
    """Serve until the block ends. Yields the address, with the real port in place of port 0."""
    server = grpc.aio.server(options=_OPTIONS, maximum_concurrent_rpcs=MAX_CONCURRENT_CALLS)
    names = [service.name for service in services]
    for service in services:
        service.add(server)
    checks = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflected = [*names, health.SERVICE_NAME, reflection.SERVICE_NAME]
    reflection.enable_server_reflection(reflected, server)
    address = listener.address._replace(port=_bind(server, listener))

    async def publish(serves: bool) -> bool:
        statuses = health_pb2.HealthCheckResponse
        for name in ("", *names):
            await checks.set(name, statuses.SERVING if serves else statuses.NOT_SERVING)
        return serves

    async def follow_health(published: bool) -> None:
        while True:
            await asyncio.sleep(0.2)
            if healthy() != published:
                published = await publish(not published)

    published = await publish(healthy())
    await server.start()
    tls, verifies = listener.tls is not None, bool(listener.tls and listener.tls.authorities)
    log.info("serving gRPC", address=address, tls=tls, verifies_clients=verifies)
    try:
        async with running(follow_health(published)):
            yield address
    finally:
        await server.stop(_GRACE)


class RefusalError(RestowError):
    """An error with a gRPC status code of its own."""

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code


def check_batch(field: str, size: int) -> None:
    if size > MAX_BATCH:
        message = f"{field}: {size} are more than the {MAX_BATCH} allowed in one message"
        raise RefusalError(grpc.StatusCode.RESOURCE_EXHAUSTED, message)


async def abort(context: Context, error: RestowError) -> NoReturn:
    # A status travels in a header, and a long header is dropped with the status.
    await context.abort(code_of(error), shorten(str(error), 500))


def code_of(error: RestowError) -> grpc.StatusCode:
    match error:
        case RefusalError():
            return error.code
        case InputError():
            return grpc.StatusCode.INVALID_ARGUMENT
        case NotFoundError():
            return grpc.StatusCode.NOT_FOUND
        case ApiError(code=403):
            return grpc.StatusCode.FAILED_PRECONDITION
        case KubeError():
            return grpc.StatusCode.UNAVAILABLE
    return grpc.StatusCode.INTERNAL


def _bind(server: grpc.aio.Server, listener: Listener) -> int:
    host, port = listener.address
    target = str(Address(host or "::", port))
    try:
        # grpcio does not say why it cannot bind, and a plain socket does.
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
        if listener.tls:
            return server.add_secure_port(target, server_credentials(listener.tls))
        return server.add_insecure_port(target)
    except (OSError, RuntimeError) as error:
        cause = str(error).partition(" (while")[0]
        raise RestowError(
            f"cannot listen on {listener.address}: {cause}. "
            "Give another --server-port or --bind-address."
        ) from None
