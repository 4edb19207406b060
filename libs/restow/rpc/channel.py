"""Opens gRPC channels. Plaintext is refused beyond loopback, unless the user allows it."""

import re
from dataclasses import dataclass

import grpc

from restow.model.errors import InputError, quoted, shorten
from restow.rpc.limits import MAX_INT32, MAX_MESSAGE_BYTES
from restow.rpc.tls import TlsFiles
from restow.runtime.address import Address

_HOST = re.compile(r"[A-Za-z0-9_.:-]{1,253}")


@dataclass(frozen=True, slots=True)
class Dialer:
    tls: TlsFiles | None = None
    allow_plaintext: bool = False
    flags: str = "--scheduler-estimator-ca-file, or allow it with --insecure-estimator-plaintext"
    """The flags that the error suggests when plaintext is refused."""

    def open(self, address: Address) -> grpc.aio.Channel:
        """A channel keeps the certificates that it was opened with."""
        if not _HOST.fullmatch(address.host):
            raise InputError(f"{quoted(address.host)} is not a host name")
        options = [
            ("grpc.max_receive_message_length", 4 * MAX_MESSAGE_BYTES),
            # A new channel must not inherit the last one's wait between tries to connect.
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.enable_http_proxy", int(not address.is_loopback)),
            ("grpc.enable_retries", 0),
            # A channel that goes idle would pass for a lost estimator.
            ("grpc.client_idle_timeout_ms", MAX_INT32),
        ]
        # The scheme keeps a host named "unix" from being taken for one.
        target = f"dns:///{address}"
        if self.tls:
            pem = self.tls.checked()
            credentials = grpc.ssl_channel_credentials(pem.authorities, pem.key, pem.chain)
            return grpc.aio.secure_channel(target, credentials, options)
        if not (address.is_loopback or self.allow_plaintext):
            raise InputError(f"will not call {address} in plaintext. Give {self.flags}.")
        return grpc.aio.insecure_channel(target, options)


def describe(error: grpc.aio.AioRpcError) -> str:
    return f"{error.code().name}: {shorten(error.details() or 'no details', 300)}"
