import pytest

from restow.interpreter.definitions import Definition
from restow.interpreter.operations import ApiKind, InterpretError, Operation, Tier
from restow.interpreter.tiers import WebhookConfiguration
from restow.model.view import convert
from tests.interpreter.builders import (
    CLONE_SET,
    WIDGET,
    built_in,
    customization,
    definition,
    members,
    pod_template,
    widget,
)


def webhook(**rule):
    everything = {key: ["*"] for key in ("operations", "apiGroups", "apiVersions", "kinds")}
    return convert({"webhooks": [{"rules": [everything | rule]}]}, WebhookConfiguration)


async def test_a_customization_wins_for_its_operation_until_it_is_removed(interpreter):
    tree, own = (
        CLONE_SET | {"spec": {"replicas": 4}},
        customization("a", CLONE_SET, GetReplicas="return 7"),
    )
    changed = []
    interpreter.on_change(changed.append)

    interpreter.tiers.change_customization(None, own)
    assert (await interpreter.replicas(tree)).count == 7
    assert (await interpreter.revise(tree, 2))["spec"] == {"replicas": 2}

    interpreter.tiers.change_customization(own, None)
    assert (await interpreter.replicas(tree)).count == 4
    assert changed == [ApiKind.of(CLONE_SET)] * 2


async def test_a_customization_wins_over_a_built_in_kind(scripted):
    service = built_in("Service")
    assert await scripted("a", service, InterpretHealth="return false").healthy(service) is False


async def test_the_first_by_name_that_has_the_operation_wins(scripted):
    scripted("c", GetReplicas="return 3")
    scripted("a", InterpretHealth="return true")
    assert (await scripted("b", GetReplicas="return 2").replicas(widget())).count == 2


async def test_dependencies_are_the_union_of_all_customizations(scripted):
    secret = "{apiVersion = 'v1', kind = 'Secret', name = '%s'}"
    scripted("a", GetDependencies=f"return {{{secret % 'x'}, {secret % 'y'}}}")
    interpreter = scripted("b", GetDependencies=f"return {{{secret % 'z'}, {secret % 'y'}}}")
    assert [each.name for each in await interpreter.dependencies(widget())] == ["x", "y", "z"]


async def test_a_broken_customization_fails_rather_than_falling_to_the_catalog(scripted):
    with pytest.raises(InterpretError, match="customization a: GetReplicas: line 2"):
        await scripted("a", CLONE_SET, GetReplicas="return ) 1").replicas(CLONE_SET)


async def test_a_kind_that_a_webhook_serves_is_left_to_its_binding(interpreter, scripted):
    changed, target = [], ApiKind.of(CLONE_SET)
    interpreter.on_change(changed.append)
    assert interpreter.tier(target, Operation.REPLICAS) is Tier.CATALOG

    interpreter.tiers.change_webhooks(
        None, webhook(kinds=["CloneSet"], operations=["InterpretReplica"])
    )

    assert changed == [target]
    assert await interpreter.replicas(CLONE_SET) is None
    assert (await interpreter.replicas(built_in("Deployment"))).count == 1
    assert (await scripted("a", CLONE_SET, GetReplicas="return 7").replicas(CLONE_SET)).count == 7


async def test_an_unknown_kind_goes_by_its_scale_subresource(interpreter):
    tree = widget(spec={"size": 5, "template": pod_template(cpu="1")})
    assert await interpreter.replicas(tree) is None
    with pytest.raises(InterpretError, match="nothing says how to change its replicas"):
        await interpreter.revise(tree, 2)

    crd = convert(definition(WIDGET, "widgets", scale=".spec.size"), Definition)
    interpreter.tiers.change_definition(None, crd)

    found = await interpreter.replicas(tree)
    assert (found.count, found.requirements) == (5, {"resourceRequest": {"cpu": "1"}})
    assert (await interpreter.revise(tree, 2))["spec"]["size"] == 2
    total = await interpreter.aggregate_status(tree, members({"replicas": 2}, {"replicas": 3}))
    assert total["status"] == {"replicas": 5}
    assert await interpreter.healthy(total) is True
    assert (
        await interpreter.healthy(tree | {"status": {"replicas": 5, "readyReplicas": 4}}) is False
    )
    assert await interpreter.replicas(widget()) is None


@pytest.mark.parametrize(
    ("declared", "status", "healthy"),
    [
        ("readyReplicas", {"replicas": 5}, False),
        ("availableReplicas", {"replicas": 5}, False),
        ("readyReplicas", {"replicas": 5, "readyReplicas": 5}, True),
        ("phase", {"replicas": 5}, True),
        ("phase", {"replicas": 5, "availableReplicas": 1}, False),
    ],
)
async def test_a_ready_count_that_the_schema_declares_is_zero_when_absent(
    interpreter, declared, status, healthy
):
    crd = definition(WIDGET, "widgets", scale=".spec.size")
    schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    schema["properties"] = {"status": {"properties": {declared: {"type": "integer"}}}}
    interpreter.tiers.change_definition(None, convert(crd, Definition))

    assert await interpreter.healthy(widget(spec={"size": 5}, status=status)) is healthy


async def test_the_messages_of_many_members_fit_in_a_condition(interpreter):
    ready = {"conditions": [{"type": "Ready", "status": "True", "message": "x" * 400}]}
    tree = widget() | {"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization"}

    total = await interpreter.aggregate_status(tree, members(*[ready] * 100))

    assert [len(each["message"]) for each in total["status"]["conditions"]] == [32_768]


@pytest.mark.parametrize("api_version", ["../../catalog/apps.kruise.io/v1alpha1", "a/\0", ""])
def test_a_kind_is_never_taken_for_a_path(interpreter, api_version):
    assert interpreter.tier(ApiKind(api_version, "CloneSet"), Operation.REPLICAS) is None
