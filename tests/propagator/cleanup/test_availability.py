"""Whoever lowers a share, a copy keeps its available replicas until they are replaced."""

from restow.kube.resources import (
    BINDINGS,
    CLAIMS,
    CRDS,
    DEPLOYMENTS,
    NAMESPACES,
    OVERRIDE_POLICIES,
    STATEFUL_SETS,
    Resource,
)
from restow.model.binding import RETAIN_REPLICAS
from restow.model.state import STATE_ANNOTATION, Cause, Move, State, write_state
from restow.propagator.cleanup.availability import UNREPLACED
from restow.sandbox.processes import until
from tests.policy.builders import DEPLOYMENT, deployment
from tests.propagator.binding.test_adoption import STATEFUL_SET, claim
from tests.propagator.stage import DIVIDED

STORES = Resource("replacing.example.com/v1", "Store", "stores")


async def report(stage, member, ready, available):
    status = {"replicas": ready, "readyReplicas": ready, "availableReplicas": available}
    await stage.patch(DEPLOYMENTS, "web", {"status": status}, member, subresource="status")


async def is_kept(stage, member, name="web-deployment"):
    await stage.entry(member, lambda entry: entry["appliedMessage"] == UNREPLACED, name)


async def test_a_divided_copy_shrinks_as_far_as_replicas_are_available_elsewhere(stage):
    await stage.run_web(shares={"m1": 4})
    await stage.become_ready("m1")

    await stage.schedule(m1=1, m2=3)

    await stage.runs("m2", 3)
    await report(stage, "m2", ready=3, available=1)
    await stage.runs("m1", 3)
    await stage.schedule(m2=4)
    await is_kept(stage, "m1")
    await report(stage, "m2", ready=4, available=4)
    await stage.gone(DEPLOYMENTS, "web", "m1")


async def test_a_duplicated_copy_goes_once_another_is_wholly_available(stage):
    await stage.run_web(shares={"m1": 4}, placement={})
    await stage.become_ready("m1")

    await stage.schedule(m2=4)

    await stage.runs("m2", 4)
    await report(stage, "m2", ready=4, available=3)
    await stage.entry("m2", lambda entry: entry["status"]["availableReplicas"] == 3)
    await is_kept(stage, "m1")
    await stage.runs("m1", 4)
    await stage.become_ready("m2")
    await stage.gone(DEPLOYMENTS, "web", "m1")


async def test_a_copy_that_an_override_makes_smaller_replaces_its_whole_share(stage):
    smaller = {"path": "/spec/replicas", "operator": "replace", "value": 2}
    rule = {"targetCluster": {"clusterNames": ["m2"]}, "overriders": {"plaintext": [smaller]}}
    spec = {"resourceSelectors": [DEPLOYMENT], "overrideRules": [rule]}
    await stage.create(OVERRIDE_POLICIES, {"metadata": {"name": "smaller"}, "spec": spec})
    await stage.run_web(shares={"m1": 4}, placement={})
    await stage.become_ready("m1")

    await stage.schedule(m2=4)

    await stage.runs("m2", 2)
    await is_kept(stage, "m1")
    await stage.become_ready("m2")
    await stage.gone(DEPLOYMENTS, "web", "m1")


async def test_a_stateful_set_stops_before_its_replacement_only_as_a_step_of_a_move(stage):
    await stage.policy("db", STATEFUL_SET, placement=DIVIDED)
    await stage.create(STATEFUL_SETS, deployment("db") | STATEFUL_SET)
    await stage.schedule("db-statefulset", m1=4)
    await stage.wait(STATEFUL_SETS, "db", "m1")
    status = dict.fromkeys(("replicas", "readyReplicas", "availableReplicas"), 4)
    await stage.patch(STATEFUL_SETS, "db", {"status": status}, "m1", subresource="status")
    await stage.entry("m1", lambda entry: entry["status"]["readyReplicas"], "db-statefulset")

    await stage.schedule("db-statefulset", m2=4)

    await is_kept(stage, "m1", "db-statefulset")
    move = Move(Cause.PLACEMENT, {"m2": 4}, {"m1": 4}, 1, 1)
    state = {STATE_ANNOTATION: write_state(State(move=move))}
    await stage.patch(BINDINGS, "db-statefulset", {"metadata": {"annotations": state}})
    await stage.gone(STATEFUL_SETS, "db", "m1")


async def test_a_daemon_set_that_lacks_one_pod_still_waits_for_its_replacement(stage):
    daemon_sets = Resource("apps/v1", "DaemonSet", "daemonsets")

    async def report_pods(member, available):
        await stage.wait(daemon_sets, "web", member)
        status = dict.fromkeys(("desiredNumberScheduled", "updatedNumberScheduled"), 10)
        status |= {"observedGeneration": 1, "numberAvailable": available}
        await stage.patch(daemon_sets, "web", {"status": status}, member, subresource="status")

    await stage.policy(selector={"apiVersion": "apps/v1", "kind": "DaemonSet"})
    spec = {name: deployment()["spec"][name] for name in ("selector", "template")}
    await stage.create(daemon_sets, {"metadata": {"name": "web"}, "spec": spec})
    await stage.schedule("web-daemonset", m1=0)
    await report_pods("m1", 9)
    await stage.entry("m1", lambda entry: entry["status"]["numberAvailable"], "web-daemonset")

    await stage.schedule("web-daemonset", m2=0)

    await is_kept(stage, "m1", "web-daemonset")
    await report_pods("m2", 10)
    await stage.gone(daemon_sets, "web", "m1")


async def test_an_autoscaled_copy_stays_until_the_others_have_what_the_hub_asks_for(stage):
    async def autoscale(member, count):
        await stage.patch(DEPLOYMENTS, "web", {"spec": {"replicas": count}}, member)
        await stage.become_ready(member)
        await stage.entry(member, lambda entry: entry["status"]["availableReplicas"] == count)

    workload = deployment()
    workload["metadata"]["labels"][RETAIN_REPLICAS] = "true"
    await stage.run_web(workload, {"m1": 2, "m2": 2})
    await autoscale("m1", 2)
    await autoscale("m2", 5)

    await stage.schedule(m1=4)

    await stage.entry("m1", lambda entry: entry["health"] == "Healthy")
    await is_kept(stage, "m2")
    await autoscale("m1", 3)
    await stage.settle()
    await is_kept(stage, "m2")
    await autoscale("m1", 4)
    await stage.gone(DEPLOYMENTS, "web", "m2")


async def test_a_members_own_deployment_is_taken_over_without_losing_replicas(stage):
    await stage.create(NAMESPACES, {"metadata": {"name": stage.namespace}}, "m1")
    await stage.create(DEPLOYMENTS, deployment(), "m1")
    await stage.become_ready("m1")
    await stage.policy(placement=DIVIDED, conflictResolution="Overwrite")
    await stage.create(DEPLOYMENTS, deployment())

    await stage.schedule(m1=2, m2=2)

    await is_kept(stage, "m1")
    await stage.runs("m1", 4)
    await stage.runs("m2", 2)
    await stage.become_ready("m2")
    await stage.runs("m1", 2)


async def define_stores(stage):
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "subresources": {"status": {}}}
    spec = {
        "group": "replacing.example.com",
        "scope": "Namespaced",
        "names": {"kind": "Store", "plural": "stores"},
        "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
    }
    for plane in stage.planes.values():
        await plane.api.apply(CRDS, {"metadata": {"name": str(STORES)}, "spec": spec})
        await until(lambda api=plane.api: serves_stores(api), "the CRD to be served")


async def serves_stores(api):
    return b"replacing.example.com/v1" in await api.request("GET", "/apis")


async def set_ready(stage, member, status):
    await stage.wait(STORES, "db", member)
    conditions = [{"type": "Ready", "status": status}]
    await stage.patch(
        STORES, "db", {"status": {"conditions": conditions}}, member, subresource="status"
    )


async def test_a_custom_kind_leaves_once_it_is_ready_elsewhere_and_its_claims_stay(stage):
    await define_stores(stage)
    kind = {"apiVersion": STORES.api_version, "kind": "Store"}
    await stage.policy("db", kind)
    await stage.create(STORES, {"metadata": {"name": "db"}})
    await stage.schedule("db-store", m1=0, m2=0)
    await set_ready(stage, "m1", "True")
    await set_ready(stage, "m2", "False")
    await stage.entry("m2", lambda entry: entry["health"] == "Unhealthy", "db-store")
    owner = kind | {"name": "db", "uid": (await stage.get(STORES, "db", "m1"))["metadata"]["uid"]}
    data = claim("data")
    data["metadata"]["ownerReferences"] = [owner]
    await stage.create(CLAIMS, data, "m1")

    await stage.schedule("db-store", m2=0)

    await is_kept(stage, "m1", "db-store")
    await set_ready(stage, "m2", "True")
    await stage.gone(STORES, "db", "m1")
    assert "ownerReferences" not in (await stage.get(CLAIMS, "data", "m1"))["metadata"]
