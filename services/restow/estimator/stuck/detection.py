"""Notices stuck replicas: unschedulable pods, and FailedCreate events that name a quota."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import NamedTuple

from restow.estimator.stuck.owners import controller_of
from restow.estimator.stuck.report import StuckSince
from restow.estimator.stuck.views import FailedCreate, OwnedPod, Reference
from restow.kube.api import Api
from restow.kube.cache import Cache
from restow.kube.listing import Scope
from restow.kube.resources import EVENTS
from restow.kube.watch import Watch
from restow.kube.wire import views
from restow.model.errors import shorten
from restow.model.meta import Condition, Key, find_condition
from restow.model.pod import Pod
from restow.model.stuck import StuckCause
from restow.runtime.clock import PassiveClock

MAX_MESSAGE = 600
_QUOTA_WORDS = ("exceeded quota", "failed quota", "insufficient quota")


class _PendingPod(NamedTuple):
    uid: str
    transition: datetime | None
    since: float
    controller: Reference | None
    """None while something other than a lack of nodes holds the pod, such as a gate."""


class UnschedulablePods:
    """Records when each pod became unschedulable, more exactly than its condition does."""

    def __init__(self, clock: PassiveClock) -> None:
        self._clock = clock
        self._pending: dict[Key, _PendingPod] = {}

    def update(self, key: Key, pod: Pod | None) -> tuple[Reference | None, Reference | None]:
        """Returns the pod's controller before and after, or None where it is not unschedulable."""
        old = self._pending.pop(key, None)
        condition = _not_scheduled(pod) if pod else None
        controller = None
        if pod and condition:
            controller = controller_of(pod.metadata) if _is_unschedulable(pod, condition) else None
            since = self._since(old, pod.metadata.uid, condition)
            transition = condition.last_transition_time
            self._pending[key] = _PendingPod(pod.metadata.uid, transition, since, controller)
        return old.controller if old else None, controller

    def any_in(self, namespace: str) -> bool:
        return any(key.namespace == namespace for key in self._pending)

    def why_stuck(self, pod: OwnedPod) -> StuckSince | None:
        condition = _not_scheduled(pod)
        if not (condition and _is_unschedulable(pod, condition)):
            return None
        since = self._since(self._pending.get(pod.metadata.key), pod.metadata.uid, condition)
        return StuckSince(since, StuckCause.UNSCHEDULABLE, shorten(condition.message, MAX_MESSAGE))

    def _since(self, old: _PendingPod | None, uid: str, condition: Condition) -> float:
        if old and (old.uid, old.transition) == (uid, condition.last_transition_time):
            # Lifting a gate changes the condition's reason, but not its time.
            return old.since if old.controller else self._clock()
        return latest_possible(condition.last_transition_time, self._clock())


class FailedCreates:
    """Watches FailedCreate events, which controllers of every kind write for a refused pod."""

    def __init__(self, api: Api, refused: Callable[[Reference], object]) -> None:
        self._events = Cache(api, EVENTS, FailedCreate)
        # The API server caches no events, so each new watch may cost it a scan of them all.
        scope, wire = Scope(fields="reason=FailedCreate"), views(FailedCreate)
        self.watch = Watch(api, EVENTS, wire, self._events, scope, period=600)
        self._about = self._events.index(lambda event: [event.involved_object])
        self._events.subscribe(
            lambda _, event: (
                event and is_quota_error(event.message) and refused(event.involved_object)
            )
        )

    def of(self, controllers: Iterable[Reference]) -> dict[Reference, FailedCreate]:
        """Returns the last event of each controller that has one."""
        found = {}
        for controller in controllers:
            if events := list(filter(None, map(self._events.get, self._about.get(controller, ())))):
                found[controller] = max(events, key=lambda event: event.at)
        return found

    def in_namespace(self, namespace: str) -> dict[Reference, FailedCreate]:
        return self.of(each for each in self._about if each.namespace == namespace)


def is_quota_error(message: str) -> bool:
    return any(words in message for words in _QUOTA_WORDS)


def latest_possible(time: datetime | None, seen_at: float) -> float:
    """Kubernetes cuts times to whole seconds, so the moment may be up to a second later."""
    return min(seen_at, time.timestamp() + 1) if time else seen_at


def _not_scheduled(pod: Pod | OwnedPod) -> Condition | None:
    condition = find_condition(pod.status.conditions, "PodScheduled")
    return condition if condition and condition.status == "False" else None


def _is_unschedulable(pod: Pod | OwnedPod, condition: Condition) -> bool:
    placed = pod.spec.node_name or pod.status.nominated_node_name
    return condition.reason == "Unschedulable" and not (placed or pod.metadata.deletion_timestamp)
