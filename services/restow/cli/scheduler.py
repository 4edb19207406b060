"""restow scheduler"""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from restow.cli.flags import Duration, Name
from restow.cli.grpc_flags import EstimatorFlags, ListenFlags
from restow.cli.service_flags import IgnoredValue, LeaderFlags, ServiceFlags
from restow.model.binding import DEFAULT_SCHEDULER
from restow.model.errors import InputError, quoted
from restow.runtime.backoff import Backoff
from restow.scheduling.binding_info import SchedulerOptions

if TYPE_CHECKING:
    from restow.kube.lease import Election

_LEASE = "karmada-scheduler"
_SERVICE, _LEADER = ServiceFlags(), LeaderFlags()
_ESTIMATORS, _LISTEN = EstimatorFlags(), ListenFlags()
_OPTIONS, _BACKOFF = SchedulerOptions(), Backoff()


def scheduler(
    *,
    scheduler_name: Name = DEFAULT_SCHEDULER,
    dry_run: bool = False,
    enable_scheduler_estimator: bool = True,
    disable_scheduler_estimator_in_pull_mode: bool = False,
    enable_empty_workload_propagation: bool = False,
    plugins: Annotated[
        tuple[str, ...],
        Parameter(allow_leading_hyphen=True, metavar="NAMES", show_default=",".join),
    ] = ("*",),
    move_timeout: Duration = _OPTIONS.move_timeout,
    rate_limiter_base_delay: Duration = _BACKOFF.first,
    rate_limiter_max_delay: Duration = _BACKOFF.longest,
    rate_limiter_qps: IgnoredValue = None,
    rate_limiter_bucket_size: IgnoredValue = None,
    estimators: EstimatorFlags = _ESTIMATORS,
    listen: ListenFlags = _LISTEN,
    leader: LeaderFlags = _LEADER,
    flags: ServiceFlags = _SERVICE,
) -> None:
    """Divide the replicas of a hub's bindings among its members.

    Parameters
    ----------
    scheduler_name
        Decide only the bindings that name this scheduler.
    dry_run
        Only log each decision, as `would decide`: take no Lease, reserve nothing and write nothing.
    enable_scheduler_estimator
        Ask the members' estimators for room. Without them it goes by the clusters' summaries.
    disable_scheduler_estimator_in_pull_mode
        Do not look for the estimators of clusters in pull mode.
    enable_empty_workload_propagation
        Send a workload also to the chosen clusters whose share is 0.
    plugins
        The filters to use, with commas between: * is all of them, and -NAME leaves one out.
    move_timeout
        How long a move may make no progress before it is taken back.
    rate_limiter_base_delay
        The wait after a binding's write has failed. It doubles with each further failure.
    rate_limiter_max_delay
        The longest such wait.
    """
    from restow.cli.service import run_service
    from restow.scheduler.service import Config, run

    if not scheduler_name:
        raise InputError("--scheduler-name must not be empty")
    if min(move_timeout, rate_limiter_base_delay, rate_limiter_max_delay) <= 0:
        raise InputError("--move-timeout and the --rate-limiter delays must be more than 0")
    config = Config(
        scheduler_name,
        SchedulerOptions(enable_empty_workload_propagation, _disabled(plugins), move_timeout),
        estimators.settings() if enable_scheduler_estimator else None,
        not disable_scheduler_estimator_in_pull_mode,
        _election(leader, scheduler_name),
        None if listen.server_port is None else listen.listener(),
        Backoff(rate_limiter_base_delay, rate_limiter_max_delay),
        dry_run,
    )
    run_service(
        "scheduler",
        flags,
        lambda api, readiness: run(api, readiness, config),
        health_port=10351,
        ignored={
            "rate_limiter_qps": rate_limiter_qps,
            "rate_limiter_bucket_size": rate_limiter_bucket_size,
        },
    )


def _election(leader: LeaderFlags, scheduler_name: str) -> "Election | None":
    """Karmada's scheduler takes the Lease karmada-scheduler whatever its own name is.

    So a scheduler of another name than the default must keep Karmada's off that Lease. It shares
    it with Restow's other schedulers, and is elected on a Lease of its own.
    """
    election = leader.election(_LEASE)
    if election is None or election.lease.name != _LEASE or scheduler_name == DEFAULT_SCHEDULER:
        return election
    own = election.lease._replace(name=f"{_LEASE}-{scheduler_name}")
    return replace(election, lease=own, shared_lease=election.lease)


def _disabled(values: tuple[str, ...]) -> frozenset[str]:
    from restow.scheduling.target import PLUGINS

    names = [name.strip() for value in values for name in value.split(",") if name.strip()]
    for name in names:
        if name != "*" and name.removeprefix("-") not in PLUGINS:
            raise InputError(f"--plugins: {quoted(name)} is not one of {', '.join(PLUGINS)}")
    unnamed = set() if "*" in names else set(PLUGINS) - set(names)
    return frozenset(unnamed | {name[1:] for name in names if name.startswith("-")})
