"""Certificates for gRPC: read from files, checked, and read again when the files change."""

import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import grpc
import structlog

from restow.model.errors import InputError

log = structlog.get_logger()


class Pem(NamedTuple):
    chain: bytes | None
    key: bytes | None
    authorities: bytes | None

    def __repr__(self) -> str:
        return "Pem()"


@dataclass(frozen=True, slots=True)
class TlsFiles:
    certificate: Path | None = None
    key: Path | None = None
    authorities: Path | None = None
    """The CAs that the other end's certificate must come from."""

    def read(self) -> Pem:
        files = self.certificate, self.key, self.authorities
        try:
            return Pem(*(file.read_bytes() if file else None for file in files))
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}") from None

    def checked(self) -> Pem:
        """Read and validate the files. grpcio accepts any bytes, and then fails every handshake."""
        pem, context = self.read(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            if self.certificate:
                context.load_cert_chain(self.certificate, self.key, password="")
        except OSError:
            raise InputError(
                f"{self.certificate} and {self.key} are not a PEM certificate and its unlocked key"
            ) from None
        try:
            if self.authorities:
                context.load_verify_locations(self.authorities)
        except OSError:
            raise InputError(f"{self.authorities} holds no PEM certificate") from None
        return pem


def server_credentials(files: TlsFiles) -> grpc.ServerCredentials:
    """Each new connection uses the files' current content, or their last valid content."""
    current, complaint = files.checked(), ""

    def renewed() -> grpc.ServerCertificateConfiguration | None:
        nonlocal current, complaint
        try:
            if files.read() == current:
                return None
            current, complaint = files.checked(), ""
        except InputError as error:
            if str(error) != complaint:
                log.warning("keeping the last good certificates", error=error)
            complaint = str(error)
            return None
        log.info("certificates reloaded", file=files.certificate)
        return _configuration(current)

    verify = files.authorities is not None
    return grpc.dynamic_ssl_server_credentials(_configuration(current), renewed, verify)  # type: ignore[arg-type]


def _configuration(pem: Pem) -> grpc.ServerCertificateConfiguration:
    assert pem.key
    assert pem.chain
    return grpc.ssl_server_certificate_configuration([(pem.key, pem.chain)], pem.authorities)
