"""Where the hub's override and taint policies live, and whether policies may preempt."""

from restow.kube.api import Api
from restow.kube.errors import ApiError
from restow.kube.resources import CONFIG_MAPS, POLICIES, Resource
from restow.model.cluster import SYSTEM_NAMESPACE
from restow.model.meta import Key
from restow.model.view import decode
from restow.policy.ownership import GATE

_VERSION = POLICIES.api_version

OVERRIDE_POLICIES = Resource(_VERSION, "OverridePolicy", "overridepolicies")
CLUSTER_OVERRIDE_POLICIES = Resource(
    _VERSION, "ClusterOverridePolicy", "clusteroverridepolicies", namespaced=False
)
TAINT_POLICIES = Resource(_VERSION, "ClusterTaintPolicy", "clustertaintpolicies", namespaced=False)

PROPAGATOR_SETTINGS = Key(SYSTEM_NAMESPACE, "restow-propagator")
"""The ConfigMap in which the leading propagator shows its gates."""


async def preemption_enabled(hub: Api) -> bool | None:
    """None if no propagator has said, as on a Karmada hub, or if we may not look."""
    try:
        settings = decode(await hub.get(CONFIG_MAPS, PROPAGATOR_SETTINGS), dict)
    except ApiError:
        return None
    return bool(settings.get("data", {}).get(GATE) == "true")
