"""Karmada's samples, unchanged. Set KARMADA_SOURCE to a checkout of Karmada to run these."""

import os
from pathlib import Path

import pytest

from restow.kube.discovery import discover
from restow.kube.resources import CRDS, Resource
from restow.manifests.files import read_manifests
from restow.sandbox.processes import until
from tests.propagator.stage import running_fleet

SOURCE = os.environ.get("KARMADA_SOURCE", "")

pytestmark = pytest.mark.skipif(not SOURCE, reason="KARMADA_SOURCE is not set")


@pytest.fixture(scope="module")
async def propagator(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    async with running_fleet(folder, ["member1", "member2"]) as running:
        await running.fleet.service("scheduler")
        yield running


async def apply(stage, *files):
    for manifest in read_manifests(Path(SOURCE, "samples", file) for file in files):
        kind = manifest.api_version, manifest.kind

        async def served(kind=kind):
            return (await discover(stage.fleet.hub.api)).kinds.get(kind)

        await stage.create((await until(served)).resource, manifest.tree())


async def test_nginx_is_divided_and_overridden(stage):
    await apply(stage, "nginx")

    first, second = [await stage.runs(member, 1, "nginx") for member in ("member1", "member2")]
    assert first["metadata"]["annotations"]["env"] == "skoala-stage"
    assert second["metadata"]["labels"]["env-stat"] == "skoala-stage"
    assert "env" not in first["metadata"]["labels"]


async def test_the_guestbook_follows_its_crd_and_is_overridden(stage):
    guestbooks = Resource("webapp.my.domain/v1", "Guestbook", "guestbooks")

    await apply(stage, "guestbook/guestbooks-crd.yaml", "guestbook/guestbook.yaml")
    await apply(stage, *Path(SOURCE, "samples/guestbook").absolute().glob("*policy.yaml"))

    copy = await stage.wait(
        guestbooks, "guestbook-sample", "member1", lambda it: it["spec"]["size"] == 4
    )
    assert copy["metadata"]["annotations"]["OverridePolicy"] == "test"
    assert await stage.get(CRDS, str(guestbooks), "member2") is None
