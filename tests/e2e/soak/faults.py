"""The things that go wrong during a soak. Each ends by itself."""

import asyncio
import signal
from dataclasses import dataclass
from functools import partial
from random import Random

import aiohttp

from restow.kube.listing import Scope, list_objects
from restow.kube.resources import BINDINGS, CLUSTERS, POLICIES
from restow.model.meta import Object
from restow.sandbox import story
from restow.sandbox.fleet import LocalFleet
from restow.sandbox.processes import until
from tests.e2e.soak.users import Users
from tests.sandbox.disruptions import compact_etcd

LEASE = 4
ELECTION = (
    f"--leader-elect-lease-duration={LEASE}s",
    "--leader-elect-renew-deadline=3s",
    "--leader-elect-retry-period=500ms",
)


async def probe(service, path):
    """The answer, or nothing while the service is down, as after losing its Lease."""
    try:
        status, text = await service.get(path)
    except aiohttp.ClientError:
        return ""
    return text if status == 200 else ""


@dataclass
class Faults:
    fleet: LocalFleet
    services: list
    proxies: list
    users: Users
    random: Random

    async def kill(self, service):
        service.kill()
        await asyncio.sleep(self.random.uniform(0, 1))

    async def restart_apiserver(self):
        plane = self.random.choice(self.proxies).plane
        plane.processes["kube-apiserver"].kill()
        plane.processes["kube-apiserver"].start()
        await plane.ready()

    async def compact_etcd(self):
        await compact_etcd(self.fleet.sandbox.etcd)
        await compact_etcd(self.fleet.hub.etcd)

    async def hang_watches(self):
        self.random.choice(self.proxies).hang_watches()

    async def refuse_requests(self):
        proxy = self.random.choice(self.proxies)
        proxy.refusing = 0.4
        await asyncio.sleep(3)
        proxy.refusing = 0

    async def pause_leader(self):
        """The standby takes the Lease, and the leader must wake up to find it gone."""
        schedulers = [each for each in self.services if each.log.stem.startswith("scheduler")]
        leading = 'leader_election_master_status{name="karmada-scheduler"} 1'

        async def find_leader():
            found = [each for each in schedulers if leading in await probe(each, "/metrics")]
            return found and found[0]

        leader = await until(find_leader, "a scheduler to lead")
        pid = leader.pid
        leader.signal(signal.SIGSTOP)
        await asyncio.sleep(LEASE + 1.5)
        leader.signal(signal.SIGCONT)
        await until(lambda: leader.pid != pid, "the old leader to stop", 30)

    async def add_malformed(self):
        hub = self.fleet.hub.api
        name = {"namespace": "default", "name": f"malformed-{self.random.randrange(3)}"}
        marks = {
            "labels": {"propagationpolicy.karmada.io/permanent-id": "x", "malformed": "yes"},
            "annotations": {"restow.dev/state": "{", "restow.dev/failback-after": "soon"},
        }
        spec = {
            "resource": {"apiVersion": "no/such/group", "kind": "\x1b[2J", "name": "../x"},
            "replicas": 3,
            "replicaRequirements": {"resourceRequest": {"cpu": "-1"}},
            "placement": story.POLICY["spec"]["placement"],
        }
        await hub.apply(BINDINGS, {"metadata": name | marks, "spec": spec})
        selectors = [{"apiVersion": "no.such/v1", "kind": "Kind"}]
        policy = story.POLICY["spec"] | {"resourceSelectors": selectors}
        await hub.apply(POLICIES, {"metadata": name | marks, "spec": policy})
        cluster = {"name": name["name"], "annotations": {"restow.dev/estimator": "nowhere"}}
        await hub.apply(CLUSTERS, {"metadata": cluster, "spec": {"syncMode": "Push"}})

    async def move_everything(self):
        await self._empty_a_member()
        await self.users.allow(self.fleet.members)

    async def restore_hub(self):
        """The backup is older than a move, some scaling, and some Jobs and claims."""
        async with self.users.forgotten_by_the_hub():
            await self._empty_a_member()

    async def delete_bindings(self):
        hub, scope = self.fleet.hub.api, Scope("default", labels="!malformed")
        for binding in await list_objects(hub, BINDINGS, Object, scope):
            if self.random.random() < 0.5:
                await hub.delete(BINDINGS, binding.metadata.key)

    async def unjoin_by_force_and_join_again(self):
        member = self.random.choice([*self.fleet.members])
        hub = f"--kubeconfig={self.fleet.hub.kubeconfig}"
        async with self.users.deleting_nothing():
            await self.fleet.sandbox.restow("unjoin", member, "--force", hub)
            await asyncio.sleep(self.random.uniform(0, 2))
            await self.fleet.join(member)

    async def _empty_a_member(self):
        """Take it out of the policy, and return when the first workload has left it."""
        leaving = self.random.choice([*self.fleet.members])
        there = [each for each in self.users.workloads if each.frame.members[leaving].ready]
        await self.users.allow(self.fleet.members.keys() - {leaving})
        await until(
            lambda: not there or any(not each.frame.members[leaving].ready for each in there),
            f"a workload to leave {leaving}",
        )

    def round(self, *, kills):
        """Every fault once, in a seeded order."""
        faults = [
            self.restart_apiserver,
            self.compact_etcd,
            self.hang_watches,
            self.refuse_requests,
            self.add_malformed,
            self.pause_leader,
            self.move_everything,
            self.restore_hub,
            self.delete_bindings,
            self.unjoin_by_force_and_join_again,
            *(partial(self.kill, each) for each in self.services),
        ]
        # A process that starts afresh would hide a leak.
        chosen = faults if kills else faults[1:5]
        for proxy in self.proxies:
            proxy.spares_leases = not kills
        return self.random.sample(chosen, len(chosen))
