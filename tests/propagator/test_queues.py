import asyncio

from restow.model.meta import Key
from restow.propagator.objects import Kind, Ref
from restow.propagator.queues import QueuesByKind
from restow.runtime.tasks import forever, running


async def test_a_kind_whose_work_hangs_holds_up_no_other():
    lanes, done = QueuesByKind("test"), asyncio.Event()
    for number in range(100):
        lanes.add(Ref(Kind("example.com", "Slow"), Key("shop", str(number))))
    lanes.add(Ref(Kind("apps", "Deployment"), Key("shop", "web")))

    async def reconcile(ref):
        if ref.kind.name == "Slow":
            await forever()
        done.set()

    async with running(lanes.run(reconcile)):
        assert await asyncio.wait_for(done.wait(), 10)
