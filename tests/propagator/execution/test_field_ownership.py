"""The hub owns the fields of a copy that a user wrote, and the member owns the others."""

import base64
import json
import ssl
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from restow.kube.errors import ConflictError
from restow.kube.resources import (
    CLAIMS,
    CONFIG_MAPS,
    CRDS,
    DEPLOYMENTS,
    NAMESPACES,
    OVERRIDE_POLICIES,
    PODS,
    SECRETS,
    SERVICES,
    STATEFUL_SETS,
    Resource,
)
from restow.model.view import decode
from restow.propagator.objects import body
from restow.sandbox.processes import LOOPBACK, free_port, until
from tests.policy.builders import deployment, policy_tree
from tests.propagator.execution.test_authorship import GATHERING, HOOK, SIZE
from tests.propagator.informers.test_kinds import definition, served
from tests.propagator.stage import DIVIDED

ADMISSION = "admissionregistration.k8s.io/v1"
VALIDATING, MUTATING = (
    Resource(ADMISSION, kind, f"{kind.lower()}s", False)
    for kind in ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")
)
ROLES = Resource("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", False)
CLASSES = Resource("storage.k8s.io/v1", "StorageClass", "storageclasses", False)
BUNDLE = base64.b64encode(b"the member's").decode()
TEXT = {"type": "string"}
CONTAINER = "/spec/template/spec/containers/0"


async def send(stage, resource, tree, share=0, **policy):
    """Make it on the hub, and give its copy in m1."""
    name, is_wide = tree["metadata"]["name"], not resource.namespaced
    selector = {"apiVersion": resource.api_version, "kind": resource.kind, "name": name}
    await stage.policy(f"{name}-{resource.plural}", selector, wide=is_wide, **policy)
    await stage.create(resource, tree)
    schedule = stage.schedule_wide if is_wide else stage.schedule
    await schedule(f"{name}-{resource.kind.lower()}", m1=share)
    return await stage.wait(resource, name, "m1", lambda it: it["metadata"]["labels"])


async def change(stage, resource, name, patch=None, **options):
    """Patch it on the hub, and give the copy in m1 once that has followed."""
    if patch:
        await stage.patch(resource, name, patch, **options)
    mark = (await stage.get(resource, name))["metadata"]["resourceVersion"]
    await stage.patch(resource, name, {"metadata": {"labels": {"edit": mark}}})
    return await stage.wait(
        resource, name, "m1", lambda it: it["metadata"]["labels"]["edit"] == mark
    )


async def edit(stage, resource, name, where, op, path, value=None):
    patch = [{"op": op, "path": path, "value": value}]
    return await stage.patch(resource, name, patch, where, type="json")


async def writes(stage):
    await stage.settle("m2")
    return await stage.propagator.metric("restow_member_writes_total", member_cluster="m1")


def named(name, **fields):
    return {"metadata": {"name": name}, **fields}


def pod(tree):
    return tree["spec"]["template"]["spec"]


def web_with(**fields):
    tree = deployment()
    pod(tree)["containers"][0] |= fields
    return tree


def variables(*names):
    return [{"name": name, "value": str(index)} for index, name in enumerate(names)]


@pytest.mark.parametrize("empty", [{}, {"caBundle": ""}, {"caBundle": "Cg=="}])
async def test_a_ca_bundle_that_the_member_filled_in_stays(stage, empty):
    name, hook = stage.namespace, HOOK | {"clientConfig": HOOK["clientConfig"] | empty}
    await send(stage, VALIDATING, named(name, webhooks=[hook]))

    await edit(stage, VALIDATING, name, "m1", "add", "/webhooks/0/clientConfig/caBundle", BUNDLE)
    await edit(stage, VALIDATING, name, "m1", "add", "/webhooks/0/failurePolicy", "Ignore")
    await edit(stage, VALIDATING, name, "hub", "add", "/webhooks/0/timeoutSeconds", 3)

    [hook] = (await change(stage, VALIDATING, name))["webhooks"]
    assert hook["clientConfig"]["caBundle"] == BUNDLE
    assert (hook["failurePolicy"], hook["timeoutSeconds"]) == ("Ignore", 3)


@pytest.mark.parametrize("data", [{}, {"key": ""}, {"ours": "aGk="}])
async def test_a_secrets_keys_that_the_member_filled_in_stay(stage, data):
    await send(stage, SECRETS, named("keys", data=data))

    await stage.patch(SECRETS, "keys", {"data": {"key": BUNDLE}}, "m1")

    assert (await change(stage, SECRETS, "keys"))["data"] == data | {"key": BUNDLE}
    assert (await change(stage, SECRETS, "keys", {"data": None}))["data"] == {"key": BUNDLE}


async def test_a_value_that_is_emptied_on_the_hub_is_emptied_in_the_member(stage):
    await send(stage, CONFIG_MAPS, named("notes", data={"a": "b"}))

    assert (await change(stage, CONFIG_MAPS, "notes", {"data": {"a": ""}}))["data"] == {"a": ""}


async def test_an_aggregated_role_keeps_the_rules_that_the_member_collected(stage):
    def rules(verb):
        return {"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": [verb]}]}

    name = stage.namespace
    await send(stage, ROLES, named(name, aggregationRule=GATHERING))

    await stage.patch(ROLES, name, rules("list"), "m1")

    assert (await change(stage, ROLES, name, rules("get")))["rules"] == rules("list")["rules"]


@asynccontextmanager
async def default_class(stage, where):
    tree = named(f"{stage.namespace}-{where}", provisioner="a.invalid", allowVolumeExpansion=True)
    tree["metadata"]["annotations"] = {"storageclass.kubernetes.io/is-default-class": "true"}
    await stage.create(CLASSES, tree, where)

    async def is_default():
        probe = {"metadata": {"name": "probe", "namespace": "default"}, "spec": SIZE}
        made = await stage.planes[where].api.create(CLAIMS, probe, query={"dryRun": "All"})
        return decode(made, dict)["spec"].get("storageClassName") == tree["metadata"]["name"]

    await until(is_default)
    try:
        yield tree["metadata"]["name"]
    finally:
        await stage.delete(CLASSES, tree["metadata"]["name"], where)


async def test_a_claim_gets_the_members_default_class_and_can_be_labelled_and_grown(stage):
    async with default_class(stage, "hub"), default_class(stage, "m1") as members:
        await send(stage, CLAIMS, named("data", spec=SIZE))
        await stage.patch(CLAIMS, "data", {"spec": {"volumeName": "disk"}}, "m1")
        bound = {"status": {"phase": "Bound"}}
        await stage.patch(CLAIMS, "data", bound, "m1", subresource="status")
        await change(stage, CLAIMS, "data")
        await stage.wait(CLAIMS, "data", holds=lambda it: it["status"]["phase"] == "Bound")

        larger = {"resources": {"requests": {"storage": "2Gi"}}}
        spec = (await change(stage, CLAIMS, "data", {"spec": larger}))["spec"]

    assert (spec["storageClassName"], spec["volumeName"]) == (members, "disk")
    assert spec["resources"] == larger["resources"]


def node_ports(service):
    spec = service["spec"]
    return [port["nodePort"] for port in spec["ports"]] + [spec["healthCheckNodePort"]]


def door(*ports):
    spec = {"type": "LoadBalancer", "externalTrafficPolicy": "Local"}
    numbered = [{"name": f"p{n}", "port": 80 + n} | port for n, port in enumerate(ports)]
    return named("door", spec=spec | {"ports": numbered})


async def test_a_member_allocates_the_node_ports_that_the_user_did_not_write(stage):
    chosen, *taken = node_ports(await stage.create(SERVICES, door({"nodePort": 30011}, {})))
    await stage.create(NAMESPACES, named(stage.namespace), "m1")
    squatter = door(*({"nodePort": port} for port in taken))["spec"]
    await stage.create(SERVICES, named("theirs", spec=squatter | {"type": "NodePort"}), "m1")

    await stage.policy("door", {"apiVersion": "v1", "kind": "Service"})
    await stage.schedule("door-service", m1=0)

    ports = node_ports(await stage.wait(SERVICES, "door", "m1"))
    assert ports[0] == chosen
    assert not set(ports) & set(taken)
    assert node_ports(await change(stage, SERVICES, "door")) == ports
    inside = {"spec": {"type": "ClusterIP"}}
    assert (await change(stage, SERVICES, "door", inside))["spec"]["type"] == "ClusterIP"
    await stage.delete(SERVICES, "theirs", "m1")


async def test_a_member_of_other_ip_families_gives_a_service_its_own(stage):
    spec = {"clusterIP": "None", "ports": [{"port": 80}], "ipFamilyPolicy": "PreferDualStack"}
    await send(stage, SERVICES, named("web", spec=spec))

    # Without a selector, a headless Service may have families that its cluster lacks.
    await stage.patch(SERVICES, "web", {"spec": {"ipFamilies": ["IPv6", "IPv4"]}}, "m1")

    copy = await change(stage, SERVICES, "web")
    assert copy["spec"]["ipFamilies"] == ["IPv6", "IPv4"]
    [ours] = [it for it in copy["metadata"]["managedFields"] if it["manager"] == "restow"]
    assert ours["fieldsV1"]["f:spec"].keys() == {f"f:{name}" for name in spec}


async def test_a_pod_keeps_what_the_members_admission_added(stage):
    spec = pod(deployment(tolerations=[{"key": "spot", "operator": "Exists"}]))
    before = await send(stage, PODS, named("one", spec=spec), 1)
    await edit(stage, PODS, "one", "m1", "add", "/spec/tolerations/-", {"operator": "Exists"})

    await edit(stage, PODS, "one", "hub", "replace", "/spec/containers/0/image", "web:2")

    copy = await change(stage, PODS, "one")
    assert copy["spec"]["containers"][0]["image"] == "web:2"
    assert copy["spec"]["tolerations"] == [*before["spec"]["tolerations"], {"operator": "Exists"}]
    await stage.delete(PODS, "one")
    await stage.gone(PODS, "one", "m1")


def widget_versions(**fields):
    root = {"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}}
    return [{"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": root}}]


async def define_widgets(stage, **fields_by_cluster):
    widgets = Resource(f"{stage.namespace}.example/v1", "Widget", "widgets")
    for where, fields in fields_by_cluster.items():
        tree = definition(f"{stage.namespace}.example")
        tree["spec"]["versions"] = widget_versions(**fields)
        await stage.create(CRDS, tree, where)
    for where in fields_by_cluster:
        await served(stage, widgets, where)
    return widgets


async def test_each_cluster_gives_a_custom_resource_its_own_defaults(stage):
    hubs, members = (TEXT | {"default": where} for where in ("hub", "m1"))
    widgets = await define_widgets(
        stage,
        hub={"zone": hubs, "colour": hubs, "newer": hubs},
        m1={"zone": members, "colour": members},
    )

    copy = await send(stage, widgets, named("w", spec={"colour": "red"}))

    assert copy["spec"] == {"colour": "red", "zone": "m1"}
    await stage.entry("m1", lambda entry: entry["applied"], "w-widget")


async def test_an_empty_list_that_was_applied_is_sent(stage):
    tags = {"type": "array", "items": TEXT, "x-kubernetes-list-type": "set", "default": ["all"]}
    fields = {"colour": TEXT, "tags": tags}
    widgets = await define_widgets(stage, hub=fields, m1=fields)
    tree = {"metadata": stage.key(widgets, "w")._asdict(), "spec": {"colour": "red", "tags": []}}

    await stage.fleet.hub.api.apply(widgets, tree, manager="user")
    await stage.policy("w", {"apiVersion": widgets.api_version, "kind": "Widget"})
    await stage.schedule("w-widget", m1=0)

    assert (await stage.wait(widgets, "w", "m1"))["spec"] == tree["spec"]


async def test_a_field_that_the_member_does_not_know_is_reported_until_it_does(stage):
    newer = {"colour": TEXT, "shape": TEXT}
    widgets = await define_widgets(stage, hub=newer, m1={"colour": TEXT})

    copy = await send(stage, widgets, named("w", spec={"colour": "red", "shape": "round"}))

    assert copy["spec"] == {"colour": "red"}
    await stage.entry("m1", lambda entry: "lacks spec.shape" in entry["appliedMessage"], "w-widget")
    await stage.patch(CRDS, str(widgets), {"spec": {"versions": widget_versions(**newer)}}, "m1")
    await stage.wait(widgets, "w", "m1", lambda it: it["spec"]["shape"] == "round")


@pytest.mark.parametrize("has_webhook", [False, True])
async def test_a_crd_keeps_the_conversion_that_the_member_filled_in(stage, has_webhook):
    def conversion(**config):
        hook = {"clientConfig": HOOK["clientConfig"] | config, "conversionReviewVersions": ["v1"]}
        return {"conversion": {"strategy": "Webhook", "webhook": hook}}

    tree = definition(f"{stage.namespace}.example")
    tree["spec"] |= conversion() if has_webhook else {}
    name = (await send(stage, CRDS, tree))["metadata"]["name"]
    bundle = base64.b64encode(stage.planes["m1"].authority.certificate.read_bytes()).decode()

    await stage.patch(CRDS, name, {"spec": conversion(caBundle=bundle)}, "m1")

    assert conversion(caBundle=bundle).items() <= (await change(stage, CRDS, name))["spec"].items()


async def test_an_override_sees_the_hubs_defaults_and_what_it_sets_is_the_hubs(stage):
    changes = {"/spec/strategy/rollingUpdate/maxSurge": 2, "/spec/revisionHistoryLimit": 10}
    patches = [{"operator": "replace", "path": path, "value": it} for path, it in changes.items()]
    rules = [{"overriders": {"plaintext": patches}}]
    selector = {"apiVersion": "apps/v1", "kind": "Deployment"}
    tree = policy_tree("o", selector, stage.namespace, overrideRules=rules)
    await stage.create(OVERRIDE_POLICIES, tree | {"kind": "OverridePolicy"})
    await stage.settle("m1")
    await send(stage, DEPLOYMENTS, deployment(), 4)

    theirs = {"revisionHistoryLimit": 1, "strategy": {"rollingUpdate": {"maxUnavailable": 0}}}
    await stage.patch(DEPLOYMENTS, "web", {"spec": theirs}, "m1")

    copy = await stage.wait(
        DEPLOYMENTS, "web", "m1", lambda it: it["spec"]["revisionHistoryLimit"] == 10
    )
    assert copy["spec"]["strategy"]["rollingUpdate"] == {"maxSurge": 2, "maxUnavailable": 0}


async def test_a_share_is_the_hubs_though_the_user_wrote_no_count(stage):
    workload = deployment(namespace=stage.namespace)
    del workload["spec"]["replicas"]
    await stage.fleet.hub.api.apply(DEPLOYMENTS, workload, manager="user")
    await stage.policy()
    await stage.schedule(m1=1)
    await stage.runs("m1", 1)

    await stage.patch(DEPLOYMENTS, "web", {"spec": {"replicas": 0}}, "m1", subresource="scale")

    await stage.runs("m1", 1)


async def test_drift_is_repaired_that_happened_while_the_propagator_was_down(stage):
    probe = {"httpGet": {"port": 80}}
    workload = web_with(args=["a"], env=variables("A", "B"), livenessProbe=probe)
    pod(workload)["automountServiceAccountToken"] = False
    drifts = {
        "args": ("add", f"{CONTAINER}/args/-", "b"),
        "env": ("remove", f"{CONTAINER}/env/0"),
        "token": ("remove", "/spec/template/spec/automountServiceAccountToken"),
        "probe": ("replace", f"{CONTAINER}/livenessProbe", {"tcpSocket": {"port": 80}}),
        "label": ("remove", "/metadata/labels/app"),
        "selector": ("add", "/spec/selector/track", "canary"),
        "port": ("replace", "/spec/ports/0/port", 81),
    }
    service = {"spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}}
    copies = {}
    for name in drifts:
        resource, tree = (
            (SERVICES, service) if name in ("selector", "port") else (DEPLOYMENTS, workload)
        )
        metadata = {"metadata": {"name": name, "labels": {"app": "web"}}}
        copies[name] = resource, await send(stage, resource, tree | metadata, 4)

    async with stage.propagator.down():
        for name, (resource, _) in copies.items():
            await edit(stage, resource, name, "m1", *drifts[name])

    for name, (resource, before) in copies.items():

        def is_as_before(copy, before=before):
            labels = copy["metadata"]["labels"] == before["metadata"]["labels"]
            return labels and body(copy) == body(before)

        await stage.wait(resource, name, "m1", is_as_before)


async def test_a_dropped_field_leaves_and_what_the_member_added_beside_it_stays(stage):
    await send(stage, DEPLOYMENTS, web_with(env=variables("A", "B"), args=["a"]), 4)
    await edit(stage, DEPLOYMENTS, "web", "m1", "add", f"{CONTAINER}/env/-", {"name": "THEIRS"})

    await edit(stage, DEPLOYMENTS, "web", "hub", "remove", f"{CONTAINER}/env")
    await edit(stage, DEPLOYMENTS, "web", "hub", "remove", f"{CONTAINER}/args")

    [container] = pod(await change(stage, DEPLOYMENTS, "web"))["containers"]
    assert (container["env"], container.get("args")) == ([{"name": "THEIRS"}], None)


async def test_a_change_that_clashes_with_the_members_defaults_arrives(stage):
    await send(stage, DEPLOYMENTS, deployment(serviceAccountName="web"), 4)

    strategy = {"type": "Recreate", "rollingUpdate": None}
    template = {"spec": {"serviceAccountName": None, "serviceAccount": None}}
    patch = {"spec": {"strategy": strategy, "template": template}}
    copy = await change(stage, DEPLOYMENTS, "web", patch)

    assert copy["spec"]["strategy"] == {"type": "Recreate"}
    assert "serviceAccountName" not in pod(copy)


async def test_a_list_with_a_duplicate_key_arrives_though_apply_refuses_it(stage):
    await send(stage, DEPLOYMENTS, web_with(env=variables("A", "A", "B")), 4)
    await stage.patch(DEPLOYMENTS, "web", {"spec": {"minReadySeconds": 7}}, "m1")

    for names in ("AAC", "D", "DD", "E"):
        await edit(stage, DEPLOYMENTS, "web", "hub", "add", f"{CONTAINER}/env", variables(*names))
        copy = await change(stage, DEPLOYMENTS, "web")

        assert pod(copy)["containers"][0]["env"] == variables(*names)
        assert copy["spec"]["minReadySeconds"] == 7


@asynccontextmanager
async def mirroring_images(stage):
    """A webhook in m1 that rewrites the image of each Deployment in the test's namespace."""

    async def review(request):
        asked = (await request.json())["request"]
        image = pod(asked["object"])["containers"][0]["image"].removeprefix("mirror/")
        patch = [{"op": "replace", "path": f"{CONTAINER}/image", "value": f"mirror/{image}"}]
        response = {"uid": asked["uid"], "allowed": True, "patchType": "JSONPatch"}
        response["patch"] = base64.b64encode(json.dumps(patch).encode()).decode()
        envelope = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
        return web.json_response(envelope | {"response": response})

    member, port = stage.planes["m1"], free_port()
    pair, tls = member.authority.issue("webhook"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pair.certificate, pair.key)
    runner = web.ServerRunner(web.Server(review), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, LOOPBACK, port, ssl_context=tls).start()
    bundle = base64.b64encode(member.authority.certificate.read_bytes()).decode()
    rule = {"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"]}
    hook = HOOK | {
        "clientConfig": {"url": f"https://{LOOPBACK}:{port}/", "caBundle": bundle},
        "rules": [rule | {"operations": ["CREATE", "UPDATE"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": stage.namespace}},
    }
    await stage.create(NAMESPACES, named(stage.namespace), "m1")
    await stage.create(MUTATING, named(stage.namespace, webhooks=[hook]), "m1")

    async def is_called():
        probe = deployment(namespace=stage.namespace)
        return b"mirror/" in await member.api.create(DEPLOYMENTS, probe, query={"dryRun": "All"})

    try:
        await until(is_called)
        yield
    finally:
        await stage.delete(MUTATING, stage.namespace, "m1")
        await runner.cleanup()


async def test_a_webhook_that_rewrites_the_hubs_field_is_not_fought(stage):
    async with mirroring_images(stage):
        await send(stage, DEPLOYMENTS, deployment(), 4)
        before = await writes(stage)

        await stage.patch(DEPLOYMENTS, "web", {"spec": {"minReadySeconds": 7}}, "m1")
        await stage.become_ready("m1")
        await stage.entry("m1", lambda entry: entry["health"] == "Healthy")
        assert await writes(stage) == before

        await edit(stage, DEPLOYMENTS, "web", "m1", "replace", f"{CONTAINER}/image", "stray")
        await stage.wait(
            DEPLOYMENTS, "web", "m1", lambda it: pod(it)["containers"][0]["image"] == "mirror/web:1"
        )


async def test_an_overwritten_object_loses_its_deployers_fields_and_keeps_its_operators(stage):
    await stage.create(NAMESPACES, named(stage.namespace), "m1")
    theirs = named("notes", data={"same": "1", "other": "1", "extra": "1"})
    theirs["metadata"]["namespace"] = stage.namespace
    await stage.planes["m1"].api.create(CONFIG_MAPS, theirs, query={"fieldManager": "helm"})
    await stage.patch(CONFIG_MAPS, "notes", {"data": {"operators": "1"}}, "m1")

    ours = named("notes", data={"same": "1", "other": "2"})
    copy = await send(stage, CONFIG_MAPS, ours, conflictResolution="Overwrite")

    assert copy["data"] == {"same": "1", "other": "2", "operators": "1"}
    copy = await change(stage, CONFIG_MAPS, "notes", {"data": {"same": None}})
    assert copy["data"] == {"other": "2", "operators": "1"}


async def test_overwrite_keeps_filled_placeholders_and_a_claims_class(stage):
    await stage.create(NAMESPACES, named(stage.namespace), "m1")
    await stage.create(SECRETS, named("keys", data={"key": ""}), "m1")
    filled = {"key": BUNDLE, "ca": BUNDLE}
    await stage.patch(SECRETS, "keys", {"data": filled}, "m1")
    await stage.create(CLAIMS, named("data", spec=SIZE | {"storageClassName": "fast"}), "m1")

    terms = {"conflictResolution": "Overwrite"}
    secret = await send(stage, SECRETS, named("keys", data={"key": ""}), **terms)
    claim = await send(stage, CLAIMS, named("data", spec=SIZE), **terms)

    assert (secret["data"], claim["spec"]["storageClassName"]) == (filled, "fast")


async def test_a_create_overwrites_nothing_and_an_update_brings_nothing_back(stage):
    api, tree = stage.planes["m1"].api, named(stage.namespace, data={"a": "1"})
    tree["metadata"]["namespace"] = "default"
    made = decode(await api.apply_new(CONFIG_MAPS, tree), dict)["metadata"]

    with pytest.raises(ConflictError):
        await api.apply_new(CONFIG_MAPS, tree | {"data": {"a": "2"}})
    await api.delete(CONFIG_MAPS, ("default", stage.namespace))
    tree["metadata"] |= {name: made[name] for name in ("uid", "resourceVersion")}
    with pytest.raises(ConflictError):
        await api.apply(CONFIG_MAPS, tree)


async def rewrite_whole(stage, resource, copy):
    """Make the copy again as releases before server-side apply did: all the hub's spec, by POST."""
    name, api = copy["metadata"]["name"], stage.planes["m1"].api
    spec = (await stage.get(resource, name))["spec"]
    spec = {key: value for key, value in spec.items() if not key.startswith("clusterIP")}
    metadata = {
        key: copy["metadata"][key] for key in ("name", "namespace", "labels", "annotations")
    }
    await stage.patch(resource, name, {"metadata": {"finalizers": None}}, "m1")
    await stage.delete(resource, name, "m1")
    return decode(await api.create(resource, {"metadata": metadata, "spec": spec}), dict)


async def test_copies_that_were_written_whole_are_taken_over_unchanged_and_then_follow(stage):
    workload = web_with(env=variables("A", "B"), livenessProbe={"httpGet": {"port": 80}})
    trees = {DEPLOYMENTS: workload, SERVICES: door({}, {}), CLAIMS: named("data", spec=SIZE)}
    async with default_class(stage, "hub"):
        copies = {
            resource: await send(stage, resource, tree, 4) for resource, tree in trees.items()
        }
    async with stage.propagator.down():
        copies = {it: await rewrite_whole(stage, it, copy) for it, copy in copies.items()}

    for resource, before in copies.items():
        after = await change(stage, resource, before["metadata"]["name"])
        assert after["spec"] == before["spec"]
        assert after["metadata"]["uid"] == before["metadata"]["uid"]
        assert (await change(stage, resource, before["metadata"]["name"]))["spec"] == before["spec"]
    await edit(stage, DEPLOYMENTS, "web", "hub", "remove", f"{CONTAINER}/env/0")
    await edit(stage, DEPLOYMENTS, "web", "hub", "remove", f"{CONTAINER}/livenessProbe")
    copy = await change(stage, DEPLOYMENTS, "web", {"metadata": {"labels": {"app": None}}})
    assert pod(copy) == pod(await stage.get(DEPLOYMENTS, "web"))
    assert "app" not in copy["metadata"]["labels"]


@pytest.mark.parametrize(("placement", "expected"), [(DIVIDED, [2, 1]), ({}, [3, 3])])
async def test_a_divided_stateful_sets_partition_counts_across_the_members(
    stage, placement, expected
):
    spec = deployment()["spec"] | {"updateStrategy": {"rollingUpdate": {"partition": 3}}}
    await stage.policy("db", {"apiVersion": "apps/v1", "kind": "StatefulSet"}, placement=placement)
    await stage.create(STATEFUL_SETS, named("db", spec=spec))

    share = 2 if placement else 4
    await stage.schedule("db-statefulset", m1=share, m2=share)

    copies = [await stage.wait(STATEFUL_SETS, "db", member) for member in ("m1", "m2")]
    assert [it["spec"]["updateStrategy"]["rollingUpdate"]["partition"] for it in copies] == expected
