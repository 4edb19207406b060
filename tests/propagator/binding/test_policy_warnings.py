"""A policy that asks in vain gets a warning, and a tenant's overrides stop nobody else."""

import asyncio
import json

from restow.cli.main import main
from restow.kube.listing import Scope, list_objects
from restow.kube.resources import (
    CLUSTER_POLICIES,
    CONFIG_MAPS,
    DEPLOYMENTS,
    EVENTS,
    OVERRIDE_POLICIES,
    POLICIES,
)
from restow.model.meta import Key
from tests.policy.builders import DEPLOYMENT, deployment, policy_tree
from tests.policy.test_embedded_documents import config_map
from tests.policy.test_override_limits import alias_bomb, routes, timeouts

CONFIG_MAP = {"apiVersion": "v1", "kind": "ConfigMap"}


async def restow(stage, capsys, *arguments):
    capsys.readouterr()
    flags = f"--kubeconfig={stage.fleet.hub.kubeconfig}", "--enable-scheduler-estimator=false"
    status = await asyncio.to_thread(main, [*arguments, *flags, f"--namespace={stage.namespace}"])
    return status, *capsys.readouterr()


def override_tree(stage, name, selector, cluster=None, **overriders):
    rule = {"targetCluster": cluster or {}, "overriders": overriders}
    tree = policy_tree(name, selector, stage.namespace, overrideRules=[rule])
    return tree | {"kind": "OverridePolicy"}


async def test_what_a_policy_names_in_vain_is_a_warning_in_the_words_of_plan(
    stage, capsys, tmp_path
):
    home, wide = stage.namespace, f"wide-{stage.namespace}"
    await stage.policy("early", [DEPLOYMENT | {"name": "web"}, CONFIG_MAP])
    await stage.create(DEPLOYMENTS, deployment())
    misspelt = policy_tree("setting", DEPLOYMENT, home)
    misspelt["metadata"]["annotations"] = {"restow.dev/partail": "true"}
    m9 = {"clusterNames": ["m1", "m9"]}
    cases = [
        (
            POLICIES,
            policy_tree("name", DEPLOYMENT | {"name": "wbe"}, home),
            "SelectsNothing",
            f"spec.resourceSelectors[0]: there is no Deployment '{home}/wbe'",
        ),
        (
            CLUSTER_POLICIES,
            policy_tree(wide, DEPLOYMENT | {"namespace": "shpo"}, ""),
            "SelectsNothing",
            "spec.resourceSelectors[0]: there is no Deployment in namespace 'shpo'",
        ),
        (
            POLICIES,
            policy_tree("cluster", DEPLOYMENT, home, placement={"clusterAffinity": m9}),
            "UnknownCluster",
            "the hub has no cluster m9",
        ),
        (
            OVERRIDE_POLICIES,
            override_tree(stage, "rule", DEPLOYMENT, m9),
            "UnknownCluster",
            "the hub has no cluster m9",
        ),
        (
            OVERRIDE_POLICIES,
            override_tree(stage, "target", CONFIG_MAP | {"name": "none"}),
            "SelectsNothing",
            f"spec.resourceSelectors[0]: there is no ConfigMap '{home}/none'",
        ),
        (
            POLICIES,
            misspelt,
            "InvalidSetting",
            "metadata.annotations: 'restow.dev/partail' is no setting; "
            "did you mean restow.dev/partial?",
        ),
    ]
    for resource, tree, _, _ in cases:
        await stage.create(resource, tree)
    (file := tmp_path / "policies.json").write_text(json.dumps([case[1] for case in cases]))

    _, _, errors = await restow(stage, capsys, "plan", "-f", str(file))

    for _, tree, reason, message in cases:
        name = tree["metadata"]["name"]
        assert await stage.event(reason, name, "default" if name == wide else home) == message
        assert f"{name}: {message}\n" in errors
    about_early = Scope(home, fields="involvedObject.name=early")
    assert await list_objects(stage.fleet.hub.api, EVENTS, dict, about_early) == []
    await stage.delete(CLUSTER_POLICIES, wide)

    await stage.create(CONFIG_MAPS, {"metadata": {"name": "none"}})
    edited = {"metadata": {"annotations": {"look": "again"}}}  # or that would take 30 seconds
    await stage.fleet.hub.api.patch(OVERRIDE_POLICIES, Key(home, "target"), edited)
    assert await stage.event("Resolved", "target") == f"This no longer holds: {cases[4][3]}"


async def test_large_and_failing_overrides_concern_only_their_own_resource(stage, capsys):
    bomb = [{"fieldPath": "/data/it", "yaml": [{"subPath": "/l29/0/0", "operator": "remove"}]}]
    for name, text, edits in (
        ("big", routes(14_000), timeouts(20)),
        ("bomb", alias_bomb(30), bomb),
    ):
        selector = CONFIG_MAP | {"name": name}
        await stage.create(
            OVERRIDE_POLICIES, override_tree(stage, name, selector, fieldOverrider=edits)
        )
        await stage.policy(name, selector)
        await stage.create(CONFIG_MAPS, config_map(text, name))
        await stage.schedule(f"{name}-configmap", m1=0, m2=0)

    await stage.settle()

    for member in ("m1", "m2"):
        copy = await stage.wait(CONFIG_MAPS, "big", member)
        assert copy["data"]["it"] == routes(14_000).replace("5s", "long", 20)
        await stage.entry(member, lambda it: "500,000" in it["appliedMessage"], "bomb-configmap")
        await stage.entry(member, lambda it: it["applied"], "big-configmap")
    _, printed, _ = await restow(stage, capsys, "status", "-o", "json")
    [troubled] = json.loads(printed)["troubled"]
    [problem] = troubled["problems"]
    assert (troubled["name"], problem["reason"]) == ("bomb", "OverrideFails")
    assert problem["clusters"] == ["m1", "m2"]
    await stage.delete(CONFIG_MAPS, "big")
    await stage.delete(CONFIG_MAPS, "bomb")
