"""A binding and its resource say what is not ready, not applied or not healthy."""

from restow.kube.resources import BINDINGS, CONFIG_MAPS, DEPLOYMENTS, NAMESPACES
from tests.policy.builders import deployment
from tests.propagator.conditions import wait_for_condition


def using(name, **options):
    return deployment(volumes=[{"name": "it", "configMap": {"name": name, **options}}])


async def ready_on_hub(stage, count):
    def holds(web):
        counts = ("readyReplicas", "availableReplicas")
        return [web["status"].get(name, 0) for name in counts] == [count, count]

    await stage.wait(DEPLOYMENTS, "web", holds=holds)


async def test_replicas_in_a_member_that_is_not_ready_do_not_count_as_ready(stage):
    await stage.run_web(shares={"m1": 2, "m2": 2})
    await wait_for_condition(stage, "Healthy", "False", saying="m1, m2")
    for member in ("m1", "m2"):
        await stage.become_ready(member)
    await ready_on_hub(stage, 4)
    await wait_for_condition(stage, "Healthy", "True")

    async with stage.frozen("m2"):
        await ready_on_hub(stage, 2)
        assert (await wait_for_condition(stage, "FullyApplied", "False"))[
            "reason"
        ] == "ClusterNotReady"
        await wait_for_condition(stage, "Healthy", "Unknown", saying="m2")
        before = await stage.get(BINDINGS, "web-deployment")
        async with stage.propagator.down():
            pass
        await stage.settle("m1")
        await ready_on_hub(stage, 2)
        assert await stage.get(BINDINGS, "web-deployment") == before

    await ready_on_hub(stage, 4)
    await wait_for_condition(stage, "FullyApplied", "True")


async def test_a_dependency_that_the_member_already_has_is_named_until_it_is_replaced(stage):
    await stage.create(NAMESPACES, {"metadata": {"name": stage.namespace}}, "m1")
    for where in ("m1", "hub"):
        await stage.create(CONFIG_MAPS, {"metadata": {"name": "rules"}}, where)

    await stage.run_web(using("rules"), propagateDeps=True)

    found = await wait_for_condition(stage, "FullyApplied", "False", saying="already there")
    assert found["reason"] == "DependencyNotApplied"
    assert found["message"].startswith(f"m1: its dependency ConfigMap {stage.namespace}/rules: ")
    await stage.delete(CONFIG_MAPS, "rules", "m1")
    await wait_for_condition(stage, "FullyApplied", "True")


async def test_a_dependency_is_named_while_the_hub_lacks_it(stage):
    await stage.run_web(using("rules"), propagateDeps=True)
    await wait_for_condition(stage, "FullyApplied", "False", saying="rules: it is not on the hub")

    await stage.create(CONFIG_MAPS, {"metadata": {"name": "rules"}})
    await wait_for_condition(stage, "FullyApplied", "True")

    await stage.delete(CONFIG_MAPS, "rules")
    await wait_for_condition(stage, "FullyApplied", "False", saying="rules: it is not on the hub")


async def test_a_dependency_that_only_the_members_make_is_not_missing_once_they_have(stage):
    await stage.run_web(using("rules"), propagateDeps=True)
    await wait_for_condition(stage, "FullyApplied", "False", saying="rules: it is not on the hub")

    for member in ("m1", "m2"):
        await stage.create(CONFIG_MAPS, {"metadata": {"name": "rules"}}, member)

    await wait_for_condition(stage, "FullyApplied", "True")


async def test_an_optional_dependency_may_be_missing(stage):
    await stage.run_web(using("rules", optional=True), propagateDeps=True)

    assert (await wait_for_condition(stage, "FullyApplied", "True"))[
        "reason"
    ] == "FullyAppliedSuccess"


async def test_a_binding_that_has_lost_all_its_shares_is_not_fully_applied(stage):
    await stage.run_web()
    await wait_for_condition(stage, "FullyApplied", "True")

    await stage.schedule(confirm=False)

    await wait_for_condition(stage, "FullyApplied", "False", saying="no member has a share")
