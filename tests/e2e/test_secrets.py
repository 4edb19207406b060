"""No credential and no Secret's value shows where those without the right to it can read."""

import base64

from restow.kube.kubeconfig import load_connection
from restow.kube.resources import BINDINGS, CLUSTERS, DEPLOYMENTS, EVENTS, POLICIES, SECRETS
from restow.model.meta import Key
from restow.model.view import decode
from restow.sandbox.fleet import start_fleet
from restow.sandbox.plane import BARE
from restow.sandbox.processes import RESTOW, until
from tests.policy.builders import DEPLOYMENT, deployment, policy_tree
from tests.propagator.stage import DIVIDED

VALUE, NEW_VALUE = b"opens-the-first-door", b"opens-the-second-door"
SECRET = Key("default", "door")
COMMANDS = {
    "status": "m1",
    "audit": "m1",
    "explain deploy/web": "m1",
    "explain secret/door": "Secret default/door",
}


def secret(value):
    return {"metadata": SECRET._asdict(), "stringData": {"key": value.decode()}}


async def test_nothing_secret_shows_while_a_member_refuses_a_secret_and_then_a_token(sandbox):
    fleet = await start_fleet(sandbox, ["m1"], BARE)
    hub, member = fleet.hub.api, fleet.members["m1"]
    await member.add_node("node", cpu=8)
    await fleet.install()
    services = [await fleet.service(name, "--v=9") for name in ("propagator", "scheduler")]
    services += await fleet.service("descheduler", "--v=9"), await fleet.estimator("m1", "--v=9")

    volumes = [{"name": "door", "secret": {"secretName": SECRET.name}}]
    policy = policy_tree("all", DEPLOYMENT, "default", placement=DIVIDED, propagateDeps=True)
    await hub.create(POLICIES, policy)
    await hub.create(SECRETS, secret(VALUE))
    await hub.create(DEPLOYMENTS, deployment(namespace="default", volumes=volumes))
    await until(lambda: member.api.find(SECRETS, SECRET), "the Secret's copy")

    async def public():
        kinds = BINDINGS, CLUSTERS, EVENTS
        texts = [(await hub.request("GET", kind.collection())).decode() for kind in kinds]
        for service in services:
            texts += service.output(), (await service.get("/metrics"))[1]
        return "\n".join(texts)

    async def tells(text):
        return text in await public()

    await member.api.patch(SECRETS, SECRET, {"immutable": True})
    await hub.patch(SECRETS, SECRET, secret(NEW_VALUE))
    await until(lambda: tells("field is immutable"), "the refusal")

    account = Key("karmada-cluster", "m1")
    token = base64.b64decode(decode(await hub.get(SECRETS, account), dict)["data"]["token"])
    await hub.patch(SECRETS, account, {"stringData": {"token": token.decode() + "x"}})
    await until(lambda: tells("Unauthorized"), "the token to be refused")

    shown = await public()
    for command, subject in COMMANDS.items():
        arguments = *command.split(), f"--kubeconfig={fleet.hub.kubeconfig}"
        run = sandbox.spawn("command", [*RESTOW, *arguments])
        assert await run.wait() in (0, 1)
        assert subject in run.output()
        shown += run.output()

    key = load_connection(fleet.hub.kubeconfig).user.client_key_data.splitlines()[1]
    for value in (VALUE, NEW_VALUE, token, key):
        assert value.decode() not in shown
        assert base64.b64encode(value).decode() not in shown
