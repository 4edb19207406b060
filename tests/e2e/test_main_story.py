import asyncio
from pathlib import Path

import pytest

from restow.kube.resources import CRDS
from restow.manifests.files import read_manifests
from restow.sandbox import story
from restow.sandbox.fleet import start_fleet
from restow.sandbox.sandbox import open_sandbox
from tests.e2e.controller_stand_in import standing_in

pytestmark = pytest.mark.timed

SHARED = Path(__file__).resolve().parents[3] / "shared"
KARMADA_CRDS = SHARED / "reference" / "karmada-crds"
THRESHOLD = f"--unschedulable-threshold={story.THRESHOLD}s"


async def test_stuck_replicas_move_in_one_step_and_every_service_stops_cleanly(tmp_path):
    async with open_sandbox(tmp_path) as sandbox:
        fleet = await start_fleet(sandbox, story.MEMBERS)
        await story.add_nodes(fleet)
        await fleet.install()
        services = await fleet.run_restow(THRESHOLD)

        outcome = await story.play(fleet)

        assert outcome.shares == [(6, 3), (4, 3), (4, 5)]
        assert outcome.fewest_ready == 7
        assert outcome.moved_after <= 2.5
        for service in services:
            assert await service.get("/healthz") == (200, "ok")
            assert "restow_api_requests_total" in (await service.get("/metrics"))[1]
        assert await asyncio.gather(*(service.stop() for service in services)) == [0] * 5
        assert [service.log.stem for service in services if "Traceback" in service.output()] == []


async def test_the_three_services_pass_the_story_in_karmadas_place(tmp_path):
    """On Karmada's own CRDs where ../shared has them, and otherwise on those of Restow."""
    async with open_sandbox(tmp_path) as sandbox:
        fleet = await start_fleet(sandbox, story.MEMBERS)
        await story.add_nodes(fleet)
        crds = read_manifests([KARMADA_CRDS]) if SHARED.is_dir() else []
        for crd in crds:
            await fleet.hub.api.create(CRDS, crd.tree())
        await sandbox.restow("install", f"--kubeconfig={fleet.hub.kubeconfig}")
        for crd in crds:
            assert b'"generation":1,' in await fleet.hub.api.get(CRDS, ("", crd.name))

        async with standing_in(fleet):
            await asyncio.gather(
                fleet.service("scheduler"),
                fleet.service("descheduler", THRESHOLD),
                *map(fleet.estimator, fleet.members),
            )
            outcome = await story.play(fleet)

        assert outcome.shares == [(6, 3), (4, 3), (4, 5)]
        assert outcome.fewest_ready == 7
