from contextlib import suppress

import pytest

from restow.kube.errors import NotFoundError
from restow.kube.listing import Scope, list_objects
from restow.kube.resources import BINDINGS, CRDS, NAMESPACES, Resource
from restow.sandbox.processes import until

CUSTOMIZATIONS = Resource(
    "config.karmada.io/v1alpha1",
    "ResourceInterpreterCustomization",
    "resourceinterpretercustomizations",
    namespaced=False,
)


def definition(group, *versions):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "metadata": {"name": f"widgets.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [
                {"name": name, "served": served, "storage": name == "v1", "schema": schema}
                for name, served in (dict(versions) or {"v1": True}).items()
            ],
        },
    }


async def define(stage, group, *places):
    widgets = Resource(f"{group}/v1", "Widget", "widgets")
    for where in places:
        await stage.create(CRDS, definition(group), where)
    await served(stage, widgets, "hub")
    return widgets


async def served(stage, widgets, where):
    async def answers():
        with suppress(NotFoundError):
            return await stage.planes[where].api.request("GET", widgets.collection())

    await until(answers)


def selector(widgets):
    return {"apiVersion": widgets.api_version, "kind": "Widget"}


@pytest.fixture
async def widgets(stage):
    """A Widget named w, of a kind made for this test, that has reached m1."""
    widgets = await define(stage, f"{stage.namespace}.example", "hub", "m1")
    await stage.policy("w", selector(widgets))
    await stage.create(widgets, {"metadata": {"name": "w"}, "spec": {"size": 4}})
    await stage.schedule("w-widget", m1=0)
    await stage.wait(widgets, "w", "m1")
    return widgets


async def test_two_kinds_of_one_name_in_different_groups_get_a_binding_each(stage, widgets):
    others = await define(stage, f"other.{stage.namespace}.example", "hub")
    await stage.policy("other", selector(others))

    await stage.create(others, {"metadata": {"name": "w"}})

    async def both():
        found = await list_objects(stage.fleet.hub.api, BINDINGS, dict, Scope(stage.namespace))
        return len(found) == 2 and found

    bound = [binding["spec"]["resource"]["apiVersion"] for binding in await until(both)]
    assert bound == [widgets.api_version, others.api_version]


async def test_copies_stay_when_the_hub_stops_serving_the_watched_version(stage, widgets):
    group = widgets.api_version.removesuffix("/v1")
    before = await stage.get(widgets, "w", "m1")
    versions = definition(group, ("v1", False), ("v2", True))["spec"]["versions"]

    await stage.patch(CRDS, str(widgets), {"spec": {"versions": versions}})

    assert "does not serve Widget" in await stage.event("SelectsNothing", "w")
    await stage.settle()
    assert await stage.get(widgets, "w", "m1") == before
    assert await stage.get(BINDINGS, "w-widget")


async def test_copies_go_when_their_crd_was_deleted_while_the_propagator_was_down(stage, widgets):
    async with stage.propagator.down():
        await stage.delete(CRDS, str(widgets))
        await stage.gone(CRDS, str(widgets))

    await stage.gone(widgets, "w", "m1")
    await stage.gone(BINDINGS, "w-widget")


async def test_a_kind_that_gains_replicas_is_not_emptied_before_it_is_divided(stage, widgets):
    scripts = {
        "replicaResource": "function GetReplicas(it) return it.spec.size, {} end",
        "replicaRevision": "function ReviseReplica(it, n) it.spec.size = n return it end",
    }
    customizations = {name: {"luaScript": script} for name, script in scripts.items()}
    spec = {"target": selector(widgets), "customizations": customizations}

    await stage.create(CUSTOMIZATIONS, {"metadata": {"name": stage.namespace}, "spec": spec})

    await stage.entry("m1", lambda it: "for the scheduler" in it["appliedMessage"], "w-widget")
    assert (await stage.get(widgets, "w", "m1"))["spec"] == {"size": 4}
    await stage.schedule("w-widget", m1=3)
    await stage.wait(widgets, "w", "m1", lambda copy: copy["spec"] == {"size": 3})


async def test_a_health_script_that_fails_takes_back_what_it_last_said(stage, widgets):
    script = {"luaScript": "function InterpretHealth(it) return it.spec.size > 0 end"}
    spec = {"target": selector(widgets), "customizations": {"healthInterpretation": script}}
    await stage.create(CUSTOMIZATIONS, {"metadata": {"name": stage.namespace}, "spec": spec})
    await stage.entry("m1", lambda it: it["health"] == "Healthy", "w-widget")
    broken = {"healthInterpretation": {"luaScript": "function InterpretHealth() error('no') end"}}

    await stage.patch(CUSTOMIZATIONS, stage.namespace, {"spec": {"customizations": broken}})

    entry = await stage.entry("m1", lambda it: it["health"] == "Unknown", "w-widget")
    assert "InterpretHealth" in entry["appliedMessage"]


async def test_a_crd_that_holds_a_members_own_objects_is_not_deleted(stage):
    widgets = await define(stage, f"{stage.namespace}.example", "hub")
    chosen = {"apiVersion": CRDS.api_version, "kind": CRDS.kind, "name": str(widgets)}
    await stage.policy(stage.namespace, chosen, wide=True)
    await stage.schedule_wide(f"{widgets}-customresourcedefinition", m1=0, m2=0)
    await stage.create(NAMESPACES, {"metadata": {"name": stage.namespace}}, "m2")
    for member in ("m1", "m2"):
        await served(stage, widgets, member)
    await stage.create(widgets, {"metadata": {"name": "theirs"}}, "m2")

    await stage.delete(CRDS, str(widgets))

    await stage.gone(CRDS, str(widgets), "m1")
    await stage.wait(CRDS, str(widgets), "m2", lambda copy: "labels" not in copy["metadata"])
    assert await stage.get(widgets, "theirs", "m2")
