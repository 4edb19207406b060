"""What a script can use, and what comes back from it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from restow.interpreter.interpreter import Interpreter
from restow.interpreter.operations import InterpretError
from tests.interpreter.builders import customization, pod_template, widget

KUBE = "local kube = require('kube') "


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("for i = 1, 3 do if i < 3 then goto skip end value = i ::skip:: end", 3),
        ("value = 'x' .. 6 / 2", "x3"),
        ("value = tostring(2 ^ 53)", "9007199254740992"),
        ("value = string.format('%d %v %.1f%%', 1.5, true, 2)", "1 true 2.0%"),
        (r"value = 'a\.b' .. '\n' .. [[\.{}]] -- it's {}", "a.b\n\\.{}"),
        ("local function f(...) return arg.n end value = f(1, nil)", 2),
        ("local function f(table, ...) return arg[1] end value = f(1, 2)", 2),
        ("value = table.getn({5, 6}) + table.maxn({7}) + math.mod(7, 4) + math.log10(100)", 8),
        ("for word in string.gfind('a b', '%a') do value = word end", "b"),
        ("function string.twice(s) return s .. s end value = ('a'):twice()", "aa"),
        ("value = os.date('!%Y-%m-%d', 86400)", "1970-01-02"),
        (
            "local t = {} t.z, value = 1, '' t.a = 1 for k in pairs(t) do value = value .. k end",
            "za",
        ),
        (
            "value = {#obj.list, select('#', unpack(obj.list)), table.concat(obj.list)}",
            [2, 2, "21"],
        ),
        ("table.insert(obj.list, 0) table.sort(obj.list) value = obj.list", [0, 1, 2]),
        ("value = {next(obj.list)}", [1, 2]),
        ("value = table.remove(obj.list)", 1),
        (KUBE + "value = kube.resourceAdd('1Gi', nil, '512Mi')", "1536Mi"),
        (KUBE + "value = kube.resourceAdd('1500m', '0.5', '998')", "1k"),
        (KUBE + "value = kube.resourceAdd()", "0"),
        (KUBE + "value = kube.getResourceQuantity('250m') + kube.getResourceQuantity(nil)", 0.25),
        (
            KUBE + "value = kube.getPodDependencies({spec = {serviceAccountName = 'a'}}, nil)",
            [{"apiVersion": "v1", "kind": "ServiceAccount", "namespace": "default", "name": "a"}],
        ),
    ],
)
async def test_karmadas_dialect_runs_unchanged(scripted, body, expected):
    interpreter = scripted(ReflectStatus=f"{body}\nreturn {{value = value}}")
    assert await interpreter.reflect_status(widget(list=[2, 1])) == {"value": expected}


ODD = {
    "list": [],
    "map": {},
    "null": None,
    "holes": [1, None, {}, [], {"a": None}],
    "large": [2**63 - 1, 2**63 - 2, -(2**53) - 1],
    "fraction": 0.1,
    "text": 'é"\\\n\0\U0001f600',
}
SCRIPTS = {
    "unread": "return obj",
    "read": "local function read(t) for _, v in pairs(t) do if type(v) == 'table' then read(v) end"
    " end end read(obj) return obj",
    "copied": "local function copy(t) if type(t) ~= 'table' then return t end local r = {}"
    " for k, v in pairs(t) do r[k] = copy(v) end return r end return copy(obj)",
}
TREES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["a", "b", "name"]), inner, max_size=3)
    ),
    max_leaves=12,
)


@pytest.mark.parametrize("script", SCRIPTS)
async def test_what_a_script_does_not_change_comes_back_as_it_was(scripted, script):
    tree = widget(spec=ODD)
    assert await scripted(ReviseReplica=SCRIPTS[script]).revise(tree, 1) == tree


@pytest.mark.parametrize("script", SCRIPTS)
@settings(max_examples=60)
@given(spec=TREES)
async def test_any_object_survives_the_trip(warm_interpreter, script, spec):
    interpreter = Interpreter([customization(ReviseReplica=SCRIPTS[script])])
    interpreter.runner = warm_interpreter.runner
    assert await interpreter.revise(widget(spec=spec), 1) == widget(spec=spec)


async def test_values_keep_their_form_when_a_script_moves_them(scripted):
    interpreter = scripted(
        Retain="table.insert(obj.volumes, 1, {name = 'new', unknown = {}})\n"
        "obj.volumes[2].seen, obj.id, obj.kept = true, other.id, other.kept return obj"
    )
    desired = widget(volumes=[{"name": "scratch", "emptyDir": {}, "size": None}])

    retained = await interpreter.retain(desired, widget(id=2**62 + 1, kept=[]))

    volumes = [{"name": "new"}, {"name": "scratch", "emptyDir": {}, "size": None, "seen": True}]
    assert retained == widget(volumes=volumes, id=2**62 + 1, kept=[])


async def test_a_status_that_is_passed_on_whole_keeps_its_empty_fields(scripted):
    interpreter = scripted(ReflectStatus="return obj.status")
    assert await interpreter.reflect_status(widget(status=ODD)) == ODD


async def test_aggregation_changes_nothing_but_the_status(scripted):
    interpreter = scripted(
        AggregateStatus="obj.spec, obj.status = nil, {none = not other} return obj"
    )
    assert await interpreter.aggregate_status(widget(spec=1), []) == widget(
        spec=1, status={"none": True}
    )


@pytest.mark.parametrize(
    ("requests", "change", "is_known"),
    [
        ({"cpu": "1"}, "", True),
        ({}, "", True),
        ({"cpu": "1"}, "needs.namespace = 'shop'", True),
        ({"cpu": "1"}, "needs = {resourceRequest = needs.resourceRequest}", True),
        ({"cpu": "1"}, "needs.resourceRequest.cpu = 2", False),
    ],
)
async def test_the_template_behind_the_requirements_is_estimated_with(
    scripted, requests, change, is_known
):
    template = pod_template(**requests)
    body = KUBE + f"local needs = kube.accuratePodRequirements(obj.pod) {change} return 3, needs"

    found = await scripted(GetReplicas=body).replicas(widget(pod=template))

    assert found.template == (template if is_known else None)


async def test_components_with_equal_requests_keep_their_own_templates(scripted):
    body = KUBE + (
        "local a, b = kube.accuratePodRequirements(obj.a), kube.accuratePodRequirements(obj.b)\n"
        "return {{name = 'b', replicaRequirements = b}, {name = 'a', replicaRequirements = a}}"
    )
    a, b = pod_template({"role": "a"}, cpu="1"), pod_template({"role": "b"}, cpu="1")

    found = await scripted(GetComponents=body).components(widget(a=a, b=b))

    assert [(each.name, each.template) for each in found] == [("b", b), ("a", a)]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("local a = 1\nreturn obj.spec.replicas", "line 3: attempt to index field 'spec'"),
        ("error('no size')", "line 2: no size"),
        ("return = 1", "line 2: unexpected symbol"),
        (
            KUBE + "\nlocal a = kube.resourceAdd('much')",
            "line 3: kube.resourceAdd: 'much' is not a",
        ),
        ("local socket = require('socket')", "line 2: there is no module named socket"),
        ("return nil", "returned nil instead of a number of replicas"),
        ("return -1", "returned -1 instead of a number of replicas"),
        ("return 0 / 0", "a number is not finite"),
        (
            "return 1, {resourceRequest = {cpu = 'x'}}",
            "resourceRequest: cpu: 'x' is not a quantity",
        ),
        ("return 1, {f = print}", "a function cannot be part of a result"),
        ("return 1, {[1] = 1, [3] = 3}", "a list has gaps"),
        ("obj.me = obj return 1, obj", "a table holds itself"),
    ],
)
async def test_an_error_names_the_customization_operation_and_line(scripted, body, cause):
    with pytest.raises(InterpretError) as raised:
        await scripted("sizes", GetReplicas=body).replicas(widget())
    assert str(raised.value).startswith(f"customization sizes: GetReplicas: {cause}")


CLAIM = {"metadata": {"name": "data"}}


@pytest.mark.parametrize(
    ("spec", "claims"),
    [
        ({"volumeClaimTemplates": [CLAIM]}, (CLAIM,)),
        ({"storage": {"volumeClaimTemplate": CLAIM}}, (CLAIM,)),
        ({"template": {"cloneSetTemplate": {"spec": {"volumeClaimTemplates": [CLAIM]}}}}, (CLAIM,)),
        ({"nodeSets": [{"count": 3}, {"volumeClaimTemplates": [CLAIM]}]}, (CLAIM,)),
        ({"volumes": [{"ephemeral": {"volumeClaimTemplate": CLAIM}}], "selector": "odd"}, ()),
    ],
)
async def test_claim_templates_are_found_wherever_a_kind_keeps_them(scripted, spec, claims):
    found = await scripted(GetReplicas="return 1").replicas(widget(spec=spec))
    assert found.claim_templates == claims
