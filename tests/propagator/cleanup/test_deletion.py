import pytest

from restow.admin.strictness import GUARD_BINDINGS, GUARDS
from restow.kube.errors import ApiError
from restow.kube.resources import (
    BINDINGS,
    CLAIMS,
    CONFIG_MAPS,
    DEPLOYMENTS,
    NAMESPACES,
    POLICIES,
    REPLICA_SETS,
    STATEFUL_SETS,
)
from restow.model.binding import RETAIN_REPLICAS
from restow.propagator.informers.record import RECORD
from restow.sandbox.processes import until
from tests.policy.builders import DEPLOYMENT, deployment

HUB_LABEL = "restow.dev/hub"
STATEFUL_SET = {"apiVersion": "apps/v1", "kind": "StatefulSet"}


def is_released(copy):
    return HUB_LABEL not in copy["metadata"]["labels"]


async def test_a_deletion_takes_the_binding_and_every_copy(stage):
    await stage.run_web()

    await stage.delete(DEPLOYMENTS, "web")

    await stage.gone(BINDINGS, "web-deployment")
    await stage.gone(DEPLOYMENTS, "web", "m1")
    await stage.gone(DEPLOYMENTS, "web", "m2")


async def test_what_happened_while_the_propagator_was_down_is_made_good(stage):
    await stage.run_web()
    for name in ("gone", "kept", "renewed", "drifted"):
        await stage.policy(name, {"apiVersion": "v1", "kind": "ConfigMap", "name": name})
        await stage.create(CONFIG_MAPS, {"metadata": {"name": name}, "data": {"a": "1"}})
        await stage.schedule(f"{name}-configmap", m1=0)
        await stage.wait(CONFIG_MAPS, name, "m1")

    async with stage.propagator.down():
        for resource, name in (
            (DEPLOYMENTS, "web"),
            (POLICIES, "web"),
            (BINDINGS, "web-deployment"),
        ):
            await stage.delete(resource, name)
        await stage.patch(POLICIES, "kept", {"spec": {"preserveResourcesOnDeletion": True}})
        for name in ("gone", "kept", "renewed"):
            await stage.delete(CONFIG_MAPS, name)
        await stage.create(CONFIG_MAPS, {"metadata": {"name": "renewed"}})
        await stage.patch(CONFIG_MAPS, "drifted", {"data": {"a": "stray"}}, "m1")

    await stage.gone(DEPLOYMENTS, "web", "m1")
    await stage.gone(CONFIG_MAPS, "gone", "m1")
    await stage.gone(CONFIG_MAPS, "renewed", "m1")
    await stage.wait(BINDINGS, "renewed-configmap", holds=lambda it: "clusters" not in it["spec"])
    await stage.wait(CONFIG_MAPS, "kept", "m1", lambda it: "labels" not in it["metadata"])
    await stage.wait(CONFIG_MAPS, "drifted", "m1", lambda it: it["data"] == {"a": "1"})


async def test_preserved_copies_become_the_members_own(stage):
    await stage.run_web(preserveResourcesOnDeletion=True)

    await stage.delete(DEPLOYMENTS, "web")

    await stage.gone(BINDINGS, "web-deployment")
    for member, share in (("m1", 3), ("m2", 1)):
        assert is_released(await stage.runs(member, share))


async def test_a_preserved_workload_still_leaves_a_member_that_loses_its_share(stage):
    await stage.run_web(preserveResourcesOnDeletion=True)

    await stage.schedule(m1=4)

    await stage.gone(DEPLOYMENTS, "web", "m2")


async def test_an_object_that_only_bears_a_copys_marks_is_not_ours(stage):
    await stage.run_web()
    marks = (await stage.get(DEPLOYMENTS, "web", "m1"))["metadata"]
    clone = deployment("clone")
    clone["metadata"] |= {"labels": marks["labels"], "annotations": marks["annotations"]}

    await stage.create(DEPLOYMENTS, clone, "m1")

    await stage.settle()
    assert await stage.get(DEPLOYMENTS, "clone", "m1")


async def test_a_namespace_follows_unless_the_member_has_put_its_own_objects_there(stage):
    await stage.run_web()
    label = {"pod-security.kubernetes.io/warn": "baseline"}
    await stage.patch(NAMESPACES, stage.namespace, {"metadata": {"labels": label}})
    await stage.wait(
        NAMESPACES,
        stage.namespace,
        "m1",
        lambda it: label.items() <= it["metadata"]["labels"].items(),
    )
    owner = {"apiVersion": "v1", "kind": "Node", "name": "outside", "uid": "1"}
    theirs = {"metadata": {"name": "theirs", "ownerReferences": [owner]}}
    await stage.create(CONFIG_MAPS, theirs, "m2")

    await stage.delete(NAMESPACES, stage.namespace)
    await stage.delete(DEPLOYMENTS, "web")

    await stage.wait(
        NAMESPACES, stage.namespace, "m1", lambda it: it["metadata"]["deletionTimestamp"]
    )
    kept = await stage.wait(NAMESPACES, stage.namespace, "m2", is_released)
    assert kept["status"]["phase"] == "Active"


async def orphan(stage, resource=DEPLOYMENTS):
    path = resource.path(stage.namespace, "web")
    await stage.fleet.hub.api.request("DELETE", path, query={"propagationPolicy": "Orphan"})


async def deleting(stage, member):
    """The finalizers of the copy, once it has been deleted."""
    copy = await stage.wait(DEPLOYMENTS, "web", member, lambda it: it["metadata"]["finalizers"])
    return copy["metadata"]["finalizers"]


async def test_an_orphaning_deletion_orphans_the_pods_in_members_too(stage):
    await stage.run_web()
    await stage.add_dependent("m1")

    await orphan(stage)

    assert await deleting(stage, "m1") == ["orphan"]


async def test_an_orphaning_deletion_that_no_propagator_saw_keeps_pods_and_shares(stage):
    await stage.run_web()
    await stage.add_dependent("m1")
    old = (await stage.get(DEPLOYMENTS, "web"))["metadata"]["uid"]
    [owner] = (await stage.get(BINDINGS, "web-deployment"))["metadata"]["ownerReferences"]
    assert owner["uid"] == old

    async with stage.propagator.down():
        await orphan(stage)
        # What the hub's garbage collector does.
        await stage.patch(BINDINGS, "web-deployment", {"metadata": {"ownerReferences": None}})
        await stage.patch(DEPLOYMENTS, "web", {"metadata": {"finalizers": None}})

    assert await deleting(stage, "m1") == ["orphan"]
    await stage.gone(DEPLOYMENTS, "web", "m2")
    await stage.create(DEPLOYMENTS, deployment())
    await stage.patch(REPLICA_SETS, "web", {"metadata": {"ownerReferences": None}}, "m1")
    await stage.runs("m2", 1)
    copy = await stage.wait(DEPLOYMENTS, "web", "m1", lambda it: "finalizers" not in it["metadata"])
    assert copy["spec"]["replicas"] == 3


async def test_a_binding_that_loses_its_owner_by_mistake_gets_it_back(stage):
    await stage.run_web()

    await stage.patch(BINDINGS, "web-deployment", {"metadata": {"ownerReferences": None}})

    await stage.wait(BINDINGS, "web-deployment", holds=lambda it: it["metadata"]["ownerReferences"])


@pytest.mark.parametrize("cause", ["share", "hub", "member"])
async def test_a_name_is_used_again_only_once_the_old_dependents_are_being_deleted(stage, cause):
    await stage.run_web()
    await stage.become_ready("m2")
    await stage.add_dependent("m2")
    old = (await stage.runs("m2", 1))["metadata"]["uid"]

    if cause == "member":
        await stage.delete(DEPLOYMENTS, "web", "m2")
    else:
        await (stage.delete(DEPLOYMENTS, "web") if cause == "hub" else stage.schedule(m1=4))
        if cause == "share":
            await stage.runs("m1", 4)
            await stage.become_ready("m1")
        assert await deleting(stage, "m2") == ["foregroundDeletion"]
        if cause == "hub":
            await stage.create(DEPLOYMENTS, deployment())
        await stage.schedule(m1=3, m2=1)

    entry = await stage.entry("m2", lambda entry: "earlier copy" in entry["appliedMessage"])
    assert "status" not in entry
    await stage.delete(REPLICA_SETS, "web", "m2")  # its finalizer stays, as for a slow pod
    await stage.wait(DEPLOYMENTS, "web", "m2", lambda copy: copy["metadata"]["uid"] != old)


async def test_a_copy_that_only_loses_its_label_is_not_taken_for_deleted(stage):
    await stage.run_web()
    await stage.add_dependent("m2")

    await stage.patch(DEPLOYMENTS, "web", {"metadata": {"labels": {HUB_LABEL: None}}}, "m2")

    await stage.wait(DEPLOYMENTS, "web", "m2", lambda copy: not is_released(copy))


@pytest.mark.parametrize("labels", [{}, {HUB_LABEL: None}], ids=["record", "all marks"])
async def test_a_copy_that_loses_its_marks_in_the_member_gets_them_back(stage, labels):
    await stage.run_web()
    await stage.entry("m2", lambda entry: entry["applied"])
    marks = {"labels": labels, "annotations": {RECORD: None}}

    await stage.patch(DEPLOYMENTS, "web", {"metadata": marks}, "m2")

    await stage.wait(DEPLOYMENTS, "web", "m2", lambda it: it["metadata"]["annotations"][RECORD])


async def test_an_operators_finalizer_runs_before_the_dependents_are_deleted(stage):
    await stage.run_web()
    await stage.add_dependent("m2")
    await stage.patch(DEPLOYMENTS, "web", {"metadata": {"finalizers": ["example.com/save"]}}, "m2")
    await stage.settle()

    await stage.schedule(m1=4)

    await stage.wait(DEPLOYMENTS, "web", "m2", lambda it: it["metadata"]["deletionTimestamp"])
    assert await deleting(stage, "m2") == ["example.com/save"]
    await stage.schedule(m1=3, m2=1)
    await stage.entry("m2", lambda entry: "earlier copy" in entry["appliedMessage"])
    await stage.patch(DEPLOYMENTS, "web", {"metadata": {"finalizers": None}}, "m2")
    await stage.settle()
    assert await stage.get(DEPLOYMENTS, "web", "m2") is None
    await stage.delete(REPLICA_SETS, "web", "m2")
    await stage.runs("m2", 1)


async def run_set_that_owns_its_claims(stage, labels):
    workload = deployment() | STATEFUL_SET
    workload["metadata"]["labels"] = labels
    workload["spec"]["persistentVolumeClaimRetentionPolicy"] = {"whenDeleted": "Delete"}
    await stage.policy("set", STATEFUL_SET)
    await stage.create(STATEFUL_SETS, workload)
    await stage.schedule("web-statefulset", m2=4)
    return await stage.wait(STATEFUL_SETS, "web", "m2")


async def test_an_orphaned_copy_stays_until_the_collector_has_let_go_of_its_claims(stage):
    await stage.run_web()
    uid = (await run_set_that_owns_its_claims(stage, {}))["metadata"]["uid"]
    owners = [STATEFUL_SET | {"name": "web", "uid": uid}]
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = {"metadata": {"name": "data", "ownerReferences": owners}, "spec": spec}
    await stage.create(CLAIMS, claim, "m2")

    await orphan(stage, STATEFUL_SETS)

    await stage.wait(STATEFUL_SETS, "web", "m2", lambda it: it["metadata"]["deletionTimestamp"])
    await orphan(stage)  # it owns nothing, and goes with the same look or a later one
    await stage.gone(DEPLOYMENTS, "web", "m2")
    assert await stage.get(STATEFUL_SETS, "web", "m2")
    await stage.patch(CLAIMS, "data", {"metadata": {"ownerReferences": None}}, "m2")
    await stage.gone(STATEFUL_SETS, "web", "m2")


@pytest.mark.parametrize("labels", [{}, {RETAIN_REPLICAS: "true"}])
async def test_a_stateful_set_that_would_take_its_claims_along_is_scaled_to_zero(stage, labels):
    await run_set_that_owns_its_claims(stage, labels)

    await stage.schedule("web-statefulset", m1=4)

    stopped = await stage.wait(STATEFUL_SETS, "web", "m2", lambda it: not it["spec"]["replicas"])
    await stage.settle()
    assert await stage.get(STATEFUL_SETS, "web", "m2") == stopped
    await stage.schedule("web-statefulset", m2=4)
    await stage.wait(STATEFUL_SETS, "web", "m2", lambda it: it["spec"]["replicas"] == 4)
    await stage.delete(STATEFUL_SETS, "web")
    await stage.gone(STATEFUL_SETS, "web", "m2")


async def refuse_to_release(stage, name):
    """Have m2 refuse to take the finalizers off this Deployment. It refuses a pause too."""
    rule = {"apiGroups": ["apps"], "apiVersions": ["*"], "resources": ["deployments"]}
    rule |= {"operations": ["UPDATE"], "resourceNames": [name]}
    around = {"matchLabels": {"kubernetes.io/metadata.name": stage.namespace}}
    kept = "has(object.metadata.finalizers) || !has(oldObject.metadata.finalizers)"
    policy = {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": around},
        "validations": [{"expression": f"({kept}) && !has(object.spec.paused)"}],
    }
    binding = {"policyName": stage.namespace, "validationActions": ["Deny"]}
    for resource, spec in ((GUARDS, policy), (GUARD_BINDINGS, binding)):
        await stage.create(resource, {"metadata": {"name": stage.namespace}, "spec": spec}, "m2")

    async def refuses():
        api, key = stage.planes["m2"].api, stage.key(DEPLOYMENTS, name)
        try:
            await api.patch(DEPLOYMENTS, key, {"spec": {"paused": True}}, query={"dryRun": "All"})
        except ApiError as error:
            return "ValidatingAdmissionPolicy" in str(error)
        return False

    await until(refuses, "the policy to take effect")


async def test_a_copy_whose_finalizer_may_not_be_lifted_holds_up_no_other_and_goes_later(stage):
    await stage.run_web()
    await stage.policy("other", DEPLOYMENT | {"name": "other"})
    await stage.create(DEPLOYMENTS, deployment() | {"metadata": {"name": "other"}})
    await stage.schedule("other-deployment", m2=4)
    await stage.runs("m2", 4, "other")
    await refuse_to_release(stage, "web")

    await stage.delete(DEPLOYMENTS, "web")
    assert await deleting(stage, "m2") == ["foregroundDeletion"]
    await stage.delete(DEPLOYMENTS, "other")

    await stage.gone(DEPLOYMENTS, "other", "m2")
    assert await deleting(stage, "m2") == ["foregroundDeletion"]
    await stage.delete(GUARD_BINDINGS, stage.namespace, "m2")
    await stage.gone(DEPLOYMENTS, "web", "m2")
