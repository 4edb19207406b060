"""Suspended work resumes only once the scheduler has found room. The test plays the scheduler."""

from restow.kube.resources import BINDINGS
from restow.model.state import STATE_ANNOTATION, Run, State, write_state
from tests.propagator.execution.test_jobs import BINDING, JOBS, run_job


async def decide(stage, member, suspended):
    state = write_state(State(run=Run({member: 2}, divided=True, suspended=suspended)))
    patch = {
        "metadata": {"annotations": {STATE_ANNOTATION: state}},
        "spec": {"clusters": [{"name": member, "replicas": 2}]},
    }
    await stage.patch(BINDINGS, BINDING, patch)
    await stage.schedule(BINDING, **{member: 2})


async def test_a_resumed_job_starts_only_where_the_scheduler_has_found_room(stage):
    spec = {"completions": 2, "parallelism": 2, "completionMode": "Indexed", "suspend": True}
    await run_job(stage, {"m1": 2}, **spec)
    await decide(stage, "m1", suspended=True)
    await stage.entry("m1", lambda entry: entry["applied"], BINDING)

    await stage.patch(JOBS, "sum", {"spec": {"suspend": False}})
    await stage.settle()
    assert (await stage.get(JOBS, "sum", "m1"))["spec"]["suspend"]

    await decide(stage, "m2", suspended=False)
    assert not (await stage.wait(JOBS, "sum", "m2"))["spec"]["suspend"]
    await stage.gone(JOBS, "sum", "m1")
