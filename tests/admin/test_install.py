import asyncio
import re

import pytest
import yaml
from msgspec import inspect

from restow.admin.apis import HUB_APIS
from restow.admin.install import install
from restow.admin.schemas import policies
from restow.cli.main import main
from restow.kube.errors import ApiError
from restow.kube.listing import list_objects
from restow.kube.resources import CLUSTER_POLICIES, CRDS, POLICIES
from restow.manifests.files import read_manifests
from restow.model.meta import Object
from restow.model.policy import OverrideSpec, PropagationSpec
from restow.sandbox.processes import until
from tests.policy.builders import BY_LABELS, BY_NAME, DEPLOYMENT, policy_tree


async def refusal(api, resource, tree):
    try:
        await api.create(resource, tree, query={"dryRun": "All"})
    except ApiError as error:
        return str(error)
    return None


@pytest.fixture(scope="module")
async def hub(apiserver):
    await install(apiserver.api, check=False)
    misspelt = policy_tree("a", DEPLOYMENT, "default", misspelt=1)
    await until(lambda: refusal(apiserver.api, POLICIES, misspelt), "the guards to take effect")
    return apiserver.api


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"placement": {"clusterAfinity": {}}}, 'unknown field "spec.placement.clusterAfinity"'),
        ({"selector": DEPLOYMENT | {"nmae": "a"}}, '"spec.resourceSelectors[].nmae"'),
        ({"selector": BY_NAME}, "selects only in its own namespace"),
        ({"selector": BY_LABELS, "preemption": "Always"}, "each of resourceSelectors needs a name"),
        ({"selector": {"name": "a"}}, "spec.resourceSelectors[0].kind: Required"),
        (
            {"namespace": "", "selector": DEPLOYMENT | {"name": "a"}, "preemption": "Always"},
            "a namespaced kind needs a namespace",
        ),
        (
            {"placement": {"clusterAffinity": {}, "clusterAffinities": []}},
            "give clusterAffinity or clusterAffinities, not both",
        ),
        (
            {"placement": {"spreadConstraints": [{"minGroups": 3, "maxGroups": 2}]}},
            "maxGroups is less than minGroups",
        ),
    ],
)
async def test_the_hub_refuses_a_bad_policy_from_any_client_and_says_why(hub, spec, message):
    tree = policy_tree("a", **{"selector": DEPLOYMENT, "namespace": "default"} | spec)

    assert message in await refusal(
        hub, POLICIES if tree["metadata"]["namespace"] else CLUSTER_POLICIES, tree
    )


async def test_a_wide_policy_may_preempt_a_kind_that_has_no_namespace(hub):
    selector = {"apiVersion": "v1", "kind": "Namespace", "name": "shop"}

    tree = policy_tree("a", [selector, BY_NAME], "", preemption="Always")

    assert await refusal(hub, CLUSTER_POLICIES, tree) is None


async def test_installing_again_changes_nothing(hub):
    async def generations():
        return {
            it.metadata.name: it.metadata.generation for it in await list_objects(hub, CRDS, Object)
        }

    before = await generations()

    installed = await install(hub, check=False)

    assert set(installed.outcomes.values()) == {"up to date"}
    assert await generations() == before


async def test_karmadas_apis_are_left_alone_and_no_propagator_runs_beside_them(sandbox, shared):
    hub = await sandbox.start("karmada")
    theirs = read_manifests([shared / "reference/karmada-crds"])
    await asyncio.gather(*(hub.api.create(CRDS, manifest.tree()) for manifest in theirs))

    printed = await sandbox.restow("install", f"--kubeconfig={hub.kubeconfig}")

    assert re.findall(r"(\S+) +added", printed) == ["clusters.cluster.karmada.io"]
    assert "no garbage collector answered" in printed
    assert {crd.metadata.generation for crd in await list_objects(hub.api, CRDS, Object)} == {1}
    propagator = await sandbox.service("propagator", f"--kubeconfig={hub.kubeconfig}", wait=False)
    assert await propagator.wait() == 1
    assert "is a Karmada hub" in propagator.output()


def test_a_dry_run_prints_every_definition_without_a_cluster(capsys):
    assert main(["install", "--dry-run", "--kubeconfig=/nowhere"]) == 0

    printed = yaml.safe_load_all(capsys.readouterr().out)
    names = [tree["metadata"]["name"] for tree in printed if tree["kind"] == CRDS.kind]
    assert names == [str(api.resource) for api in HUB_APIS]


def schema_paths(schema, path=""):
    if "items" in schema:
        yield from schema_paths(schema["items"], path)
    for name, field in schema.get("properties", {}).items():
        yield f"{path}.{name}"
        yield from schema_paths(field, f"{path}.{name}")


def view_paths(info, path=""):
    for inner in getattr(info, "types", [info.item_type] if hasattr(info, "item_type") else []):
        yield from view_paths(inner, path)
    for field in getattr(info, "fields", ()):
        yield f"{path}.{field.encode_name}"
        yield from view_paths(field.type, f"{path}.{field.encode_name}")


@pytest.mark.parametrize(
    ("schema", "view"), [(policies.PROPAGATION, PropagationSpec), (policies.OVERRIDE, OverrideSpec)]
)
def test_the_hub_takes_the_fields_that_the_propagator_reads(schema, view):
    unread = re.compile(r".*\.(application|statePreservation)\.")
    taken = {path for path in schema_paths(schema) if not unread.match(path)}

    assert taken == set(view_paths(inspect.type_info(view)))


@pytest.mark.parametrize("api", [api for api in HUB_APIS if "Policy" in api.resource.kind])
def test_a_policy_has_the_fields_that_it_has_in_karmada(api, shared):
    file = shared / f"reference/karmada-crds/policy.karmada.io_{api.resource.plural}.yaml"
    [version] = read_manifests([file])[0].tree()["spec"]["versions"]

    theirs = version["schema"]["openAPIV3Schema"]["properties"]["spec"]

    assert set(schema_paths(api.spec)) == set(schema_paths(theirs))
