"""kubectl drain's safety checks: which pods go, which stay, and which stop the drain."""

from typing import Literal, NamedTuple

from restow.drain.options import Options
from restow.drain.views import Pod
from restow.model.meta import Key, group_of

_MIRROR = "kubernetes.io/config.mirror"


class CheckResult(NamedTuple):
    action: Literal["evict", "ignore", "refuse"]
    reason: str = ""


def judge(pod: Pod, options: Options, now: float, orphaned: bool = False) -> CheckResult:
    """Decide whether to evict the pod. `orphaned` says that its DaemonSet no longer exists."""
    if (at := given_up_at(pod, options)) is not None and now >= at:
        return CheckResult("ignore", "terminating for longer than --skip-wait-for-delete-timeout")
    risks: list[tuple[bool, str, str]] = []
    if daemon_set_of(pod) and not pod.finished:
        if not orphaned and options.ignore_daemonsets:
            return CheckResult("ignore", "a DaemonSet's pod")
        if not orphaned:
            return CheckResult("refuse", "a DaemonSet's pod (pass --ignore-daemonsets)")
        risks.append((options.force, "its DaemonSet is gone", "--force"))
    if _MIRROR in pod.metadata.annotations:
        return CheckResult("ignore", "a mirror pod")
    if pod.finished:
        return CheckResult("evict")
    if any("emptyDir" in volume for volume in pod.spec.volumes):
        risks.append(
            (options.delete_emptydir_data, "loses its emptyDir data", "--delete-emptydir-data")
        )
    if pod.metadata.controller is None:
        risks.append((options.force, "no controller will replace it", "--force"))
    if refused := [f"{risk} (pass {flag})" for allowed, risk, flag in risks if not allowed]:
        return CheckResult("refuse", "; ".join(refused))
    return CheckResult("evict", "; ".join(risk for _, risk, _ in risks))


def daemon_set_of(pod: Pod) -> Key | None:
    owner = pod.metadata.controller
    if owner and owner.kind == "DaemonSet" and group_of(owner.api_version) == "apps":
        return Key(pod.metadata.namespace, owner.name)
    return None


def given_up_at(pod: Pod, options: Options) -> float | None:
    """When a terminating pod stops being waited for, if ever."""
    deleted = pod.metadata.deletion_timestamp
    if deleted is None or options.skip_wait_for_delete_timeout <= 0:
        return None
    return deleted.timestamp() + options.skip_wait_for_delete_timeout


def grace_left(pod: Pod, options: Options, now: float) -> float:
    """The seconds that the pod may still take to stop, if it is evicted now or was before."""
    if deleted := pod.metadata.deletion_timestamp:  # the end of the grace period, not its start
        return max(0, deleted.timestamp() - now)
    given = options.grace_period
    return given if given >= 0 else pod.spec.termination_grace_period_seconds
