"""A kind without a script is judged, sized and defaulted by its CRD and Kubernetes' conventions."""

import json

import pytest

from restow.interpreter.definitions import Definition
from restow.kube.errors import ApiError
from restow.kube.resources import CRDS, Resource
from restow.model.view import convert
from restow.sandbox.processes import until
from tests.interpreter.builders import (
    WIDGET,
    binding,
    built_in,
    definition,
    entry,
    pod_template,
    widget,
)


def ready(status="True", type="Ready", **fields):
    return {"conditions": [{"type": type, "status": status, **fields}]}


def copy(status, **fields):
    return widget(status=status, **fields) | {"metadata": {"name": "w", "generation": 3}}


def define(interpreter, crd=None, **options):
    crd = crd or definition(WIDGET, "widgets", **options)
    interpreter.tiers.change_definition(None, convert(crd, Definition))


@pytest.mark.parametrize(
    ("status", "healthy"),
    [
        (None, None),
        (ready(), True),
        (ready("False"), False),
        (ready("Unknown"), False),
        (ready("False", "Available"), False),
        (ready("True", "Stalled"), False),
        (ready("True", "Reconciling"), False),
        (ready("False", "Stalled"), True),
        (ready("False", "SomethingElse"), True),
        (ready(observedGeneration=2), False),
        (ready(observedGeneration=3), True),
        (ready() | {"observedGeneration": 2}, False),
        (ready() | {"observedGeneration": "2"}, False),
        (ready() | {"observedGeneration": "7c9f6d5b8"}, True),
        (ready("False") | {"phase": "Succeeded"}, True),
        ({"phase": "Failed"}, False),
        ({"readyReplicas": 2, "availableReplicas": 1}, False),
        ({"conditions": {"Ready": False}, "phase": []}, True),
    ],
)
async def test_health_follows_the_standard_conditions(interpreter, status, healthy):
    define(interpreter)
    assert await interpreter.healthy(copy(status, spec={"replicas": 2})) is healthy


async def test_a_kind_with_a_scale_subresource_must_have_seen_its_spec(interpreter):
    define(interpreter, scale=".spec.size")
    for seen, healthy in ((2, False), (3, True)):
        tree = copy({"replicas": 2, "observedGeneration": seen}, spec={"size": 2})
        assert await interpreter.healthy(tree) is healthy


async def test_the_generation_says_nothing_without_a_status_subresource(interpreter):
    crd = definition(WIDGET, "widgets")
    crd["spec"]["versions"][0]["subresources"] = {}
    define(interpreter, crd)
    assert await interpreter.healthy(copy(ready() | {"observedGeneration": 2})) is True


async def test_a_copy_without_a_status_is_awaited_only_if_another_member_reports_one(interpreter):
    define(interpreter)
    config_map = {"apiVersion": "v1", "kind": "ConfigMap"}

    assert await interpreter.healthy(copy(None), lambda: copy(ready())) is False
    assert await interpreter.healthy(copy(None), lambda: copy(None)) is None
    assert await interpreter.healthy(config_map, lambda: config_map) is None


async def folded(interpreter, hub, placed, **statuses):
    items = []
    for member, status in statuses.items():
        there = copy(status)
        there["metadata"]["annotations"] = {"resourcetemplate.karmada.io/generation": "3"}
        items.append(entry(member, await interpreter.reflect_status(there)))
    return await interpreter.aggregate_status(hub, items, placed)


BOTH = binding(m1=0, m2=0)
MOVING = binding(m1=0, m2=0, move=({"m1": 0}, {"m2": 0}))
BROKEN = ready("False", message="no licence")


@pytest.mark.parametrize(
    ("placed", "second", "status", "message"),
    [
        (BOTH, ready(), "True", "m1, m2: True"),
        (BOTH, BROKEN, "False", "m2: no licence"),
        (BOTH, None, "Unknown", "m2: it has not reported yet"),
        (BOTH, ready("Unknown", reason="ClusterNotReady"), "Unknown", "m2: ClusterNotReady"),
        (MOVING, BROKEN, "True", "m1: True"),
        (binding(m1=0), BROKEN, "True", "m1: True"),
    ],
)
async def test_the_hub_is_ready_when_its_members_are(interpreter, placed, second, status, message):
    define(interpreter)
    hub = await folded(interpreter, copy(None), placed, m1=ready(), m2=second)
    [condition] = hub["status"]["conditions"]
    assert (condition["status"], condition["message"]) == (status, message)


async def test_a_kind_that_is_divided_is_not_ready_while_replicas_have_no_cluster(interpreter):
    define(interpreter, scale=".spec.size")
    hub = copy(None, spec={"size": 5})
    hub = await folded(interpreter, hub, binding(5, m1=3), m1=ready() | {"replicas": 3})
    [condition] = hub["status"]["conditions"]
    assert (condition["status"], condition["message"]) == (
        "False",
        "only 3 of 5 replicas have a cluster",
    )


async def test_the_hub_observes_a_generation_once_every_member_has(interpreter):
    define(interpreter)

    def seen(generation):
        return ready(observedGeneration=generation) | {"observedGeneration": generation}

    for second, expected in ((2, 2), (3, 3)):
        status = (await folded(interpreter, copy(None), BOTH, m1=seen(3), m2=seen(second)))[
            "status"
        ]
        assert status["observedGeneration"] == expected
        assert status["conditions"][0]["observedGeneration"] == expected


async def test_the_hub_shows_a_phase_while_all_members_are_in_it(interpreter):
    define(interpreter)
    done = {"phase": "Succeeded"}

    hub = await folded(interpreter, copy(None), BOTH, m1=done, m2=done)
    assert hub["status"] == done
    hub = await folded(interpreter, hub, BOTH, m1=done, m2={"phase": "Running"})
    assert hub["status"] == {}


async def test_the_hubs_own_conditions_are_left_alone(interpreter):
    crd = definition(WIDGET, "widgets") | {"status": ready("True", "Established")}
    items = [entry("m1", ready("False", "Established"))]
    assert await interpreter.aggregate_status(crd, items) == crd


def typed(type, **more):
    return {"type": type, **more}


def fields(required=(), **properties):
    return typed("object", properties=properties, **({"required": required} if required else {}))


STRICT = fields(
    spec=fields(
        size=typed("integer", default=1),
        note=typed("string", default="none", nullable=True),
        tuning=fields(level=typed("integer", default=2)) | {"default": {}},
        absent=fields(level=typed("integer", default=2)),
        ports=typed("array", items=fields(protocol=typed("string", default="TCP"))),
        roles=typed("object", additionalProperties=fields(count=typed("integer", default=1))),
    ),
    status=fields(
        ["readyReplicas", "paused"],
        readyReplicas=typed("integer"),
        paused=typed("boolean"),
        conditions=typed(
            "array",
            items=fields(
                ["type", "status", "lastTransitionTime"],
                **{name: typed("string") for name in ("type", "status", "lastTransitionTime")},
            ),
        ),
    ),
)


async def test_defaults_and_a_folded_status_are_those_that_an_api_server_keeps(
    interpreter, apiserver, namespace
):
    api, kind = apiserver.api, {"apiVersion": "strict.example.com/v1", "kind": "Strict"}
    crd = definition(kind, "stricts")
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = STRICT
    await api.create(CRDS, crd)
    define(interpreter, crd)
    resource = Resource(kind["apiVersion"], "Strict", "stricts", namespaced=True)
    spec = {"size": None, "note": None, "ports": [{}, {"protocol": "UDP"}], "roles": {"a": {}}}
    tree = kind | {"metadata": {"name": "one", "namespace": namespace}, "spec": spec}

    async def create():
        try:
            return json.loads(await api.create(resource, tree))
        except ApiError:  # until the kind is served
            return None

    stored = await until(create, "the kind to be served")
    assert interpreter.with_defaults(tree)["spec"] == stored["spec"] != spec

    def items(time):
        status = ready(lastTransitionTime=time) | {"readyReplicas": 2, "paused": False}
        return [entry("m1", status), entry("m2", status)]

    aggregated = await interpreter.aggregate_status(stored, items("2026-03-01T12:00:00Z"), BOTH)
    stored = json.loads(await api.replace(resource, aggregated, "status"))
    assert stored["status"]["readyReplicas"] == 4
    assert await interpreter.aggregate_status(stored, items("2026-03-01T13:00:00Z"), BOTH) == stored


@pytest.mark.parametrize(
    ("scale", "spec", "cause"),
    [
        (".spec.size", {"size": 2, "template": pod_template()}, ""),
        (".spec.size", {"size": 0}, ""),
        (".spec.size", {"size": 2, "group": {"worker": pod_template()}}, "this Widget has no pod"),
        (None, {"worker": pod_template()}, "nothing says how many pods a Widget has"),
        (None, {"colour": "blue"}, ""),
    ],
)
async def test_a_workload_whose_pods_cannot_be_found_says_so(interpreter, scale, spec, cause):
    define(interpreter, scale=scale)
    why = await interpreter.why_unsized(widget(spec=spec))
    assert why.startswith(cause) if cause else why == ""


async def test_a_daemon_set_is_not_taken_for_a_workload_that_cannot_be_sized(interpreter):
    tree = built_in("DaemonSet", spec={"template": pod_template()})
    assert await interpreter.why_unsized(tree) == ""
