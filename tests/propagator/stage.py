"""A hub, two bare members and a propagator. The test plays the scheduler and the controllers."""

import asyncio
import shutil
import signal
import uuid
from contextlib import asynccontextmanager

from prometheus_client.parser import text_string_to_metric_families

from restow.admin.install import install
from restow.admin.membership import JoinOptions, join
from restow.kube.listing import Scope, list_objects
from restow.kube.resources import (
    BINDINGS,
    CLUSTER_BINDINGS,
    CLUSTER_POLICIES,
    CLUSTERS,
    CONFIG_MAPS,
    DEPLOYMENTS,
    EVENTS,
    POLICIES,
    REPLICA_SETS,
)
from restow.model.meta import Key
from restow.model.view import decode
from restow.sandbox.fleet import start_fleet
from restow.sandbox.plane import BARE
from restow.sandbox.processes import until
from restow.sandbox.sandbox import open_sandbox
from tests.policy.builders import DEPLOYMENT, deployment, policy_tree

FLAGS = (
    "--feature-gates=PropagationPolicyPreemption=true",
    "--cluster-status-update-frequency=200ms",
    "--cluster-failure-threshold=400ms",
    "--cluster-success-threshold=0s",
    # Tests restore the hub under a running propagator, which takes long on a busy machine.
    "--leader-elect-lease-duration=90s",
    "--leader-elect-renew-deadline=80s",
)
DIVIDED = {"replicaScheduling": {"replicaSchedulingType": "Divided"}}


class Propagators:
    """The fleet's propagator, which tests may stop and start."""

    def __init__(self, fleet):
        self.fleet, self.current = fleet, None

    async def start(self):
        self.current = await self.fleet.service("propagator", *FLAGS)

    @asynccontextmanager
    async def down(self):
        assert await self.current.stop() == 0
        try:
            yield
        finally:
            await self.start()

    async def metric(self, name, **labels):
        families = text_string_to_metric_families((await self.current.get("/metrics"))[1])
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )


@asynccontextmanager
async def running_fleet(folder, members):
    async with open_sandbox(folder) as sandbox:
        fleet = await start_fleet(sandbox, members, BARE, BARE)
        await install(fleet.hub.api, check=False)
        for name, member in fleet.members.items():
            await join(fleet.hub.api, member.api, name, JoinOptions())
        running = Propagators(fleet)
        await running.start()
        yield running
    shutil.rmtree(folder / "etcd")
    for log in folder.glob("propagator*.log"):
        assert "unexpected error" not in log.read_text()


class Stage:
    """One test's namespace. `where` is "hub" or a member's name."""

    def __init__(self, propagator, namespace):
        self.propagator, self.fleet, self.namespace = propagator, propagator.fleet, namespace
        self.planes = {"hub": self.fleet.hub, **self.fleet.members}

    def key(self, resource, name):
        return Key(self.namespace if resource.namespaced else "", name)

    async def create(self, resource, tree, where="hub"):
        metadata = tree["metadata"] | self.key(resource, tree["metadata"]["name"])._asdict()
        written = await self.planes[where].api.create(resource, tree | {"metadata": metadata})
        return decode(written, dict)

    async def patch(self, resource, name, patch, where="hub", **options):
        api, options["query"] = self.planes[where].api, {"fieldManager": "somebody"}
        return decode(await api.patch(resource, self.key(resource, name), patch, **options), dict)

    async def delete(self, resource, name, where="hub"):
        assert await self.planes[where].api.delete(resource, self.key(resource, name))

    async def get(self, resource, name, where="hub"):
        raw = await self.planes[where].api.find(resource, self.key(resource, name))
        return raw and decode(raw, dict)

    async def wait(self, resource, name, where="hub", holds=lambda tree: True):
        async def look():
            self.propagator.current.check()
            tree = await self.get(resource, name, where)
            try:
                return tree and holds(tree) and tree
            except (KeyError, IndexError):
                return None

        return await until(look, f"{resource.kind} {name} in {where}", 60)

    async def gone(self, resource, name, where="hub"):
        async def look():
            return await self.get(resource, name, where) is None

        await until(look, f"{resource.kind} {name} to leave {where}", 60)

    async def policy(self, name="web", selector=None, *, wide=False, **spec):
        selector = selector or DEPLOYMENT | {"name": "web", "namespace": self.namespace}
        tree = policy_tree(name, selector, "" if wide else self.namespace, **spec)
        return await self.create(CLUSTER_POLICIES if wide else POLICIES, tree)

    async def schedule(self, name="web-deployment", *, resource=BINDINGS, confirm=True, **shares):
        await self.wait(resource, name)
        clusters = [{"name": member, "replicas": share} for member, share in shares.items()]
        binding = await self.patch(resource, name, {"spec": {"clusters": clusters}})
        if confirm:
            status = {"schedulerObservedGeneration": binding["metadata"]["generation"]}
            await self.patch(resource, name, {"status": status}, subresource="status")

    async def schedule_wide(self, name, **shares):
        await self.schedule(name, resource=CLUSTER_BINDINGS, **shares)

    async def run_web(self, workload=None, shares=None, **spec):
        """A Deployment of 4 replicas that runs as 3+1."""
        shares = shares or {"m1": 3, "m2": 1}
        await self.policy(**{"placement": DIVIDED} | spec)
        await self.create(DEPLOYMENTS, workload or deployment())
        await self.schedule(**shares)
        for member, share in shares.items():
            await self.runs(member, share)

    async def runs(self, member, replicas, name="web"):
        return await self.wait(
            DEPLOYMENTS, name, member, lambda copy: copy["spec"]["replicas"] == replicas
        )

    async def become_ready(self, member, name="web"):
        copy = await self.get(DEPLOYMENTS, name, member)
        counts = ("replicas", "readyReplicas", "availableReplicas", "updatedReplicas")
        status = dict.fromkeys(counts, copy["spec"]["replicas"])
        status["observedGeneration"] = copy["metadata"]["generation"]
        await self.patch(DEPLOYMENTS, name, {"status": status}, member, subresource="status")

    async def add_dependent(self, member):
        """The ReplicaSet that a controller would make for the copy of web."""
        uid = (await self.get(DEPLOYMENTS, "web", member))["metadata"]["uid"]
        metadata = {
            "name": "web",
            "ownerReferences": [DEPLOYMENT | {"name": "web", "uid": uid}],
            "finalizers": ["example.com/slow"],
        }
        await self.create(
            REPLICA_SETS, {"metadata": metadata, "spec": deployment()["spec"]}, member
        )

    async def entry(self, member, holds, name="web-deployment"):
        """The member's part of a binding's status, once it `holds`."""

        def find(binding):
            entries = binding["status"]["aggregatedStatus"]
            return {entry["clusterName"]: entry for entry in entries}[member]

        return find(await self.wait(BINDINGS, name, holds=lambda binding: holds(find(binding))))

    async def event(self, reason, name, namespace=None):
        """The message of an event about the object of this name."""

        async def look():
            fields = f"reason={reason},involvedObject.name={name}"
            scope = Scope(namespace or self.namespace, fields=fields)
            return await list_objects(self.fleet.hub.api, EVENTS, dict, scope)

        return (await until(look, f"an event {reason} about {name}", 60))[-1]["message"]

    async def settle(self, *members):
        """Send a marker through every queue, so that what came before it has been acted on."""
        name, members = f"marker-{uuid.uuid4().hex[:8]}", members or tuple(self.fleet.members)
        await self.policy(name, {"apiVersion": "v1", "kind": "ConfigMap", "name": name})
        await self.create(CONFIG_MAPS, {"metadata": {"name": name}})
        await self.schedule(f"{name}-configmap", **dict.fromkeys(members, 0))
        for member in members:
            await self.entry(member, lambda entry: entry["applied"], f"{name}-configmap")

    async def taint(self, member, *taints):
        await self.patch(CLUSTERS, member, {"spec": {"taints": list(taints)}})

    async def is_ready(self, member, status):
        def holds(cluster):
            return {it["type"]: it["status"] for it in cluster["status"]["conditions"]}["Ready"]

        return await self.wait(CLUSTERS, member, holds=lambda cluster: holds(cluster) == status)

    @asynccontextmanager
    async def frozen(self, *members):
        """Their API servers take connections and answer nothing."""
        servers = [self.planes[member].processes["kube-apiserver"] for member in members]
        for server in servers:
            server.signal(signal.SIGSTOP)
        try:
            yield
        finally:
            for server in servers:
                server.signal(signal.SIGCONT)
            await asyncio.gather(*(self.is_ready(member, "True") for member in members))
