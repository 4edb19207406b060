"""Objects, questions and a running estimator for the tests of its service and its clients."""

import asyncio
from contextlib import asynccontextmanager

import grpc
import pytest

from restow.capacity.request import EstimateRequest, Owner
from restow.estimator.service import run
from restow.kube.resources import PODS
from restow.model.pod import PodTemplate
from restow.model.view import convert
from restow.rpc.server import Listener
from restow.runtime.address import Address
from restow.runtime.probes import Readiness
from restow.runtime.tasks import running
from restow.sandbox.processes import LOOPBACK, free_port, until


def spec(cpu="1", **more):
    container = {"name": "app", "image": "app", "resources": {"requests": {"cpu": cpu}}}
    return {"containers": [container], **more}


def question(cpu="1", owner=None, namespace="default", labels=None, **more):
    template = convert({"metadata": {"labels": labels}, "spec": spec(cpu, **more)}, PodTemplate)
    return EstimateRequest(template, namespace, owner and Owner("StatefulSet", owner))


def pod(name, node="", cpu="1", owner=None, namespace="default", **more):
    owners = [
        {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": owner, "uid": owner}
        | {"controller": True}
    ]
    metadata = {"name": name, "namespace": namespace, "ownerReferences": owners if owner else []}
    return {"metadata": metadata, "spec": spec(cpu, nodeName=node, **more)}


async def delete_pods(api, namespace="default"):
    query = {"gracePeriodSeconds": "0"}
    await api.request("DELETE", PODS.collection(namespace), query=query)


async def refusal(call):
    """The status and the message of a call that must fail."""
    with pytest.raises(grpc.aio.AioRpcError) as failure:
        await call
    return failure.value.code().name, failure.value.details()


@asynccontextmanager
async def estimator(api, cluster="m1", port=None, tls=None):
    """The service in this process, once it is ready. Gives its address."""
    address, readiness = Address(LOOPBACK, port or free_port()), Readiness()
    async with running(run(api, readiness, cluster, Listener(address, tls))):
        await until(lambda: not readiness.missing(), "the estimator")
        yield address
    await asyncio.sleep(0)
