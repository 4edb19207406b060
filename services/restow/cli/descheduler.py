"""restow descheduler"""

from restow.cli.flags import Duration
from restow.cli.grpc_flags import EstimatorFlags, ListenFlags
from restow.cli.service_flags import LeaderFlags, ServiceFlags
from restow.descheduler.options import Options

_USUAL = Options()
_SERVICE, _LEADER = ServiceFlags(), LeaderFlags()
_ESTIMATORS, _LISTEN = EstimatorFlags(), ListenFlags()


def descheduler(
    *,
    unschedulable_threshold: Duration = _USUAL.threshold,
    descheduling_interval: Duration = _USUAL.interval,
    max_moves_per_minute: int = _USUAL.moves_per_minute,
    dry_run: bool = False,
    flags: ServiceFlags = _SERVICE,
    leader: LeaderFlags = _LEADER,
    estimators: EstimatorFlags = _ESTIMATORS,
    listen: ListenFlags = _LISTEN,
) -> None:
    """Take stuck replicas out of their member when another has room, and call replicas home.

    Parameters
    ----------
    unschedulable_threshold
        How long a replica is stuck before it moves, unless its policy says otherwise.
    descheduling_interval
        How often to poll Karmada's estimators. Restow's own report at once.
    max_moves_per_minute
        How many workloads may begin a move in any minute, in the whole fleet. 0 sets no limit.
    dry_run
        Only log and list what would move. It writes nothing and takes no Lease.
    """
    from restow.cli.service import run_service
    from restow.descheduler.service import LEASE, run

    options = Options(unschedulable_threshold, descheduling_interval, max_moves_per_minute, dry_run)
    settings, election = estimators.settings(), leader.election(LEASE)
    listener = None if listen.server_port is None else listen.listener()
    run_service(
        "descheduler",
        flags,
        lambda api, readiness: run(api, readiness, options, settings, election, listener),
        health_port=10358,
    )
