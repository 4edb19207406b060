"""A hub and its members in a sandbox, with Restow's own commands run on them as a user would."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from restow.kube.errors import ConflictError
from restow.kube.resources import NAMESPACES, SERVICES
from restow.model.cluster import SYSTEM_NAMESPACE
from restow.rpc.locate import USUAL_PORT
from restow.sandbox.plane import HUB, MEMBER, Parts, Plane
from restow.sandbox.processes import LOOPBACK, free_port
from restow.sandbox.sandbox import Sandbox, Service


@dataclass
class LocalFleet:
    sandbox: Sandbox
    hub: Plane
    members: dict[str, Plane]
    estimators: dict[str, str] = field(default_factory=dict)
    """Each member's estimator address."""

    async def install(self) -> None:
        """Add the APIs, and join every member."""
        await self.sandbox.restow("install", f"--kubeconfig={self.hub.kubeconfig}")
        await asyncio.gather(*map(self.join, self.members))

    async def join(self, member: str) -> None:
        await self.sandbox.restow(
            "join",
            member,
            f"--kubeconfig={self.hub.kubeconfig}",
            f"--cluster-kubeconfig={self.members[member].kubeconfig}",
        )

    async def service(self, name: str, *flags: str) -> Service:
        """A service of the hub."""
        return await self.sandbox.service(name, f"--kubeconfig={self.hub.kubeconfig}", *flags)

    async def estimator(self, member: str, *flags: str) -> Service:
        port = free_port()
        await self.announce_estimator(member, port)
        return await self.sandbox.service(
            "estimator",
            f"--kubeconfig={self.members[member].kubeconfig}",
            f"--cluster-name={member}",
            f"--server-port={port}",
            *flags,
        )

    async def announce_estimator(self, member: str, port: int) -> None:
        """Make the Service through which the hub's programs find it."""
        with suppress(ConflictError):
            await self.hub.api.create(NAMESPACES, {"metadata": {"name": SYSTEM_NAMESPACE}})
        name = f"karmada-scheduler-estimator-{member}"
        spec = {
            "type": "ExternalName",
            "externalName": LOOPBACK,
            "ports": [{"port": USUAL_PORT, "targetPort": port}],
        }
        service = {"metadata": {"namespace": SYSTEM_NAMESPACE, "name": name}, "spec": spec}
        await self.hub.api.apply(SERVICES, service)
        self.estimators[member] = f"{LOOPBACK}:{port}"

    async def run_restow(self, *descheduler_flags: str) -> list[Service]:
        """Start the estimators, the scheduler, the descheduler and the propagator."""
        return await asyncio.gather(
            self.service("propagator"),
            self.service("scheduler"),
            self.service("descheduler", *descheduler_flags),
            *map(self.estimator, self.members),
        )


async def start_fleet(
    sandbox: Sandbox, members: Sequence[str], hub: Parts = HUB, member: Parts = MEMBER
) -> LocalFleet:
    first, *others = await asyncio.gather(
        sandbox.start("hub", hub, own_etcd=True), *(sandbox.start(name, member) for name in members)
    )
    return LocalFleet(sandbox, first, dict(zip(members, others, strict=True)))
