"""The estimators, scheduler and descheduler of either maker, with the same flags and mutual TLS."""

import asyncio

from restow.kube.listing import list_objects
from restow.kube.resources import CLUSTERS, NODES
from restow.sandbox import story
from restow.sandbox.processes import LOOPBACK, RESTOW, free_port, until

NAMES = {
    "estimator": "karmada-scheduler-estimator",
    "scheduler": "karmada-scheduler",
    "descheduler": "karmada-descheduler",
}


async def add_nodes(fleet, **cpus):
    for name, member in fleet.members.items():
        await member.add_node(f"{name}-node", cpu=cpus.get(name, 8))


async def start_restow(fleet, karmada, **cpus):
    """A node in each member, and all three of Restow's programs."""
    await add_nodes(fleet, **cpus)
    await start_estimators(fleet, karmada, "restow")
    await start_deciders(fleet, karmada, "restow")


async def start_estimators(fleet, karmada, maker):
    authority, started = fleet.hub.authority, []
    for name, member in fleet.members.items():
        pair = authority.issue(f"estimator-{name}")
        if name not in fleet.estimators:
            await fleet.announce_estimator(name, free_port())
        port = int(fleet.estimators[name].rpartition(":")[2])
        flags = [
            f"--kubeconfig={member.kubeconfig}",
            f"--cluster-name={name}",
            f"--server-port={port}",
            f"--grpc-auth-cert-file={pair.certificate}",
            f"--grpc-auth-key-file={pair.key}",
            f"--grpc-client-ca-file={authority.certificate}",
            *([f"--bind-address={LOOPBACK}"] if maker == "restow" else []),
        ]
        started.append(await start_program(fleet, karmada, maker, "estimator", flags))
        await until(lambda port=port: _listens(port), f"the estimator of {name}")
    return started


async def start_deciders(fleet, karmada, maker):
    if maker == "karmada":
        # Its scheduler would find no room, and not look again for minutes.
        await until(lambda: _summaries_have_every_node(fleet), "the members' summaries")
    pair = fleet.hub.authority.issue("estimator-client")
    flags = [
        f"--kubeconfig={fleet.hub.kubeconfig}",
        f"--scheduler-estimator-ca-file={fleet.hub.authority.certificate}",
        f"--scheduler-estimator-cert-file={pair.certificate}",
        f"--scheduler-estimator-key-file={pair.key}",
    ]
    own = {
        # Karmada's resource models count a node of 3 CPUs as 2, too few for the story.
        "scheduler": [
            "--enable-scheduler-estimator=true",
            "--feature-gates=CustomizedClusterResourceModeling=false",
        ],
        "descheduler": [
            f"--unschedulable-threshold={story.THRESHOLD}s",
            "--descheduling-interval=1s",
        ],
    }
    return [await start_program(fleet, karmada, maker, name, flags + own[name]) for name in own]


async def _summaries_have_every_node(fleet):
    for cluster in await list_objects(fleet.hub.api, CLUSTERS, dict):
        nodes = await list_objects(fleet.members[cluster["metadata"]["name"]].api, NODES, dict)
        if cluster["status"].get("nodeSummary", {}).get("readyNum", 0) != len(nodes):
            return False
    return True


async def start_program(fleet, karmada, maker, name, flags):
    if maker == "restow":
        return await fleet.sandbox.serve(name, [*RESTOW, name, *flags])
    # Karmada's programs have no /readyz to wait for.
    return await fleet.sandbox.serve(NAMES[name], [karmada / NAMES[name], *flags], wait=False)


async def _listens(port):
    try:
        _, writer = await asyncio.open_connection(LOOPBACK, port)
    except OSError:
        return False
    writer.close()
    return True
