"""Play the demo's story, with a line for each change."""

from pathlib import Path

from restow.cli.output import say
from restow.sandbox import story
from restow.sandbox.fleet import start_fleet
from restow.sandbox.sandbox import open_sandbox
from restow.sandbox.story import Frame, MemberCounts


async def play(folder: Path) -> None:
    async with open_sandbox(folder) as sandbox:
        say("Starting a hub and two members: etcd, API servers, controllers, kube-schedulers.")
        fleet = await start_fleet(sandbox, story.MEMBERS)
        await story.add_nodes(fleet)
        say("Starting Restow: two estimators, the scheduler, the descheduler, the propagator.")
        await fleet.install()
        await fleet.run_restow(f"--unschedulable-threshold={story.THRESHOLD}s")
        screen = _Screen()
        outcome = await story.play(fleet, screen.narrate, screen.show)
    say()
    say(
        f"The binding went {', '.join(map(story.spell, outcome.shares))}, and got there "
        f"{outcome.moved_after:.1f}s after the threshold of {story.THRESHOLD}s. "
        f"{sum(screen.frames[-1].ready)} pods are ready."
    )


class _Screen:
    """A line for each change, under the headline of its part of the story."""

    def __init__(self) -> None:
        self.frames: list[Frame] = []

    def narrate(self, line: str) -> None:
        say()
        say(line)
        say(_row("time", [f"{name} nodes  share  ready  pending" for name in story.MEMBERS]))

    def show(self, frame: Frame) -> None:
        self.frames.append(frame)
        if len(self.frames) > 1:
            before = self.frames[-2]
            note = ""
            if frame.shares != before.shares:
                lowered = sum(frame.shares) < sum(before.shares)
                note = f"the {'de' * lowered}scheduler wrote {story.spell(frame.shares)}"
            cells = [*map(_cells, frame.members.values()), note]
            say(_row(f"{frame.at - self.frames[0].at:.1f}s", cells))


def _cells(member: MemberCounts) -> str:
    nodes = f"{member.nodes_ready}/{member.nodes}"
    return f"{nodes:>8}{member.share:>7}{member.ready:>7}{member.unschedulable:>9}"


def _row(time: str, cells: list[str]) -> str:
    return "    ".join([f"{time:>6}", *cells]).rstrip()
