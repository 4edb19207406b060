"""Hand-over and failover with the real scheduler, and real controllers in the members."""

from restow.kube.resources import CLUSTERS, DEPLOYMENTS, POLICIES
from restow.model.meta import Key
from restow.model.view import decode
from restow.sandbox.fleet import start_fleet
from restow.sandbox.plane import BARE
from restow.sandbox.processes import until
from restow.sandbox.story import observing
from tests.policy.builders import DEPLOYMENT, deployment, policy_tree
from tests.propagator.stage import DIVIDED

WEB = Key("default", "web")


def policy(name, members, **spec):
    placement = DIVIDED | {"clusterAffinity": {"clusterNames": members}}
    return policy_tree(name, DEPLOYMENT | {"name": "web"}, "default", placement=placement, **spec)


async def test_no_ready_replica_is_lost_to_a_preemption_or_an_eviction(sandbox):
    fleet = await start_fleet(sandbox, ["m1", "m2"], BARE)
    hub = fleet.hub.api
    for name, member in fleet.members.items():
        await member.add_node(name, cpu=8)
    await fleet.install()
    await fleet.service("propagator", "--feature-gates=PropagationPolicyPreemption=true")
    await fleet.service("scheduler")

    async with observing(fleet, WEB, lambda _: None) as frames:

        async def runs(*shares):
            await until(lambda: frames[-1].shares == frames[-1].ready == shares, f"{shares} ready")

        await hub.create(POLICIES, policy("first", ["m1"]))
        await hub.create(DEPLOYMENTS, deployment(namespace="default"))
        await runs(4, 0)
        whole = len(frames) - 1
        await hub.create(POLICIES, policy("second", ["m1", "m2"], priority=1, preemption="Always"))
        await runs(2, 2)
        taints = [{"key": "drain", "effect": "NoExecute"}]
        await hub.patch(CLUSTERS, Key("", "m1"), {"spec": {"taints": taints}})
        await runs(0, 4)

    assert min(sum(frame.ready) for frame in frames[whole:]) == 4

    async def is_rolled_out():
        workload = decode(await hub.get(DEPLOYMENTS, WEB), dict)
        status, generation = workload["status"], workload["metadata"]["generation"]
        return (status["replicas"], status["observedGeneration"]) == (4, generation)

    await until(is_rolled_out, "the hub's Deployment to show the sum")
