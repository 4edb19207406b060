from restow.kube.resources import (
    BINDINGS,
    CLUSTER_POLICIES,
    CONFIG_MAPS,
    DEPLOYMENTS,
    NAMESPACES,
    POLICIES,
    Resource,
)
from tests.policy.builders import DEPLOYMENT, deployment
from tests.propagator.stage import DIVIDED

NAME = "propagationpolicy.karmada.io/name"
WIDE_NAME = "clusterpropagationpolicy.karmada.io/name"
ONLY_M1 = {"clusterAffinity": {"clusterNames": ["m1"]}}


async def owned_by(stage, name, annotation=NAME):
    def holds(tree):
        return tree["metadata"]["annotations"][annotation] == name

    await stage.wait(DEPLOYMENTS, "web", holds=holds)
    return await stage.wait(BINDINGS, "web-deployment", holds=holds)


async def test_a_claim_sticks_even_when_the_resource_is_replaced_without_it(stage):
    await stage.run_web()
    await stage.policy("higher", priority=9)

    await stage.fleet.hub.api.replace(DEPLOYMENTS, deployment(namespace=stage.namespace))

    await stage.settle()
    await owned_by(stage, "web")


async def test_preemption_hands_the_binding_over_and_no_member_sees_it(stage):
    await stage.run_web(priority=1)
    binding = await stage.get(BINDINGS, "web-deployment")
    copy = await stage.get(DEPLOYMENTS, "web", "m1")
    counted = await stage.propagator.metric("policy_preemption_total")

    await stage.policy("rival", priority=2, preemption="Always", placement=DIVIDED | ONLY_M1)

    after = await owned_by(stage, "rival")
    assert after["metadata"]["uid"] == binding["metadata"]["uid"]
    assert after["spec"]["clusters"] == binding["spec"]["clusters"]
    assert after["spec"]["placement"]["clusterAffinity"] == {"clusterNames": ["m1"]}
    assert "rival took Deployment" in await stage.event("PreemptPolicySucceed", "rival")
    assert await stage.propagator.metric("policy_preemption_total") == counted + 1
    await stage.settle()
    assert await stage.get(DEPLOYMENTS, "web", "m1") == copy


async def test_preemption_leaves_an_event_on_the_resource_and_on_both_policies(stage):
    await stage.policy("old")
    await stage.create(DEPLOYMENTS, deployment())
    await owned_by(stage, "old")

    await stage.policy("new", priority=1, preemption="Always")

    home = stage.namespace
    for name in ("web", "old", "new"):
        assert await stage.event("PreemptPolicySucceed", name) == (
            f"PropagationPolicy {home}/new took Deployment.apps {home}/web "
            f"from PropagationPolicy {home}/old"
        )


async def test_a_rival_at_the_owners_old_priority_wins_though_the_propagator_was_down(stage):
    await stage.run_web(priority=5)
    await stage.policy("rival", priority=5, preemption="Always")
    await stage.settle()
    await owned_by(stage, "web")

    async with stage.propagator.down():
        await stage.patch(POLICIES, "web", {"spec": {"priority": 3}})

    await owned_by(stage, "rival")


async def test_the_next_best_takes_over_when_the_owner_stops_selecting_or_is_deleted(stage):
    await stage.run_web(priority=9)
    await stage.policy("second", priority=1)
    await stage.policy(stage.namespace, wide=True, priority=5)

    other = [DEPLOYMENT | {"name": "other"}]
    await stage.patch(POLICIES, "web", {"spec": {"resourceSelectors": other}})
    await owned_by(stage, "second")
    await stage.delete(POLICIES, "second")

    binding = await owned_by(stage, stage.namespace, WIDE_NAME)
    assert NAME not in binding["metadata"]["annotations"]
    assert list(binding["metadata"]["labels"]) == [
        "clusterpropagationpolicy.karmada.io/permanent-id"
    ]


async def test_deleting_a_policy_leaves_its_workload_running_until_that_is_deleted(stage):
    await stage.run_web()
    copy = await stage.get(DEPLOYMENTS, "web", "m1")

    await stage.delete(POLICIES, "web")

    await stage.wait(BINDINGS, "web-deployment", holds=lambda it: "labels" not in it["metadata"])
    await stage.wait(DEPLOYMENTS, "web", holds=lambda it: "annotations" not in it["metadata"])
    await stage.settle()
    assert await stage.get(DEPLOYMENTS, "web", "m1") == copy
    await stage.delete(DEPLOYMENTS, "web")
    await stage.gone(DEPLOYMENTS, "web", "m1")


async def test_a_wide_policy_that_names_no_namespace_is_warned_and_preempts_nothing(stage):
    roles = Resource("rbac.authorization.k8s.io/v1", "Role", "roles")
    name, rival = stage.namespace, f"{stage.namespace}-rival"
    selector = {"apiVersion": roles.api_version, "kind": "Role", "name": name}
    await stage.policy(name, selector, wide=True)
    await stage.create(roles, {"metadata": {"name": name}})
    await stage.wait(BINDINGS, f"{name}-role")

    await stage.policy(rival, selector, wide=True, priority=9, preemption="Always")

    assert await stage.event("Unsupported", rival, "default") == (
        "it preempts nothing: spec.resourceSelectors[0] has no namespace for a Role"
    )
    await stage.settle()
    assert (await stage.get(roles, name))["metadata"]["annotations"] == {WIDE_NAME: name}


async def test_a_lazy_policy_waits_for_the_resource_to_change(stage):
    await stage.create(DEPLOYMENTS, deployment())
    await stage.policy(activationPreference="Lazy")
    await stage.settle()
    assert await stage.get(BINDINGS, "web-deployment") is None

    await stage.patch(DEPLOYMENTS, "web", {"spec": {"replicas": 5}})
    await stage.wait(BINDINGS, "web-deployment")
    await stage.patch(POLICIES, "web", {"spec": {"placement": ONLY_M1}})
    await stage.settle()
    assert (await stage.get(BINDINGS, "web-deployment"))["spec"]["placement"] == {}

    await stage.patch(DEPLOYMENTS, "web", {"spec": {"replicas": 6}})
    await stage.wait(
        BINDINGS, "web-deployment", holds=lambda it: it["spec"]["placement"] == ONLY_M1
    )


async def test_a_lazy_policy_binds_a_resource_that_comes_after_it_at_once(stage):
    await stage.policy(activationPreference="Lazy")

    await stage.create(DEPLOYMENTS, deployment())

    assert (await stage.wait(BINDINGS, "web-deployment"))["spec"]["replicas"] == 4


async def test_a_policy_reaches_nothing_outside_its_namespace(stage):
    selectors = [{"apiVersion": "v1", "kind": kind} for kind in ("ConfigMap", "Namespace")]
    outside = {"metadata": {"namespace": "default", "name": stage.namespace}}
    await stage.fleet.hub.api.create(CONFIG_MAPS, outside)

    await stage.policy("all", selectors, priority=-1)

    assert "a Namespace is in no namespace" in await stage.event("SelectsNothing", "all")
    await stage.create(CONFIG_MAPS, {"metadata": {"name": "inside"}})
    await stage.wait(BINDINGS, "inside-configmap")
    assert b"karmada" not in await stage.fleet.hub.api.get(
        CONFIG_MAPS, ("default", stage.namespace)
    )
    assert "annotations" not in (await stage.get(NAMESPACES, stage.namespace))["metadata"]


async def test_the_members_credentials_never_leave_the_hub(stage):
    secrets = Resource("v1", "Secret", "secrets")
    selectors = [{"apiVersion": "v1", "kind": "Secret", "name": "m1"}]
    await stage.policy(stage.namespace, selectors, wide=True)

    await stage.create(secrets, {"metadata": {"name": "m1"}})

    await stage.wait(BINDINGS, "m1-secret")
    await stage.settle()
    assert await stage.fleet.hub.api.find(BINDINGS, ("karmada-cluster", "m1-secret")) is None
    await stage.delete(CLUSTER_POLICIES, stage.namespace)


async def test_a_field_that_is_not_supported_is_reported(stage):
    await stage.policy(failover={"application": {"decisionConditions": {}}})

    assert "spec.failover.application is not supported" in await stage.event("Unsupported", "web")


async def test_a_binding_gets_the_value_of_the_priority_class_when_that_appears(stage):
    classes = Resource("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", False)
    reference = {"priorityClassSource": "KubePriorityClass", "priorityClassName": stage.namespace}
    await stage.run_web(schedulePriority=reference)
    assert "no PriorityClass" in await stage.event("Waiting", "web")

    await stage.create(classes, {"metadata": {"name": stage.namespace}, "value": 70})

    binding = await stage.wait(
        BINDINGS, "web-deployment", holds=lambda it: it["spec"]["schedulePriority"]
    )
    assert binding["spec"]["schedulePriority"] == {"priority": 70}
