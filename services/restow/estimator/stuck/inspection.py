"""Reads one workload from the member's API server: its replicas, its pods and their owners."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass

from restow.estimator.stuck.detection import is_quota_error, latest_possible
from restow.estimator.stuck.owners import Owners, controller_of
from restow.estimator.stuck.report import LivePod, RefusedPods, StuckSince, WorkloadPods, carry_over
from restow.estimator.stuck.views import Controller, FailedCreate, OwnedPod, Reference, seconds
from restow.kube.api import Api
from restow.kube.errors import NotFoundError
from restow.kube.listing import Scope, pages
from restow.kube.resources import PODS
from restow.kube.wire import Malformed, views
from restow.model.errors import InputError
from restow.model.stuck import StuckCause
from restow.runtime.clock import PassiveClock

_LABEL_TEXT = re.compile(r"[A-Za-z0-9][-A-Za-z0-9_./]*")
_PODS = views(OwnedPod)
_KEEP_A_CONDITION = ("ReplicaSet", "ReplicationController")


@dataclass(slots=True)
class Inspector:
    api: Api
    owners: Owners
    why_stuck: Callable[[OwnedPod], StuckSince | None]
    clock: PassiveClock
    pods_version: str = ""
    """The newest resourceVersion that the pod watch has seen. No list may be older."""

    async def inspect(
        self,
        workload: Reference,
        refusals: Mapping[Reference, FailedCreate],
        known: Sequence[RefusedPods] = (),
    ) -> WorkloadPods:
        """`refusals` has each controller's last FailedCreate. `known` is from the last call."""
        root = await self.owners.read_with_scale(workload)
        owned = await self._pods(root)
        controllers = await self._controllers(root, {*owned, *refusals})
        last = max(controllers, key=lambda each: controllers[each].age_rank, default=workload)
        newest = controllers.get(last, root)
        pods: list[LivePod] = []
        refused: list[RefusedPods] = []
        for reference, controller in controllers.items():
            own = owned.get(reference, [])
            pods += (self._live_pod(pod, controller) for pod in own)
            if seen := self._refused(controller, own, refusals.get(reference)):
                refused += carry_over(known, seen, self.clock())
        ordered = newest.ordered
        volumes = (volume for own in owned.values() for pod in own for volume in pod.spec.volumes)
        counted = len(pods) + sum(each.replicas for each in refused)
        return WorkloadPods(
            asked=counted if root.replicas is None else root.replicas,
            pods=pods,
            revision=_newest_revision(newest, owned.get(last, [])),
            refused=refused,
            unfinished_rollout=root.unfinished_rollout,
            ordered=ordered,
            one_by_one=ordered and newest.spec.pod_management_policy != "Parallel",
            claims=bool(newest.spec.volume_claim_templates)
            or any(volume.persistent_volume_claim for volume in volumes),
            behind=root.behind,
        )

    async def _pods(self, root: Controller) -> dict[Reference, list[OwnedPod]]:
        """Lists live pods by controller. Labels only narrow the list; owner references decide."""
        namespace, pairs = root.metadata.namespace, root.selector.match_labels.items()
        labels = ",".join("=".join(pair) for pair in pairs if all(map(_LABEL_TEXT.fullmatch, pair)))
        # From etcd, a list by labels would decode every pod in the namespace.
        recent = bool(labels and self.pods_version)
        scope = Scope(namespace, labels, page_size=500, recent=recent, at_least=self.pods_version)
        found: dict[Reference, list[OwnedPod]] = {}
        async with aclosing(pages(self.api, PODS, _PODS, scope)) as listed:
            async for page in listed:
                for pod in page.items:
                    if isinstance(pod, Malformed):
                        raise InputError(f"pod {pod.key}: {pod.error}")
                    owner = controller_of(pod.metadata) if pod.live else None
                    if owner and await self.owners.belongs_to(owner, root.metadata.uid):
                        found.setdefault(owner, []).append(pod)
        return found

    async def _controllers(
        self, root: Controller, references: set[Reference]
    ) -> dict[Reference, Controller]:
        found = {}
        for reference in sorted(references):
            is_root = reference.uid == root.metadata.uid
            with suppress(NotFoundError):
                found[reference] = root if is_root else await self.owners.read_with_scale(reference)
        return found

    def _live_pod(self, pod: OwnedPod, controller: Controller) -> LivePod:
        slot = controller.slot_of(pod.metadata.name) if controller.ordered else 0
        return LivePod(_revision(pod), pod.placed, self.why_stuck(pod), slot)

    def _refused(
        self, controller: Controller, pods: list[OwnedPod], event: FailedCreate | None
    ) -> RefusedPods | None:
        missing, now = (controller.replicas or 0) - len(pods), self.clock()
        if missing <= 0:
            return None
        if controller.kind in _KEEP_A_CONDITION:
            if not (failure := controller.replica_failure):
                return None
            since, message = latest_possible(failure.last_transition_time, now), failure.message
        else:
            made = (seconds(pod.metadata.creation_timestamp) for pod in pods)
            if event is None or event.at < max(made, default=0):
                return None
            # The event may be left from an earlier refusal, so its time is not used.
            since, message = now, event.message
        revision = _newest_revision(controller, pods)
        why = StuckSince(since, StuckCause.QUOTA, message)
        return RefusedPods(revision, missing, why) if is_quota_error(message) else None


def _revision(pod: OwnedPod) -> str:
    owner = pod.metadata.controller
    return _named(owner.uid if owner else "", pod.metadata.labels.get("controller-revision-hash"))


def _newest_revision(controller: Controller, pods: list[OwnedPod]) -> str:
    uid, stated = controller.metadata.uid, controller.status.update_revision
    if stated and isinstance(stated, str):
        return _named(uid, stated)
    last = max(pods, key=lambda pod: seconds(pod.metadata.creation_timestamp), default=None)
    return _revision(last) if last else _named(uid, None)


def _named(controller_uid: str, revision: str | None) -> str:
    # A label may hold the whole name of a ControllerRevision, or only its hash.
    return f"{controller_uid}/{(revision or '').rpartition('-')[2]}"
