"""What the members say of their copies reaches the hub's object as conditions."""

from restow.kube.resources import CRDS, DEPLOYMENTS, Resource
from tests.interpreter.builders import definition
from tests.propagator.informers.test_kinds import selector, served


def says(type, status, message=""):
    def holds(tree):
        found = {each["type"]: each for each in tree["status"]["conditions"]}[type]
        return found["status"] == status and message in found["message"]

    return holds


async def test_the_hubs_deployment_becomes_available_and_reports_a_members_deadline(stage):
    await stage.run_web(shares={"m1": 2, "m2": 2})
    await stage.become_ready("m1")
    await stage.wait(DEPLOYMENTS, "web", holds=says("Available", "False", "m2: "))

    await stage.become_ready("m2")
    await stage.wait(DEPLOYMENTS, "web", holds=says("Available", "True"))

    timed_out = {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}
    status = {"conditions": [timed_out | {"message": "too slow"}]}
    await stage.patch(DEPLOYMENTS, "web", {"status": status}, "m2", subresource="status")
    await stage.wait(DEPLOYMENTS, "web", holds=says("Progressing", "False", "m2: too slow"))


async def test_a_kind_without_an_interpreter_is_healthy_only_when_it_says_ready(stage):
    widgets = Resource(f"{stage.namespace}.example/v1", "Widget", "widgets")
    for where in stage.planes:
        await stage.create(CRDS, definition(selector(widgets), "widgets"), where)
        await served(stage, widgets, where)
    await stage.policy("w", selector(widgets))
    await stage.create(widgets, {"metadata": {"name": "w"}, "spec": {"size": 4}})

    async def report(member, ready):
        await stage.wait(widgets, "w", member)
        status = {"conditions": [{"type": "Ready", "status": ready, "message": "so it says"}]}
        await stage.patch(widgets, "w", {"status": status}, member, subresource="status")

    async def health_in_m2(health, has_status):
        await stage.entry(
            "m2", lambda it: (it["health"], "status" in it) == (health, has_status), "w-widget"
        )

    await stage.schedule("w-widget", m1=0)
    await report("m1", "True")
    await stage.wait(widgets, "w", holds=says("Ready", "True"))

    await stage.schedule("w-widget", m1=0, m2=0)
    await health_in_m2("Unhealthy", has_status=False)

    await report("m2", "False")
    await health_in_m2("Unhealthy", has_status=True)
    await stage.wait(widgets, "w", holds=says("Ready", "False", "m2: so it says"))

    await report("m2", "True")
    await health_in_m2("Healthy", has_status=True)
    await stage.wait(widgets, "w", holds=says("Ready", "True", "m1, m2"))
