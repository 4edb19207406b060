"""Keep a report of each workload that has stuck replicas in this member.

A healthy member costs nothing here. A workload is looked at only once kube-scheduler or a quota
has turned down one of its pods, and is forgotten as soon as nothing of it is stuck.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import astuple, replace

from restow.estimator.stuck.census import Refused, report, stalls
from restow.estimator.stuck.detection import Refusals, Unschedulable
from restow.estimator.stuck.inspection import Looker
from restow.estimator.stuck.owners import Owners, controller_of
from restow.estimator.stuck.views import Reference
from restow.kube.api import Api
from restow.kube.errors import NotFoundError
from restow.model.meta import Key
from restow.model.pod import Pod
from restow.model.stuck import StuckReport
from restow.rpc.messages import Workload
from restow.rpc.stuck import to_message
from restow.rpc.v1.stuck_pb2 import StuckWorkload
from restow.runtime.clock import Clock, wall_clock
from restow.runtime.queue import WorkQueue
from restow.runtime.tasks import running

_NO_REPLICAS = ("DaemonSet", "CronJob", "Node")
_LOOKS_AT_ONCE = 4
_GATHER = 0.1
_SOONEST_AGAIN, _LATEST_AGAIN = 1.0, 60.0


@dataclass(slots=True)
class _Suspect:
    controllers: set[Reference] = field(default_factory=set)
    report: StuckReport | None = None
    message: StuckWorkload | None = None
    refused: Sequence[Refused] = ()
    changed: bool = True
    rest: float = _GATHER
    """The wait between a change and the next look. A large workload gets a longer one."""
    again: float = _SOONEST_AGAIN


class Stuck:
    def __init__(self, api: Api, clock: Clock = wall_clock) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self._clock = clock
        self._owners = Owners(api)
        self._unschedulable = Unschedulable(clock)
        self._refusals = Refusals(api, self._suspect)
        self._looker = Looker(api, self._owners, self._unschedulable.stall_of, clock)
        self._to_trace = WorkQueue[Reference]("stuck-owners")
        self._to_look_at = WorkQueue[Reference]("stuck-workloads")
        self._workload_of: dict[Reference, Reference] = {}
        self._suspects: dict[Reference, _Suspect] = {}
        self._reports: dict[Workload, StuckWorkload] = {}

    async def run(self) -> None:
        async with running(self._refusals.run(), self._to_trace.run(self._trace, _LOOKS_AT_ONCE)):
            await self._to_look_at.run(self._look, _LOOKS_AT_ONCE)

    def reports(self) -> Mapping[Workload, StuckWorkload]:
        return self._reports

    def pod_changed(self, key: Key, pod: Pod | None) -> None:
        """Hear of a pod without a node, or with None that it is no longer one."""
        if pod and pod.metadata.resource_version:
            self._looker.pods_version = pod.metadata.resource_version
        was, now = self._unschedulable.update(key, pod)
        if now and now != was:
            self._suspect(now)
        for controller in (was if was != now else None, pod and controller_of(pod.metadata)):
            if controller and controller != now and controller in self._workload_of:
                self._stir(self._workload_of[controller])

    async def unschedulable(self, workload: Workload, threshold: float) -> int:
        """Karmada's question: the newest revision's replicas that are stuck past `threshold`."""
        named = Reference(*workload)
        uid = (await self._owners.read(named)).metadata.uid
        reference = replace(named, uid=uid)
        refusals = {
            controller: event
            for controller, event in self._refusals.in_namespace(workload.namespace).items()
            if await self._owners.belongs_to(controller, uid)
        }
        if not (refusals or self._unschedulable.any_in(workload.namespace)):
            return 0
        known = self._suspects.get(reference, _Suspect()).refused
        census = await self._looker.look(reference, refusals, known)
        before = self._clock() - max(threshold, 0)
        stuck = stalls(census).get(census.revision, Counter())
        return sum(count for stall, count in stuck.items() if stall.since <= before)

    def _suspect(self, controller: Reference) -> None:
        if workload := self._workload_of.get(controller):
            self._stir(workload)
        else:
            self._to_trace.add(controller)

    async def _trace(self, controller: Reference) -> None:
        chain = [] if controller.kind in _NO_REPLICAS else await self._owners.chain(controller)
        if chain and chain[-1].kind not in _NO_REPLICAS:
            workload = self._workload_of[controller] = chain[-1]
            self._suspects.setdefault(workload, _Suspect()).controllers.add(controller)
            self._stir(workload)

    def _stir(self, workload: Reference) -> None:
        """Its report stops counting at once, so that nobody acts on it before the next look."""
        suspect = self._suspects[workload]
        suspect.changed, suspect.again = True, _SOONEST_AGAIN
        if suspect.report:
            self._publish(workload, replace(suspect.report, changing=True))
        self._to_look_at.add_after(workload, suspect.rest)

    async def _look(self, workload: Reference) -> None:
        if not (suspect := self._suspects.get(workload)):
            return
        suspect.changed, started = False, asyncio.get_running_loop().time()
        refusals = self._refusals.of(suspect.controllers)
        try:
            census = await self._looker.look(workload, refusals, suspect.refused)
        except NotFoundError:
            self._forget(workload, retrace=True)
            return
        except Exception:
            if suspect.report:
                self._publish(workload, replace(suspect.report, changing=True))
            raise
        found = report(census)
        suspect.refused = census.refused
        suspect.rest = min(max(_GATHER, asyncio.get_running_loop().time() - started), 1.0)
        self._publish(workload, found and replace(found, changing=suspect.changed or census.behind))
        # A status or a quota's refusal can change with no pod to tell of it.
        unsettled = census.behind or bool(refusals) or census.unfinished_rollout
        if not (found or suspect.changed) and not (unsettled and suspect.again <= 4):
            self._forget(workload)
            return
        self._to_look_at.add_after(workload, suspect.again if unsettled else _LATEST_AGAIN)
        suspect.again = min(suspect.again * 2, _LATEST_AGAIN)

    def _forget(self, workload: Reference, retrace: bool = False) -> None:
        self._publish(workload, None)
        for controller in self._suspects.pop(workload).controllers:
            self._workload_of.pop(controller, None)
            if retrace:  # its pods may have a new owner
                self._to_trace.add_after(controller, _LATEST_AGAIN)

    def _publish(self, workload: Reference, found: StuckReport | None) -> None:
        suspect = self._suspects[workload]
        if found == suspect.report:
            return
        suspect.report, name = found, Workload(*astuple(workload)[:4])
        if found:
            self._reports[name] = suspect.message = to_message(name, found)
        elif self._reports.get(name) is suspect.message:  # or else a namesake has replaced it
            del self._reports[name]
        self.on_change()
