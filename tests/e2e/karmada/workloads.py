"""What a user of a Karmada hub does, and waits for."""

from restow.kube.listing import Scope, list_objects
from restow.kube.resources import BINDINGS, CLUSTERS, PODS, POLICIES
from restow.model.binding import Binding
from restow.model.meta import Key
from restow.model.view import decode
from restow.sandbox.processes import until


async def propagate(fleet, resource, tree, placement, **spec):
    """Create the object, and a policy of the same name."""
    metadata = tree["metadata"]
    selector = {"apiVersion": resource.api_version, "kind": resource.kind, "name": metadata["name"]}
    spec |= {"resourceSelectors": [selector], "placement": placement}
    await fleet.hub.api.create(POLICIES, {"metadata": metadata, "spec": spec})
    await fleet.hub.api.create(resource, tree)


async def edit_placement(fleet, name, placement):
    await fleet.hub.api.patch(POLICIES, Key("default", name), {"spec": {"placement": placement}})


async def unjoin(fleet, name):
    await fleet.hub.api.delete(CLUSTERS, Key("", name))

    async def is_gone():
        fleet.sandbox.check()
        return await fleet.hub.api.find(CLUSTERS, Key("", name)) is None

    await until(is_gone, f"Karmada to let go of {name}", 60)


async def binding(fleet, name):
    return decode(await fleet.hub.api.get(BINDINGS, Key("default", name)), Binding)


async def pods(fleet, name, phase):
    """By member, the pods labelled app=NAME that are in the phase."""
    scope = Scope("default", labels=f"app={name}", fields=f"status.phase={phase}")
    found = {
        member: await list_objects(plane.api, PODS, dict, scope)
        for member, plane in fleet.members.items()
    }
    return {member: its for member, its in found.items() if its}


async def runs(fleet, name, **counts):
    """Wait until exactly these pods run."""

    async def look():
        fleet.sandbox.check()
        running = await pods(fleet, name, "Running")
        return {member: len(its) for member, its in running.items()} == counts

    await until(look, f"{name} to run {counts}", 60)
