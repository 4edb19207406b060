"""A script is confined, and one that runs away fails alone."""

import asyncio

import pytest

from restow.interpreter.interpreter import Interpreter
from restow.interpreter.lua import runner
from restow.interpreter.operations import InterpretError
from restow.model.errors import InputError
from tests.interpreter.builders import CLONE_SET, customization, widget

LOOP = "while obj.loops do end return true"


@pytest.mark.parametrize(
    "name",
    [
        "io",
        "python",
        "debug",
        "load",
        "loadstring",
        "dofile",
        "loadfile",
        "getmetatable",
        "setmetatable",
        "collectgarbage",
        "os.execute",
        "os.getenv",
        "os.remove",
        "os.exit",
        "package.loadlib",
        "string.dump",
    ],
)
async def test_nothing_leads_out_of_the_sandbox(scripted, name):
    assert await scripted(InterpretHealth=f"return {name} == nil").healthy(widget()) is True


@pytest.mark.parametrize("call", ["require, 'io'", "require('kube').resourceAdd, '\\255'"])
async def test_a_caught_error_is_text_and_no_python_object(scripted, call):
    body = f"local done, cause = pcall({call}) return not done and type(cause) == 'string'"
    assert await scripted(InterpretHealth=body).healthy(widget()) is True


@pytest.mark.parametrize(
    "holder", ["_G", "string", "math", "require('kube')", "require('restow.values')"]
)
async def test_nothing_outlives_a_call(scripted, holder):
    body = f"local t = {holder} t.count = (t.count or 0) + 1 return t.count"
    interpreter = scripted(GetReplicas=body)
    assert [(await interpreter.replicas(widget(n=n))).count for n in range(2)] == [1, 1]


@pytest.mark.parametrize(
    ("runaway", "cause"),
    [
        ("while true do end", "line 2: ran for more than 1 s"),
        ("string.find(('a'):rep(60), ('a*'):rep(30) .. 'b')", "ran for more than 1 s"),
        ("local s = 'x' while true do s = s .. s end", "used more than 64 MiB of memory"),
    ],
)
async def test_a_runaway_fails_for_its_object_only(scripted, runaway, cause):
    interpreter = scripted(InterpretHealth=f"if obj.bad then {runaway} end return true")
    with pytest.raises(InterpretError, match=f"^customization widgets: InterpretHealth: {cause}"):
        await interpreter.healthy(widget(bad=True))
    assert await interpreter.healthy(widget()) is True


async def test_other_kinds_are_answered_while_a_script_loops():
    async with Interpreter([customization(InterpretHealth=LOOP)]) as interpreter:
        loops = [asyncio.create_task(interpreter.healthy(widget(loops=n))) for n in range(20)]
        await asyncio.sleep(0)

        assert (await interpreter.replicas(CLONE_SET | {"spec": {"replicas": 4}})).count == 4

        assert sum(task.done() for task in loops) < 3
        for task in loops:
            task.cancel()
        await asyncio.gather(*loops, return_exceptions=True)
        assert await interpreter.healthy(widget()) is True


async def test_a_script_that_keeps_looping_rests_until_it_is_changed(scripted, monkeypatch):
    monkeypatch.setattr(runner, "OVERRUNS_BEFORE_BACKOFF", 1)
    interpreter = scripted("rests", InterpretHealth=LOOP)
    with pytest.raises(InterpretError, match="ran for more than"):
        await interpreter.healthy(widget(loops=1))
    with pytest.raises(InterpretError, match="not run for 10 s"):
        await interpreter.healthy(widget(loops=2))
    assert await interpreter.healthy(widget(metadata={"name": "another"})) is True

    assert await scripted("rests", InterpretHealth="return true").healthy(widget(loops=1)) is True


@pytest.mark.parametrize(
    ("calls", "resting"),
    [("AA", ""), ("AAAAA", "a"), ("AABB", ""), ("ABC", "abcd"), ("ABdC", ""), ("AAAd", "a")],
)
def test_one_object_that_keeps_overrunning_rests_alone_and_several_rest_the_script(calls, resting):
    """A capital is a call that overran on that object."""
    script = runner.CircuitBreaker()
    for call in calls:
        script.record(call.lower(), call.isupper(), now=100)

    def rests(name, now):
        try:
            script.check(name, now)
        except InputError:
            return True
        return False

    assert "".join(name for name in "abcd" if rests(name, 109)) == resting
    assert not any(rests(name, 110) for name in "abcd")


async def test_an_unchanged_object_is_not_interpreted_twice(scripted):
    interpreter = scripted(ReviseReplica="obj.size = other return obj")
    before = interpreter.runner.runs

    first, second = await asyncio.gather(*(interpreter.revise(widget(), 3) for _ in range(2)))
    first["size"] = "changed by the caller"

    assert second == await interpreter.revise(widget(), 3) == widget(size=3)
    assert interpreter.runner.runs - before == 1
    assert await interpreter.revise(widget(), 4) == widget(size=4)


async def test_a_script_that_reads_the_clock_runs_every_time(scripted):
    interpreter = scripted(InterpretHealth="return os.time() > 0")
    before = interpreter.runner.runs
    assert [await interpreter.healthy(widget()) for _ in range(2)] == [True, True]
    assert interpreter.runner.runs - before == 2


async def test_old_results_are_forgotten_when_memory_is_full(monkeypatch):
    monkeypatch.setattr(runner, "REMEMBERED_BYTES", 1000)
    async with Interpreter([customization(InterpretHealth="return true")]) as interpreter:
        for n in [*range(10), 9, 0]:
            await interpreter.healthy(widget(n=n))
        assert interpreter.runner.runs == 11


async def test_an_input_past_the_limit_is_refused(scripted):
    with pytest.raises(InterpretError, match="exceed 16 MiB"):
        await scripted(InterpretHealth="return true").healthy(widget(data="x" * 2**24))


async def test_closing_ends_a_call_that_is_running_and_those_that_wait():
    async with Interpreter([customization(InterpretHealth=LOOP)]) as interpreter:
        assert await interpreter.healthy(widget()) is True
        calls = [asyncio.create_task(interpreter.healthy(widget(loops=n))) for n in range(2)]
        await asyncio.sleep(0)

    running, waiting = await asyncio.gather(*calls, return_exceptions=True)
    assert "the Lua worker ended" in str(running)
    assert "the interpreter is closed" in str(waiting)


async def test_a_result_cannot_multiply_the_input_without_bound(scripted):
    body = "obj.all = {} for i = 1, 5000 do obj.all[i] = obj.spec end return obj"
    with pytest.raises(InterpretError, match="returned more than 16 MiB"):
        await scripted(ReviseReplica=body).revise(widget(spec={"data": "x" * 2**20}), 1)
