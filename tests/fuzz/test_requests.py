"""Whatever a caller sends, a running service answers or names the fault, and then goes on."""

import json
import random
from collections import Counter

import grpc
import pytest

from restow.kube.resources import CLUSTERS, DEPLOYMENTS
from restow.model.meta import Key
from restow.rpc.karmada import messages_pb2 as karmada
from restow.rpc.karmada import service_pb2_grpc
from restow.rpc.messages import ask_message
from restow.rpc.v1 import (
    descheduler_pb2,
    descheduler_pb2_grpc,
    estimator_pb2_grpc,
    scheduler_pb2,
    scheduler_pb2_grpc,
)
from restow.rpc.v1 import estimator_pb2 as pb
from restow.sandbox import story
from restow.sandbox.processes import LOOPBACK, free_port
from tests.estimator.builders import estimator, question
from tests.fuzz.inputs import ROUNDS, damaged, filled

NAMED_FAULTS = {"OK", "INVALID_ARGUMENT", "NOT_FOUND"}

OURS = {"matchLabels": {"app": "web"}}
TERM = {"topologyKey": "zone", "labelSelector": OURS, "matchLabelKeys": ["app"]}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
ZONES = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a", "b"]}]}
RESOURCES = {"requests": {"cpu": "250m", "memory": "1Gi"}, "limits": {"cpu": "1"}}
CLAIM = {"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": "1Gi"}}}}
TEMPLATE = {
    "metadata": {"labels": {"app": "web"}},
    "spec": {
        "containers": [{"name": "a", "resources": RESOURCES, "ports": [{"hostPort": 80}]}],
        "initContainers": [{"name": "b", "resources": RESOURCES, "restartPolicy": "Always"}],
        "tolerations": [{"key": "gpu", "operator": "Exists"}],
        "affinity": {
            "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [ZONES]}},
            "podAntiAffinity": {REQUIRED: [TERM]},
        },
        "topologySpreadConstraints": [TERM | {"maxSkew": 1, "minDomains": 1}],
        "volumes": [{"name": "v", "ephemeral": {"volumeClaimTemplate": CLAIM}}],
    },
}
WEB = {"apiVersion": "apps/v1", "kind": "Deployment"} | story.DEPLOYMENT
PLACEMENT = story.POLICY["spec"]["placement"] | {
    "clusterAffinities": [{"affinityName": "a", "clusterNames": ["m1"]}],
    "spreadConstraints": [{"spreadByField": "cluster", "minGroups": 1, "maxGroups": 2}],
}
POLICY = {"apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy"} | story.POLICY
BINDING = {
    "apiVersion": "work.karmada.io/v1alpha2",
    "kind": "ResourceBinding",
    "metadata": {"namespace": "default", "name": "web-deployment"},
    "spec": {
        "resource": {"apiVersion": "apps/v1", "kind": "Deployment", **WEB["metadata"]},
        "replicas": 3,
        "replicaRequirements": {"resourceRequest": {"cpu": "1"}},
        "clusters": [{"name": "m1", "replicas": 1}],
        "placement": PLACEMENT,
    },
}


@pytest.fixture(scope="module")
async def cluster(sandbox):
    """One API server stands for the hub and for its member m1."""
    plane = await sandbox.start("both")
    for zone in "ab":
        await plane.add_node(zone, 4, {"zone": zone})
    await plane.api.create(DEPLOYMENTS, story.DEPLOYMENT)
    await sandbox.restow("install", f"--kubeconfig={plane.kubeconfig}", "--check=false")
    await plane.api.create(CLUSTERS, {"metadata": {"name": "m1"}, "spec": {"syncMode": "Push"}})
    return plane


async def statuses(call, make):
    seen = Counter()
    for _ in range(ROUNDS):
        answer = call(request := make(), timeout=60)
        status = (await answer.code()).name
        assert status in NAMED_FAULTS, f"{await answer.details()}\n{str(request)[:3000]}"
        seen[status] += 1
    return seen


async def test_the_estimator_outlasts_any_request(cluster):
    chance = random.Random(1)
    texts = {
        "cluster": lambda: "m1",
        "template": lambda: json.dumps(damaged(TEMPLATE, chance)),
        "claim_templates": lambda: json.dumps(damaged(CLAIM, chance)),
        "string": lambda: chance.choice(["1", "250m", "1Ei", "0", "-1", "x"]),
    }

    def making(kind):
        return lambda: filled(kind(), chance, texts)

    def estimates():
        request = making(pb.EstimateRequest)()
        request.ClearField("after")  # it would wait for a stream that never comes
        return request

    async with estimator(cluster.api) as address, grpc.aio.insecure_channel(str(address)) as line:
        ours, theirs = estimator_pb2_grpc.EstimatorStub(line), service_pb2_grpc.EstimatorStub(line)
        for call, make in (
            (ours.Estimate, estimates),
            (theirs.MaxAvailableReplicas, making(karmada.MaxAvailableReplicasRequest)),
            (theirs.MaxAvailableComponentSets, making(karmada.MaxAvailableComponentSetsRequest)),
        ):
            assert (await statuses(call, make))["OK"]
        unschedulable = making(karmada.UnschedulableReplicasRequest)
        assert await statuses(theirs.GetUnschedulableReplicas, unschedulable)
        plain = pb.EstimateRequest(asks=[ask_message(question("1"))])
        assert (await ours.Estimate(plain)).answers[0].max_replicas == 8

        assert (await statuses(ours.Reserve, lambda: [making(pb.ReserveRequest)()]))["OK"]
        assert 0 <= (await ours.Estimate(plain)).answers[0].max_replicas <= 8


async def test_the_scheduler_and_the_descheduler_outlast_any_request(sandbox, cluster):
    chance, ports = random.Random(2), {"scheduler": free_port(), "descheduler": free_port()}
    nowhere = {"metadata": {"annotations": {"restow.dev/estimator": f"{LOOPBACK}:{free_port()}"}}}
    await cluster.api.patch(CLUSTERS, Key("", "m1"), nowhere)
    for name, port in ports.items():
        flags = f"--kubeconfig={cluster.kubeconfig}", f"--server-port={port}"
        await sandbox.service(name, *flags, "--leader-elect=false")

    def plans():
        objects = chance.choice([[BINDING], [WEB, POLICY], [POLICY]])
        texts = [json.dumps(damaged(each, chance)) for each in objects]
        return scheduler_pb2.PlanRequest(objects=texts, independent=chance.random() < 0.5)

    def making(kind):
        return lambda: filled(kind(), chance, {})

    async with (
        grpc.aio.insecure_channel(f"{LOOPBACK}:{ports['scheduler']}") as first,
        grpc.aio.insecure_channel(f"{LOOPBACK}:{ports['descheduler']}") as second,
    ):
        scheduler = scheduler_pb2_grpc.SchedulerStub(first)
        descheduler = descheduler_pb2_grpc.DeschedulerStub(second)
        assert (await statuses(scheduler.Plan, plans)).keys() == {"OK", "INVALID_ARGUMENT"}
        assert await statuses(scheduler.Plan, making(scheduler_pb2.PlanRequest))
        assert await statuses(scheduler.Explain, making(scheduler_pb2.ExplainRequest))
        stuck = await statuses(descheduler.ListStuck, making(descheduler_pb2.ListStuckRequest))
        assert stuck == {"OK": ROUNDS}
    sandbox.check()
