"""The flags for serving gRPC and for calling estimators. They are Karmada's where it has them."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from restow.cli.flags import Duration, File, Name, listed_under
from restow.model.cluster import SYSTEM_NAMESPACE
from restow.model.errors import InputError
from restow.runtime.address import Address

if TYPE_CHECKING:  # commands that stay offline start faster without gRPC
    from restow.rpc.channel import Dialer
    from restow.rpc.pool import PoolSettings
    from restow.rpc.server import Listener
    from restow.rpc.tls import TlsFiles

_PORT = Parameter(metavar="PORT", validator=validators.Number(gte=0, lte=65535))
_SERVING = listed_under("Serving gRPC", 4)
_CALLING, _FINDING = listed_under("Calling estimators", 5), listed_under("Finding estimators", 6)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ListenFlags:
    server_port: Annotated[int | None, _PORT, _SERVING] = None
    """The port to serve gRPC on. By default 10352 for the estimator, and none for the others."""
    bind_address: Annotated[str | None, Parameter(metavar="IP"), _SERVING] = None
    """The IP address to serve gRPC on. By default loopback, or every address with a certificate."""
    grpc_auth_cert_file: Annotated[File, _SERVING] = None
    """The server's certificate. It is read again when it changes."""
    grpc_auth_key_file: Annotated[File, _SERVING] = None
    """The key of the server's certificate."""
    grpc_client_ca_file: Annotated[File, _SERVING] = None
    """The CAs that clients' certificates must come from."""
    insecure_skip_grpc_client_verify: Annotated[bool, _SERVING] = False
    """Let anyone who can reach the port call, even beyond loopback."""

    def listener(self, usual_port: int = 0) -> "Listener":
        from restow.rpc.server import Listener

        anyone = self.insecure_skip_grpc_client_verify
        authorities = None if anyone else self.grpc_client_ca_file
        tls = _files("--grpc-auth", self.grpc_auth_cert_file, self.grpc_auth_key_file, authorities)
        if tls and not tls.certificate:
            raise InputError(
                "--grpc-client-ca-file needs --grpc-auth-cert-file and --grpc-auth-key-file"
            )
        host = self.bind_address if self.bind_address is not None else "" if tls else "127.0.0.1"
        port = usual_port if self.server_port is None else self.server_port
        return Listener(Address(host.strip("[]"), port), tls, anyone)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class DialFlags:
    """How to call an estimator whose address is known."""

    scheduler_estimator_timeout: Annotated[Duration, _CALLING] = 3
    """How long to wait for an estimator's answer."""
    scheduler_estimator_ca_file: Annotated[File, _CALLING] = None
    """The CAs that estimators' certificates must come from. It turns TLS on."""
    scheduler_estimator_cert_file: Annotated[File, _CALLING] = None
    """The certificate to show to estimators."""
    scheduler_estimator_key_file: Annotated[File, _CALLING] = None
    """The key of that certificate."""
    insecure_estimator_plaintext: Annotated[bool, _CALLING] = False
    """Call estimators beyond loopback without TLS."""
    insecure_skip_estimator_verify: Annotated[bool, Parameter(show=False)] = False

    def dialer(self) -> "Dialer":
        from restow.rpc.channel import Dialer

        if self.insecure_skip_estimator_verify:
            raise InputError(
                "--insecure-skip-estimator-verify is not supported: TLS always verifies the "
                "server. Give the CA of its certificate with --scheduler-estimator-ca-file."
            )
        if self.scheduler_estimator_timeout <= 0:
            raise InputError("--scheduler-estimator-timeout must be more than 0")
        tls = _files(
            "--scheduler-estimator",
            self.scheduler_estimator_cert_file,
            self.scheduler_estimator_key_file,
            self.scheduler_estimator_ca_file,
        )
        if tls and not tls.authorities:
            raise InputError("--scheduler-estimator-cert-file needs --scheduler-estimator-ca-file")
        return Dialer(tls, self.insecure_estimator_plaintext)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class EstimatorFlags(DialFlags):
    """How to find and call the estimators of a fleet."""

    scheduler_estimator_port: Annotated[int, _PORT, _FINDING] = 10352
    """The port of an estimator's Service."""
    scheduler_estimator_service_namespace: Annotated[Name, _FINDING] = SYSTEM_NAMESPACE
    """The namespace of the estimators' Services."""
    scheduler_estimator_service_prefix: Annotated[Name, _FINDING] = "karmada-scheduler-estimator"
    """A cluster's estimator is behind the Service PREFIX-CLUSTER."""

    def settings(self) -> "PoolSettings":
        from restow.rpc.locate import Naming
        from restow.rpc.pool import PoolSettings

        naming = Naming(
            self.scheduler_estimator_service_namespace,
            self.scheduler_estimator_service_prefix,
            self.scheduler_estimator_port,
        )
        return PoolSettings(self.dialer(), naming, self.scheduler_estimator_timeout)


def _files(
    stem: str, certificate: Path | None, key: Path | None, authorities: Path | None
) -> "TlsFiles | None":
    from restow.rpc.tls import TlsFiles

    # Karmada's charts pass an empty value for a file that is not used.
    files = [None if file == Path() else file for file in (certificate, key, authorities)]
    if bool(files[0]) != bool(files[1]):
        raise InputError(f"{stem}-cert-file and {stem}-key-file go together")
    if not any(files):
        return None
    tls = TlsFiles(*files)
    tls.checked()
    return tls
