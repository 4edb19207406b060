"""Network addresses, written as Go programs write them: `host:port` or `:port`."""

import ipaddress
from typing import NamedTuple

from restow.model.errors import InputError, quoted


class Address(NamedTuple):
    host: str
    """Empty for every interface."""
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        return is_loopback(self.host)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def parse_address(text: str) -> Address:
    host, colon, port = text.rpartition(":")
    if not (colon and port.isascii() and port.isdigit() and len(port) < 6 and int(port) < 65536):
        raise InputError(f"{quoted(text)} is not an address such as :8080 or 127.0.0.1:8080")
    return Address(host.removeprefix("[").removesuffix("]"), int(port))
