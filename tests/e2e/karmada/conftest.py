import os
from pathlib import Path

import pytest

from restow.sandbox import story
from restow.sandbox.sandbox import open_sandbox
from tests.e2e.karmada.hub import Karmada, start_karmada_fleet


@pytest.fixture(scope="session")
def karmada():
    """These tests run by hand, from a folder of Karmada's programs and a checkout of its source."""
    folders = [os.environ.get(name) for name in ("KARMADA_PROGRAMS", "KARMADA_SOURCE")]
    if not all(folders):
        pytest.skip("KARMADA_PROGRAMS and KARMADA_SOURCE are not set")
    return Karmada(*map(Path, folders))


@pytest.fixture
async def fleet(karmada, tmp_path):
    async with open_sandbox(tmp_path) as sandbox:
        yield await start_karmada_fleet(sandbox, karmada, story.MEMBERS)


@pytest.fixture
async def fleet_of_three(karmada, tmp_path):
    async with open_sandbox(tmp_path) as sandbox:
        yield await start_karmada_fleet(sandbox, karmada, ("m1", "m2", "m3"))
