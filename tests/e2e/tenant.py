"""What a user does and sees in one namespace of a fleet that runs every service."""

from dataclasses import dataclass

from restow.kube.resources import POLICIES
from restow.model.errors import RestowError
from restow.model.meta import Key
from restow.model.view import decode
from restow.sandbox.fleet import LocalFleet
from restow.sandbox.processes import until
from tests.e2e.manifests import JOBS, has_condition, job, selector
from tests.e2e.witness import Witness

DIVIDED = {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted"}
PATIENCE = 60


@dataclass
class Tenant:
    fleet: LocalFleet
    witness: Witness
    namespace: str

    @property
    def hub(self):
        return self.fleet.hub.api

    def key(self, name):
        return Key(self.namespace, name)

    async def place(self, resources, clusters, scheduling=DIVIDED, **placement):
        """Write the policy for every object of these kinds. It is named after the first."""
        placement |= {"clusterAffinity": {"clusterNames": clusters}}
        placement |= {"replicaScheduling": scheduling} if scheduling else {}
        spec = {"resourceSelectors": [*map(selector, resources)], "placement": placement}
        metadata = self.key(resources[0].plural)._asdict()
        await self.hub.apply(POLICIES, {"metadata": metadata, "spec": spec})

    async def read(self, resource, name, cluster="hub"):
        """The object, or an empty dict."""
        raw = await self.fleet.sandbox.planes[cluster].api.find(resource, self.key(name))
        return decode(raw, dict) if raw else {}

    async def sees(self, resource, name, test, cluster="hub"):
        """Wait until the object exists and passes the test, and give it."""

        async def look():
            tree = await self.read(resource, name, cluster)
            return tree and test(tree) and tree

        try:
            return await until(look, f"{resource.kind} {name} in {cluster}", PATIENCE)
        except RestowError as error:
            error.add_note(
                f"Its status: {(await self.read(resource, name, cluster)).get('status')}"
            )
            raise

    async def sees_gone(self, resource, name, *clusters):
        async def are_gone():
            return not any([await self.read(resource, name, each) for each in clusters])

        await until(are_gone, f"{resource.kind} {name} to go from {clusters}", PATIENCE)

    async def sees_ready(self, name, **pods):
        """Wait for exactly these numbers of ready pods in the members."""
        key = self.key(name)
        try:
            await until(lambda: self.witness.ready(key) == pods, f"{pods} ready", PATIENCE)
        except RestowError as error:
            error.add_note(f"Ready are {self.witness.ready(key)}")
            raise

    async def sees_complete(self, name):
        return await self.sees(JOBS, name, lambda tree: has_condition(tree, "Complete"))

    async def run_a_job(self, name):
        """By the end of this later Job, the services have acted on what came before it."""
        await self.hub.create(JOBS, job(self.key(name), "1s"))
        await self.sees_complete(name)

    async def restow(self, *arguments):
        kubeconfig = f"--kubeconfig={self.fleet.hub.kubeconfig}"
        return await self.fleet.sandbox.restow(*arguments, kubeconfig)

    async def kubectl(self, *arguments):
        sandbox = self.fleet.sandbox
        flags = f"--kubeconfig={self.fleet.hub.kubeconfig}", f"--namespace={self.namespace}"
        command = sandbox.programs / "kubectl", f"--cache-dir={sandbox.folder}/kubectl", *flags
        return await sandbox.finish(sandbox.spawn("kubectl", [*command, *arguments]))
