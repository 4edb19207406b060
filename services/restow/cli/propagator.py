"""restow propagator"""

from restow.cli.flags import Duration, parse_gates
from restow.cli.service_flags import LeaderFlags, ServiceFlags
from restow.model.errors import InputError

_SERVICE, _LEADER = ServiceFlags(), LeaderFlags()


def propagator(
    *,
    flags: ServiceFlags = _SERVICE,
    leader: LeaderFlags = _LEADER,
    cluster_status_update_frequency: Duration = 10,
    cluster_failure_threshold: Duration = 30,
    cluster_success_threshold: Duration = 30,
) -> None:
    """Apply workloads to members, on a hub without Karmada.

    With --feature-gates=PropagationPolicyPreemption=true, policies may preempt.

    Parameters
    ----------
    cluster_status_update_frequency
        How often to probe each member and read its APIs.
    cluster_failure_threshold
        How long probes fail before a member is not ready.
    cluster_success_threshold
        How long probes pass before it is ready again.
    """
    from restow.cli.service import run_service
    from restow.policy.ownership import GATE
    from restow.propagator.cluster.health import Timing
    from restow.propagator.service import Options, run

    if cluster_status_update_frequency <= 0:
        raise InputError("--cluster-status-update-frequency must be more than 0")
    gates = parse_gates(flags.feature_gates)
    options = Options(
        leader.election("restow-propagator"),
        Timing(
            cluster_status_update_frequency, cluster_failure_threshold, cluster_success_threshold
        ),
        preemption=gates.get(GATE, gates.get("AllAlpha", False)),
    )
    run_service(
        "propagator",
        flags,
        lambda api, readiness: run(api, readiness, options),
        health_port=10357,
        gates=(GATE, "AllAlpha"),
    )
