"""The things that go wrong during a soak. Each ends by itself."""

import asyncio
import signal
from dataclasses import dataclass
from random import Random

import aiohttp

from restow.kube.resources import BINDINGS, CLUSTERS, POLICIES
from restow.sandbox import story
from restow.sandbox.fleet import LocalFleet
from restow.sandbox.processes import until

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
        await self.fleet.sandbox.etcd.compact()
        await self.fleet.hub.etcd.compact()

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

    def round(self, *, kills):
        """Every fault once, in a seeded order."""
        faults = [
            self.restart_apiserver,
            self.compact_etcd,
            self.hang_watches,
            self.refuse_requests,
            self.add_malformed,
            self.pause_leader,
            *(lambda each=each: self.kill(each) for each in self.services),
        ]
        # A process that starts afresh would hide a leak.
        chosen = faults if kills else faults[1:5]
        for proxy in self.proxies:
            proxy.spares_leases = not kills
        return self.random.sample(chosen, len(chosen))
