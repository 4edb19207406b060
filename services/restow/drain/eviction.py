"""Evict one pod, and explain a refusal by the API server."""

from contextlib import suppress
from typing import NamedTuple

import msgspec

from restow.drain.budgets import deadlock, never_allows, shortfall
from restow.drain.cluster import LiveCluster
from restow.drain.options import Options
from restow.drain.plan import PodPlan
from restow.drain.views import Pod
from restow.kube.api import Api
from restow.kube.errors import ApiError, KubeError, NotFoundError
from restow.kube.listing import Scope, list_objects
from restow.kube.resources import PODS


class Refusal(NamedTuple):
    message: str
    final: bool = False
    """Whether a retry cannot help."""
    by_budget: bool = False


async def evict(api: Api, pod: Pod, options: Options) -> Refusal | None:
    """Evict the pod by uid, so that a new pod of the same name is safe. None on success."""
    meta = pod.metadata
    deletion = {
        "preconditions": {"uid": meta.uid},
        "gracePeriodSeconds": options.grace_period if options.grace_period >= 0 else None,
        "dryRun": ["All"] if options.dry_run != "none" else None,
    }
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": meta.key._asdict(),
        "deleteOptions": deletion,
    }
    method, path, body = (
        ("DELETE", PODS.path(*meta.key), deletion)
        if options.disable_eviction
        else ("POST", PODS.path(*meta.key, "eviction"), eviction)
    )
    # Webhooks on evictions, some of which move the pod themselves, learn of a dry run only here.
    query = {"dryRun": "All" if options.dry_run != "none" else ""}
    try:
        await api.request(
            method, path, query=query, body=msgspec.json.encode(body), retry_throttled=False
        )
    except NotFoundError:
        return None
    except ApiError as error:
        causes = {cause.reason for cause in error.causes}
        passing = error.code in (409, 429) or error.code >= 500 or "NamespaceTerminating" in causes
        by_budget = "DisruptionBudget" in causes or "PodDisruptionBudget" in str(error)
        return Refusal(str(error), final=not passing, by_budget=by_budget)
    except KubeError as error:
        return Refusal(str(error))
    return None


async def explain(cluster: LiveCluster, entry: PodPlan, refusal: Refusal) -> str:
    pod, budgets = entry.pod, cluster.budgets_of(entry.pod)
    if not (refusal.by_budget and budgets):
        return refusal.message
    if cause := never_allows(budgets):
        return cause
    [budget] = budgets
    if budget.spec.selector and any(disk.exclusive for disk in entry.disks):
        labels = ",".join(map("=".join, budget.spec.selector.match_labels.items()))
        with suppress(KubeError):  # the plain reason will do
            nearby = Scope(pod.metadata.namespace, labels, recent=True)
            peers = await list_objects(cluster.api, PODS, Pod, nearby)
            if cause := deadlock(pod, entry.disks, budget, peers):
                return cause
    return shortfall(budget)
