import re
import shutil
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from restow.kube.resources import NAMESPACES
from restow.sandbox.sandbox import open_sandbox

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# Each of these folders starts one set of clusters for all its files.
TOGETHER = ("propagator", "scheduler", "drain")
SLOW_FIRST = ("soak", *TOGETHER, "deploy", "e2e", "fairness")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Give parallel workers whole files, so that no clusters start twice, and slow ones first."""

    def top_folder(item):
        return item.path.relative_to(Path(__file__).parent).parts[0]

    def rank(item):
        folder = item.path.parent.name
        folder = folder if folder in SLOW_FIRST else top_folder(item)
        return SLOW_FIRST.index(folder) if folder in SLOW_FIRST else len(SLOW_FIRST)

    for item in items:
        folder = top_folder(item)
        group = folder if folder in TOGETHER else f"{item.path.parent.name}.{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=rank)


@pytest.fixture(scope="session")
def shared():
    """The folder of outside test files beside the checkout. Without it the test is skipped."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("no ../shared folder")
    return folder


@pytest.fixture(scope="module")
async def sandbox(tmp_path_factory, request):
    """An etcd for one module's tests, to start clusters and services on. Its logs are kept."""
    folder = tmp_path_factory.mktemp(request.path.stem)
    async with open_sandbox(folder) as opened:
        yield opened
    shutil.rmtree(folder / "etcd")


@pytest.fixture(scope="session")
async def apiserver(tmp_path_factory):
    """A bare API server that all tests share, so keep to your own namespace and names."""
    folder = tmp_path_factory.mktemp("apiserver")
    async with open_sandbox(folder) as opened:
        yield await opened.start("shared")
    shutil.rmtree(folder / "etcd")


@pytest.fixture
async def namespace(apiserver, request):
    """A new namespace on the shared API server."""
    words = re.sub("[^a-z0-9]+", "-", request.node.name.lower())[:40]
    name = f"{words}-{uuid.uuid4().hex[:8]}"
    await apiserver.api.create(NAMESPACES, {"metadata": {"name": name}})
    return name
