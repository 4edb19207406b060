import asyncio

from restow.kube.resources import (
    BINDINGS,
    CLUSTERS,
    DEPLOYMENTS,
    NAMESPACES,
    NODES,
    PODS,
    POLICIES,
    SERVICES,
    Resource,
)
from restow.sandbox.processes import until
from tests.policy.builders import deployment
from tests.propagator.stage import DIVIDED

JOBS = Resource("batch/v1", "Job", "jobs")


def image(tree):
    return tree["spec"]["template"]["spec"]["containers"][0]["image"]


def with_image(name):
    container = deployment(image=name)["spec"]["template"]["spec"]["containers"][0]
    return {"spec": {"template": {"spec": {"containers": [container]}}}}


async def test_a_policy_and_its_workload_become_a_binding(stage):
    policy = await stage.policy(placement=DIVIDED | {"spreadConstraints": [{"maxGroups": 2}]})
    await stage.create(DEPLOYMENTS, deployment())

    binding = await stage.wait(BINDINGS, "web-deployment")

    claim = {"propagationpolicy.karmada.io/permanent-id": policy["metadata"]["uid"]}
    assert binding["metadata"]["labels"] == claim
    assert binding["spec"]["replicas"] == 4
    assert binding["spec"]["replicaRequirements"]["resourceRequest"] == {"cpu": "1"}
    assert binding["spec"]["placement"]["spreadConstraints"] == [
        {"spreadByField": "cluster", "minGroups": 1, "maxGroups": 2}
    ]
    workload = (await stage.get(DEPLOYMENTS, "web"))["metadata"]
    assert workload["labels"] == claim | {"app": "web"}
    assert workload["annotations"] == {
        "propagationpolicy.karmada.io/namespace": stage.namespace,
        "propagationpolicy.karmada.io/name": "web",
    }


async def test_the_members_status_comes_back_to_the_binding_and_the_workload(stage):
    await stage.run_web()
    await stage.entry("m1", lambda entry: entry["applied"] and entry["health"] == "Unhealthy")

    await stage.become_ready("m1")
    await stage.become_ready("m2")

    workload = await stage.wait(DEPLOYMENTS, "web", holds=lambda it: it["status"]["replicas"] == 4)
    assert workload["status"]["readyReplicas"] == 4
    assert workload["status"]["observedGeneration"] == workload["metadata"]["generation"]
    entry = await stage.entry("m1", lambda entry: entry["health"] == "Healthy")
    assert entry["status"]["readyReplicas"] == 3
    conditions = (await stage.get(BINDINGS, "web-deployment"))["status"]["conditions"]
    assert {it["type"]: it["status"] for it in conditions}["FullyApplied"] == "True"


async def test_a_status_shows_that_it_is_of_an_earlier_share(stage):
    await stage.run_web()
    await stage.become_ready("m2")
    await stage.entry("m2", lambda entry: entry["health"] == "Healthy")

    await stage.schedule(m1=1, m2=3)

    entry = await stage.entry("m2", lambda entry: entry["health"] != "Healthy" and entry["applied"])
    assert (entry["status"]["observedGeneration"], entry["status"]["generation"]) == (1, 2)


async def test_nothing_shrinks_or_goes_until_the_scheduler_has_confirmed_the_shares(stage):
    await stage.run_web()

    await stage.schedule(m1=2, confirm=False)

    await stage.entry("m1", lambda entry: "waiting for the scheduler" in entry["appliedMessage"])
    await stage.settle()
    await stage.runs("m1", 3)
    await stage.runs("m2", 1)
    await stage.schedule(m1=2)
    await stage.runs("m1", 2)
    await stage.gone(DEPLOYMENTS, "web", "m2")


async def test_a_binding_that_cannot_be_read_changes_nothing(stage):
    await stage.run_web()

    await stage.schedule(m1=-1)
    await stage.patch(DEPLOYMENTS, "web", with_image("web:2"))

    await stage.settle()
    assert image(await stage.runs("m1", 3)) == "web:1"
    await stage.runs("m2", 1)
    await stage.schedule(m1=4)
    assert image(await stage.runs("m1", 4)) == "web:2"


async def test_drift_is_repaired_and_what_the_member_added_to_the_metadata_stays(stage):
    await stage.run_web()
    theirs = {"labels": {"team": "ops"}, "finalizers": ["example.com/hold"]}

    await stage.patch(DEPLOYMENTS, "web", {"metadata": theirs} | with_image("stray"), "m1")
    await stage.delete(DEPLOYMENTS, "web", "m2")

    copy = await stage.wait(DEPLOYMENTS, "web", "m1", lambda copy: image(copy) == "web:1")
    assert copy["metadata"]["labels"]["team"] == "ops"
    assert copy["metadata"]["finalizers"] == ["example.com/hold"]
    await stage.runs("m2", 1)


async def test_a_label_that_leaves_the_hubs_resource_leaves_its_copies(stage):
    await stage.run_web()

    await stage.patch(DEPLOYMENTS, "web", {"metadata": {"labels": {"app": None}}})

    await stage.wait(DEPLOYMENTS, "web", "m1", lambda copy: "app" not in copy["metadata"]["labels"])


async def test_a_member_keeps_the_address_that_it_gave_a_service(stage):
    await stage.policy("web", {"apiVersion": "v1", "kind": "Service"})
    await stage.create(SERVICES, {"metadata": {"name": "web"}, "spec": {"ports": [{"port": 80}]}})
    await stage.schedule("web-service", m1=0)
    address = (await stage.wait(SERVICES, "web", "m1"))["spec"]["clusterIP"]

    await stage.patch(SERVICES, "web", {"spec": {"ports": [{"port": 81}]}})

    copy = await stage.wait(SERVICES, "web", "m1", lambda it: it["spec"]["ports"][0]["port"] == 81)
    assert copy["spec"]["clusterIP"] == address


async def test_a_member_that_owns_the_count_keeps_it(stage):
    workload = deployment()
    workload["metadata"]["labels"]["resourcetemplate.karmada.io/retain-replicas"] = "true"
    await stage.run_web(workload)

    await stage.patch(DEPLOYMENTS, "web", {"spec": {"replicas": 9}}, "m1")
    await stage.patch(DEPLOYMENTS, "web", with_image("web:2"))

    copy = await stage.wait(DEPLOYMENTS, "web", "m1", lambda copy: image(copy) == "web:2")
    assert copy["spec"]["replicas"] == 9


async def test_a_jobs_completions_are_divided_with_its_parallelism(stage):
    template = {"spec": {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]}}
    spec = {"parallelism": 3, "completions": 10, "template": template}
    await stage.policy("sum", {"apiVersion": "batch/v1", "kind": "Job"}, placement=DIVIDED)
    await stage.create(JOBS, {"metadata": {"name": "sum"}, "spec": spec})

    await stage.schedule("sum-job", m1=2, m2=1)

    copies = [(await stage.wait(JOBS, "sum", member))["spec"] for member in ("m1", "m2")]
    assert [(copy["parallelism"], copy["completions"]) for copy in copies] == [(2, 6), (1, 4)]


async def test_a_members_own_object_is_neither_overwritten_nor_deleted(stage):
    await stage.create(NAMESPACES, {"metadata": {"name": stage.namespace}}, "m1")
    theirs = await stage.create(DEPLOYMENTS, deployment(image="theirs"), "m1")
    await stage.policy(placement=DIVIDED)
    await stage.create(DEPLOYMENTS, deployment())

    await stage.schedule(m1=3, m2=1)

    await stage.entry("m1", lambda entry: "Restow did not create it" in entry["appliedMessage"])
    assert "conflictResolution" in await stage.event("SyncFailed", "web")
    await stage.runs("m2", 1)
    await stage.delete(DEPLOYMENTS, "web")
    await stage.gone(DEPLOYMENTS, "web", "m2")
    await stage.settle()
    assert await stage.get(DEPLOYMENTS, "web", "m1") == theirs


async def test_overwrite_takes_a_members_object_over_in_place(stage):
    await stage.create(NAMESPACES, {"metadata": {"name": stage.namespace}}, "m1")
    theirs = await stage.create(DEPLOYMENTS, deployment(image="theirs"), "m1")

    await stage.run_web(conflictResolution="Overwrite")

    copy = await stage.get(DEPLOYMENTS, "web", "m1")
    assert (image(copy), copy["metadata"]["uid"]) == ("web:1", theirs["metadata"]["uid"])


async def test_a_suspended_member_gets_the_change_when_it_is_resumed(stage):
    await stage.run_web()
    suspension = {"dispatchingOnClusters": {"clusterNames": ["m1"]}}
    await stage.patch(POLICIES, "web", {"spec": {"suspension": suspension}})
    await stage.wait(BINDINGS, "web-deployment", holds=lambda it: it["spec"]["suspension"])

    await stage.patch(DEPLOYMENTS, "web", with_image("web:2"))

    await stage.wait(DEPLOYMENTS, "web", "m2", lambda copy: image(copy) == "web:2")
    await stage.entry("m1", lambda entry: entry["appliedMessage"] == "dispatching is suspended")
    assert image(await stage.get(DEPLOYMENTS, "web", "m1")) == "web:1"
    await stage.patch(POLICIES, "web", {"spec": {"suspension": None}})
    await stage.wait(DEPLOYMENTS, "web", "m1", lambda copy: image(copy) == "web:2")


async def test_a_cluster_shows_its_members_apis_and_room(stage):
    member = stage.planes["m1"]
    await member.add_node("up", cpu=4)
    await member.add_node("cordoned", cpu=64)
    ready = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
    for name in ("up", "cordoned"):
        await stage.patch(NODES, name, ready, "m1", subresource="status")
    await stage.patch(NODES, "cordoned", {"spec": {"unschedulable": True}}, "m1")
    await stage.create(NAMESPACES, {"metadata": {"name": stage.namespace}}, "m1")
    spec = deployment()["spec"]["template"]["spec"]
    for name, node in (("a", "up"), ("b", "up"), ("c", "cordoned"), ("d", "")):
        await stage.create(
            PODS, {"metadata": {"name": name}, "spec": spec | {"nodeName": node}}, "m1"
        )

    cluster = await stage.wait(
        CLUSTERS, "m1", holds=lambda it: it["status"]["resourceSummary"]["allocating"]
    )

    status = cluster["status"]
    cpus = {part: amounts["cpu"] for part, amounts in status["resourceSummary"].items()}
    assert cpus == {"allocatable": "4", "allocated": "2", "allocating": "1"}
    assert status["resourceSummary"]["allocated"]["pods"] == "2"
    assert status["nodeSummary"] == {"totalNum": 2, "readyNum": 2}
    apis = {api["groupVersion"]: api["resources"] for api in status["apiEnablements"]}
    assert {"name": "deployments", "kind": "Deployment"} in apis["apps/v1"]


async def test_an_idle_propagator_writes_only_its_lease(stage):
    await stage.run_web()
    await stage.become_ready("m1")
    await stage.entry("m1", lambda entry: entry["health"] == "Healthy")
    before = {where: await stage.get(DEPLOYMENTS, "web", where) for where in stage.fleet.members}
    async with stage.propagator.down():
        pass
    await stage.settle()

    async def writes():
        methods = ("POST", "PUT", "PATCH", "DELETE")
        metric = stage.propagator.metric
        return sum([await metric("restow_api_requests_total", method=it) for it in methods])

    async def is_idle():
        started = await writes()
        await asyncio.sleep(1.9)  # ten probes of each member
        return await writes() - started <= 1

    # The marker's last status and the events of the start take as long as the machine is slow.
    assert await until(is_idle, "1.9 s with no write but the Lease's", 30)
    assert {where: await stage.get(DEPLOYMENTS, "web", where) for where in before} == before
