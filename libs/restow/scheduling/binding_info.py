"""What a decision must know that is neither in the binding nor in the fleet."""

from collections.abc import Mapping
from dataclasses import dataclass

from restow.model.pause import NO_PAUSE, Pause
from restow.model.settings import NO_SETTINGS, Settings
from restow.model.state import RESERVATION_TTL
from restow.model.traits import NO_TRAITS, Progress, Traits


@dataclass(frozen=True, slots=True)
class SchedulerOptions:
    """The scheduler's flags. Times are in seconds."""

    empty_workloads: bool = False
    """Send a workload also to the chosen clusters whose share is 0."""
    disabled_plugins: frozenset[str] = frozenset()
    """By Karmada's names, as `--plugins` takes them."""
    move_timeout: float = 600
    """How long a move may make no progress before it is rolled back, and the first backoff.

    The hub adds each workload's `minReadySeconds` to the flag.
    """
    status_lag: float = 30
    """How long a member's status may go on describing an earlier share."""
    reservation_ttl: float = RESERVATION_TTL


@dataclass(frozen=True, slots=True)
class BindingInfo:
    settings: Settings = NO_SETTINGS
    volumes: bool = False
    """The workload's pods use persistent volume claims."""
    retains_replicas: bool = False
    """The workload has the retain-replicas label, so each member owns its replica count."""
    pause: Pause = NO_PAUSE
    together: frozenset[str] | None = None
    """The clusters that hold all placed workloads of its affinity group. None if there is none."""
    apart: frozenset[str] = frozenset()
    """The clusters that hold another workload of its anti-affinity group."""
    anchors: frozenset[str] = frozenset()
    """For a resource without pods, such as a Service: where its policy's workloads run."""
    relabelled: bool = False
    """The labels or fields of a cluster with a share have just changed."""
    options: SchedulerOptions = SchedulerOptions()
    traits: Traits = NO_TRAITS
    """What the interpreter says of the resource."""
    progress: Mapping[str, Progress] | None = None
    """What members report of work that runs to completion. None if that was not read."""
    finished: bool = False
    """The hub's own object says that such work has finished."""
