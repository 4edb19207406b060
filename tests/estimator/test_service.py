"""`restow estimator` as its callers see it, on a real API server."""

import signal
from types import SimpleNamespace

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from restow.capacity.request import Component
from restow.kube.resources import DEPLOYMENTS, NODES, PODS, REPLICA_SETS, Resource
from restow.model.meta import Key, Object
from restow.model.view import decode
from restow.rpc.client import Client
from restow.rpc.karmada import messages_pb2 as karmada
from restow.rpc.karmada import service_pb2_grpc
from restow.rpc.kubernetes import core_pb2 as core
from restow.rpc.limits import MAX_BATCH, MAX_MESSAGE_BYTES
from restow.rpc.messages import WorkloadKey, ask_message
from restow.rpc.v1 import estimator_pb2 as pb
from restow.rpc.v1 import estimator_pb2_grpc
from restow.sandbox.processes import LOOPBACK, free_port, until
from tests.estimator.builders import delete_pods, pod, question, refusal, spec
from tests.sandbox.disruptions import cut_off, reconnect

ROLES = Resource("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", False)
GRANTS = Resource(ROLES.api_version, "ClusterRoleBinding", "clusterrolebindings", False)


@pytest.fixture(scope="module")
async def member(sandbox):
    """Nodes a (4 CPUs, ssd) and b (2 CPUs), and c (8 CPUs) behind a taint."""
    plane = await sandbox.start("m1")
    await plane.add_node("a", 4, {"disk": "ssd"})
    await plane.add_node("b", 2)
    await plane.add_node("c", 8)
    taints = [{"key": "gpu", "effect": "NoSchedule"}]
    await plane.api.patch(NODES, Key("", "c"), {"spec": {"taints": taints}})
    return plane


async def start(sandbox, kubeconfig, *flags, wait=True):
    port = free_port()
    flags = f"--kubeconfig={kubeconfig}", "--cluster-name=m1", f"--server-port={port}", *flags
    process = await sandbox.service("estimator", *flags, wait=wait)
    options = [("grpc.initial_reconnect_backoff_ms", 100), ("grpc.max_reconnect_backoff_ms", 100)]
    channel = grpc.aio.insecure_channel(f"{LOOPBACK}:{port}", options)
    await channel.channel_ready()
    return SimpleNamespace(
        process=process,
        channel=channel,
        karmada=service_pb2_grpc.EstimatorStub(channel),
        restow=estimator_pb2_grpc.EstimatorStub(channel),
    )


@pytest.fixture(scope="module")
async def served(sandbox, member):
    """Started with the flags of Karmada's manifest."""
    flags = "--feature-gates=AllAlpha=true,AllBeta=true", "--logging-format=json", "--v=4"
    served = await start(sandbox, member.kubeconfig, *flags, "--parallelism=16")
    async with served.channel:
        yield served


async def ask(served, *asks, **fields):
    request = pb.EstimateRequest(cluster="m1", asks=map(ask_message, asks), **fields)
    return (await served.restow.Estimate(request)).answers


async def room_becomes(served, count):
    async def inspect():
        try:
            return (await ask(served, question()))[0].max_replicas == count
        except grpc.aio.AioRpcError:
            return False

    await until(inspect, f"room for {count}")


async def health(served):
    answer = await health_pb2_grpc.HealthStub(served.channel).Check(health_pb2.HealthCheckRequest())
    return health_pb2.HealthCheckResponse.ServingStatus.Name(answer.status)


def cpu(amount):
    return {"cpu": core.Quantity(string=amount)}


def cpu_bytes(amount):
    return {"cpu": core.Quantity(string=amount).SerializeToString()}


def component(amount, replicas):
    return {
        "replicaRequirements": {"resourceRequestBytes": cpu_bytes(amount)},
        "replicas": replicas,
    }


ON_SSD = core.NodeSelector(
    nodeSelectorTerms=[{"matchExpressions": [{"key": "disk", "operator": "In", "values": ["ssd"]}]}]
)
TOLERATION = core.Toleration(key="gpu", operator="Exists")


@pytest.mark.parametrize(
    ("requirements", "expected"),
    [
        ({}, 220),
        ({"resourceRequest": cpu("1")}, 6),
        ({"resourceRequestBytes": cpu_bytes("1500m")}, 3),
        ({"resourceRequest": cpu("1"), "resourceRequestBytes": cpu_bytes("2")}, 3),
        ({"nodeClaim": {"nodeSelector": {"disk": "ssd"}}}, 110),
        ({"nodeClaim": {"nodeAffinity": ON_SSD}}, 110),
        ({"nodeClaim": {"nodeAffinityBytes": ON_SSD.SerializeToString()}}, 110),
        ({"nodeClaim": {"tolerations": [TOLERATION]}}, 330),
        ({"nodeClaim": {"tolerationsBytes": [TOLERATION.SerializeToString()]}}, 330),
    ],
)
async def test_karmadas_question_is_answered_in_both_encodings(served, requirements, expected):
    request = karmada.MaxAvailableReplicasRequest(cluster="m1", replicaRequirements=requirements)

    assert (await served.karmada.MaxAvailableReplicas(request)).maxReplicas == expected


async def test_assumed_workloads_take_room_for_one_call_only(served):
    request = karmada.MaxAvailableReplicasRequest(
        cluster="m1",
        replicaRequirements={"resourceRequestBytes": cpu_bytes("1")},
        assumedWorkloads=[{"namespace": "default", "components": [component("1", 4)]}],
    )
    assert (await served.karmada.MaxAvailableReplicas(request)).maxReplicas == 2

    request.ClearField("assumedWorkloads")
    assert (await served.karmada.MaxAvailableReplicas(request)).maxReplicas == 6


async def test_karmadas_component_sets_count_whole_sets(served):
    request = karmada.MaxAvailableComponentSetsRequest(
        cluster="m1", components=[component("1", 1), component("1", 2)]
    )

    assert (await served.karmada.MaxAvailableComponentSets(request)).maxSets == 2


async def test_each_bad_call_gets_its_status_and_its_cause(served):
    replicas, stuck = served.karmada.MaxAvailableReplicas, served.karmada.GetUnschedulableReplicas

    def needing(**needs):
        return replicas(
            karmada.MaxAvailableReplicasRequest(cluster="m1", replicaRequirements=needs)
        )

    for call, status, words in [
        (replicas(karmada.MaxAvailableReplicasRequest(cluster="m2")), "NOT_FOUND", "not of 'm2'"),
        (needing(resourceRequest=cpu("lots")), "INVALID_ARGUMENT", "'lots' is not a quantity"),
        (needing(resourceRequest=cpu("-1")), "INVALID_ARGUMENT", "must not be negative"),
        (needing(resourceRequestBytes={"cpu": b"\xff"}), "INVALID_ARGUMENT", "RequestBytes"),
        (stuck(karmada.UnschedulableReplicasRequest()), "INVALID_ARGUMENT", "resource: needs"),
        (ask(served, *[question()] * (MAX_BATCH + 1)), "RESOURCE_EXHAUSTED", "1001 are more"),
        (needing(namespace="n" * MAX_MESSAGE_BYTES), "RESOURCE_EXHAUSTED", "larger than max"),
    ]:
        code, message = await refusal(call)
        assert (code, words in message) == (status, True), message


async def test_a_batch_answers_whole_templates_and_sets_and_one_bad_ask_stops_no_other(served):
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"a": "b"}}}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}

    one_a_node, bad, sets = await ask(
        served,
        question(labels={"a": "b"}, affinity=affinity),
        question("lots"),
        [Component(question(), 3)],
    )

    assert (one_a_node.max_replicas, one_a_node.exact) == (2, True)
    assert "'lots' is not a quantity" in bad.error
    assert sets.max_replicas == 2


async def test_reasons_come_when_asked_for(served):
    (quiet,), (told,) = (
        await ask(served, question("3")),
        await ask(served, question("3"), reasons=True),
    )

    assert not quiet.reasons
    assert [reason.subject for reason in told.reasons if reason.binds] == ["cpu"]
    assert any("gpu" in reason.subject and reason.nodes == 1 for reason in told.reasons)


async def test_answers_follow_pods_and_cordons(served, member):
    await member.api.create(PODS, pod("big", "a", cpu="3"))
    await room_becomes(served, 3)
    await member.api.patch(NODES, Key("", "b"), {"spec": {"unschedulable": True}})
    await room_becomes(served, 1)
    done = {"status": {"phase": "Succeeded"}}
    await member.api.patch(PODS, Key("default", "big"), done, subresource="status")
    await room_becomes(served, 4)
    await member.api.patch(NODES, Key("", "b"), {"spec": {"unschedulable": False}})
    await room_becomes(served, 6)


async def test_a_pod_that_kube_scheduler_refused_is_streamed_and_counted(served, member):
    async def create(resource, name, owner, body):
        owners = [{"apiVersion": "apps/v1", "controller": True, **owner}] if owner else []
        metadata = {"name": name, "namespace": "default", "ownerReferences": owners}
        tree = {"metadata": metadata | {"labels": {"app": "web"}}, "spec": body}
        made = decode(await member.api.create(resource, tree), Object)
        return {"kind": made.kind, "name": name, "uid": made.metadata.uid}

    template = {"metadata": {"labels": {"app": "web"}}, "spec": spec("50")}
    wanted = {"replicas": 1, "selector": {"matchLabels": {"app": "web"}}, "template": template}
    replica_set = await create(
        REPLICA_SETS, "web-1", await create(DEPLOYMENTS, "web", None, wanted), wanted
    )
    await create(PODS, "web-1-a", replica_set, spec("50"))
    stream = served.restow.Watch(pb.WatchRequest(cluster="m1", stuck=True))
    assert await stream.read() == pb.WatchResponse()

    refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    status = {"status": {"conditions": [refused | {"lastTransitionTime": "2020-01-01T00:00:00Z"}]}}
    await member.api.patch(PODS, Key("default", "web-1-a"), status, subresource="status")
    while not (update := await stream.read()).stuck:
        pass
    assert (update.stuck[0].workload.kind, update.stuck[0].workload.name) == ("Deployment", "web")
    named = {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "default", "name": "web"}
    request = karmada.UnschedulableReplicasRequest(resource=named, unschedulableThreshold=10**9)
    assert (await served.karmada.GetUnschedulableReplicas(request)).unschedulableReplicas == 1

    await delete_pods(member.api)
    while not (update := await stream.read()).cleared:
        pass
    assert update.cleared[0].name == "web"
    stream.cancel()


async def test_it_has_health_reflection_and_karmadas_metrics(served):
    await served.karmada.MaxAvailableReplicas(karmada.MaxAvailableReplicasRequest(cluster="m1"))
    reflection = reflection_pb2_grpc.ServerReflectionStub(served.channel)
    call = reflection.ServerReflectionInfo(
        [reflection_pb2.ServerReflectionRequest(list_services="")]
    )

    (listed,) = [answer.list_services_response.service async for answer in call]
    metrics = (await served.process.get("/metrics"))[1]

    assert await health(served) == "SERVING"
    assert {service.name for service in listed} >= {
        "github.com.karmada_io.karmada.pkg.estimator.service.Estimator",
        "restow.v1.Estimator",
    }
    prefix, labels = "karmada_scheduler_estimator_estimating", 'result="success"'
    assert f'{prefix}_request_total{{{labels},type="MaxAvailableReplicas"}}' in metrics
    assert f'{prefix}_algorithm_duration_seconds_count{{{labels},step="Total",type=' in metrics


async def test_a_role_needs_nodes_and_pods_and_other_kinds_only_for_exactness(sandbox, member):
    async def allow(*rules):
        rules = [{"verbs": ["list", "watch"], "apiGroups": [g], "resources": r} for g, r in rules]
        await member.api.apply(ROLES, {"metadata": {"name": "narrow"}, "rules": rules})

    await allow(("", ["nodes"]))
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "narrow"}
    grant = {"roleRef": role, "subjects": [{"kind": "User", "name": "narrow"}]}
    await member.api.create(GRANTS, {"metadata": {"name": "narrow"}, **grant})
    served = await start(sandbox, member.kubeconfig_for("narrow"), wait=False)

    async def blames_pods():
        return "pods is forbidden" in (await refusal(ask(served, question())))[1]

    await until(blames_pods)
    assert (await refusal(ask(served, question())))[0] == "UNAVAILABLE"
    assert await health(served) == "NOT_SERVING"

    await allow(("", ["*"]), ("admissionregistration.k8s.io", ["*"]))

    async def plain_is_exact():
        return (await ask(served, question()))[0].exact

    await room_becomes(served, 6)
    await until(plain_is_exact)
    claim = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
    (mounting,) = await ask(served, question(volumes=[claim]))
    assert not mounting.exact
    assert any("storageclasses" in doubt.message for doubt in mounting.doubts)
    assert await served.process.stop() == 0
    await served.channel.close()


STUCK = karmada.UnschedulableReplicasRequest(
    resource={"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "default", "name": "web"}
)


async def test_a_workload_that_the_member_lacks_costs_karmada_only_this_answer(served):
    await room_becomes(served, 6)
    missing = {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "default", "name": "no"}
    call = served.karmada.GetUnschedulableReplicas(
        karmada.UnschedulableReplicasRequest(resource=missing)
    )
    assert (await call).unschedulableReplicas == -1
    assert "not found" in (await call.trailing_metadata())["restow-no-answer"]


async def test_a_member_that_hangs_does_not_make_karmadas_call_miss_its_deadline(served, member):
    await room_becomes(served, 6)
    cut_off(member)
    try:
        answer = await served.karmada.GetUnschedulableReplicas(STUCK, timeout=3)
    finally:
        reconnect(member)
    assert answer.unschedulableReplicas == -1
    await room_becomes(served, 6)


async def test_without_its_api_server_it_is_unavailable_and_then_catches_up(served, member):
    stream = served.restow.Watch(pb.WatchRequest(cluster="m1"))
    await stream.read()
    apiserver = member.processes["kube-apiserver"]
    apiserver.signal(signal.SIGKILL)
    await apiserver.wait()

    async def read_on():
        while True:
            await stream.read()

    assert (await refusal(read_on()))[0] == "UNAVAILABLE"
    code, message = await refusal(ask(served, question()))
    assert (code, "cannot follow the member's" in message) == ("UNAVAILABLE", True)
    assert (await served.process.get("/readyz"))[0] == 503

    # Karmada skips a count of -1, but drops the answers of all members after one error.
    one = karmada.MaxAvailableReplicasRequest(cluster="m1")
    sets = karmada.MaxAvailableComponentSetsRequest(cluster="m1", components=[component("1", 1)])
    assert (await served.karmada.MaxAvailableReplicas(one)).maxReplicas == -1
    assert (await served.karmada.MaxAvailableComponentSets(sets)).maxSets == -1
    assert (await served.karmada.GetUnschedulableReplicas(STUCK)).unschedulableReplicas == -1
    client = Client(served.channel, "m1", timeout=30)
    for call in (
        client.ask_karmada([question()]),
        client.ask_karmada([[Component(question(), 1)]]),
        client.unschedulable(WorkloadKey("apps/v1", "Deployment", "default", "web"), 1),
    ):
        code, message = await refusal(call)
        assert (code, "cannot follow the member's" in message) == ("UNAVAILABLE", True)

    apiserver.start()
    await member.ready()
    await member.add_node("d", 10)
    await room_becomes(served, 16)
