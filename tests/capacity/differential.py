"""Compare estimates with the real kube-scheduler: python -m tests.capacity.differential 0-999"""

import asyncio
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from restow.sandbox.sandbox import open_sandbox
from tests.capacity.features import make
from tests.capacity.referee import PARTS, Referee


def verdict(answer, placed):
    if answer.max_replicas > placed:
        return "OVER"
    if answer.exact:
        return "exact" if answer.max_replicas == placed else "WRONGLY EXACT"
    return "equal, marked inexact" if answer.max_replicas == placed else "below, marked inexact"


async def run(seeds):
    verdicts = Counter()
    with TemporaryDirectory() as folder:
        async with open_sandbox(Path(folder)) as sandbox:
            plane = await sandbox.start("member", PARTS)
            for seed in seeds:
                referee = Referee(plane.api, make(seed))
                try:
                    answer, placed = await asyncio.wait_for(referee.play(), 120)
                except TimeoutError:
                    verdicts["TIMED OUT"] += 1
                    print(seed, "TIMED OUT", referee.case.features, referee.refusal, flush=True)
                    await sandbox.stop(plane.name)  # What it left behind would spoil the next case.
                    plane = await sandbox.start(f"member-{seed}", PARTS)
                    continue
                verdicts[found := verdict(answer, placed)] += 1
                line = f"{seed} {found}: {answer.max_replicas} of {placed} {referee.case.features}"
                details = (answer, referee.refusal) if found.isupper() else ()
                print(line, *(doubt.cause for doubt in answer.inexactness), *details, flush=True)
    print(dict(verdicts))
    return any(each.isupper() for each in verdicts)


def _seeds(text):
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


if __name__ == "__main__":
    sys.exit(asyncio.run(run([n for each in sys.argv[1:] for n in _seeds(each)])))
