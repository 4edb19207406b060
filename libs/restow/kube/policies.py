"""Moved. Import these names from where they are defined."""

from restow.kube.hub_config import PROPAGATOR_SETTINGS, preemption_enabled
from restow.kube.resources import CLUSTER_OVERRIDE_POLICIES, OVERRIDE_POLICIES, TAINT_POLICIES

__all__ = [
    "CLUSTER_OVERRIDE_POLICIES",
    "OVERRIDE_POLICIES",
    "PROPAGATOR_SETTINGS",
    "TAINT_POLICIES",
    "preemption_enabled",
]
