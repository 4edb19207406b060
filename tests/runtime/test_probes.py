import asyncio
import socket
from http.client import HTTPConnection

import pytest

from restow.model.errors import RestowError
from restow.runtime import stalls
from restow.runtime.address import Address
from restow.runtime.probes import Readiness, serving_probes
from restow.sandbox.processes import LOOPBACK, free_port


def status(address, path):
    """It blocks the event loop until the answer has come."""
    connection = HTTPConnection(*address, timeout=30)
    try:
        connection.request("GET", path)
        return connection.getresponse().status
    finally:
        connection.close()


async def test_a_busy_process_is_alive_and_one_that_hangs_is_not(monkeypatch):
    address, readiness = Address(LOOPBACK, free_port()), Readiness()
    async with serving_probes(readiness, address, address):
        assert status(address, "/healthz") == 200
        assert await asyncio.to_thread(status, address, "/readyz") == 503
        readiness.require("nothing", lambda: True)
        assert await asyncio.to_thread(status, address, "/readyz") == 200
        monkeypatch.setattr(stalls, "HANGS_AFTER", 0)
        assert status(address, "/healthz") == 500


async def test_a_port_that_is_taken_is_reported():
    with socket.create_server((LOOPBACK, 0)) as taken:
        address = Address(*taken.getsockname())
        with pytest.raises(RestowError, match="cannot listen on"):
            async with serving_probes(Readiness(), address, None):
                pass
