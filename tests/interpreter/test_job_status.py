"""The hub's Job, from the statuses of its copies."""

import pytest

INDEXED = {"completionMode": "Indexed", "completions": 6, "backoffLimitPerIndex": 0}


async def aggregated(interpreter, spec, *statuses):
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "sum"}, "spec": spec}
    entries = [{"clusterName": f"m{at}", "status": status} for at, status in enumerate(statuses)]
    return (await interpreter.aggregate_status(job, entries))["status"]


@pytest.mark.parametrize(
    ("completed", "failed", "expected"),
    [
        (["0,1,3-5"], ["2"], ("0,1,3-5", "2")),
        (["0-4", "1-3,5"], ["5", "0"], ("1-3", "0,5")),
        (["0-9"], [""], ("0-5", "")),
        (["0", ""], ["1,2", "3"], (None, "1-3")),
    ],
)
async def test_an_index_is_complete_once_it_is_in_every_copy(
    interpreter, completed, failed, expected
):
    statuses = (
        {"completedIndexes": done, "failedIndexes": lost}
        for done, lost in zip(completed, failed, strict=True)
    )

    status = await aggregated(interpreter, INDEXED, *statuses)

    assert (status.get("completedIndexes"), status["failedIndexes"]) == expected


@pytest.mark.parametrize(("each", "expected"), [(3, "Failed"), (6, "Complete")])
async def test_an_indexed_job_that_was_divided_is_not_called_complete(interpreter, each, expected):
    done = {
        "succeeded": each,
        "completedIndexes": f"0-{each - 1}",
        "completionTime": "2026-01-01T12:00:00Z",
        "conditions": [{"type": "Complete", "status": "True"}],
    }

    status = await aggregated(interpreter, INDEXED, done, done)

    assert status["conditions"][-1]["type"] == expected
