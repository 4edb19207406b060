"""Disruption budgets, and the eviction itself."""

from msgspec.structs import replace

from restow.drain.eviction import evict
from restow.drain.options import Options
from restow.drain.views import BUDGETS, Pod
from restow.kube.resources import PODS, Resource
from restow.model.meta import Key
from restow.model.view import decode
from restow.sandbox.kubelet import STOP_AFTER
from restow.sandbox.processes import until
from tests.drain.site import outcomes


async def test_a_protected_pod_goes_to_the_back_and_is_tried_again(site):
    await site.app_with_disk("guarded", priority=900)
    await site.app_with_disk("free")
    await site.budget("strict", {"app": "guarded"}, maxUnavailable=0)
    await site.settle()

    draining = site.drain()
    await site.until_step("free", "gone")
    assert site.apps_on(site.old) == ["guarded"]
    await site.budget("strict", {"app": "guarded"}, maxUnavailable=1)

    assert (await draining).ok
    assert site.evicted == ["free", "guarded"]
    assert await site.event_reasons() == {"DrainStarted", "EvictionBlocked", "Drained"}


async def test_a_budget_is_never_broken(site):
    await site.app("web", replicas=5)
    await site.budget("web", {"app": "web"}, maxUnavailable=1)
    await site.settle()
    site.readiness.clear()

    assert (await site.drain()).ok

    changes = sorted([(at, -1) for _, at in site.evictions] + [(at, 1) for _, at in site.readiness])
    assert [change for _, change in changes][:9] == [-1, 1] * 4 + [-1]


async def test_budgets_that_can_never_allow_an_eviction_are_named_before_the_cordon(site):
    for app in ("zero", "all", "twice"):
        await site.app(app, replicas=1)
    await site.bare_pod("bare")
    # When a pod under two budgets turns ready, the disruption controller updates only one.
    await site.until_ready()
    await site.budget("zero", {"app": "zero"}, maxUnavailable="0%")
    await site.budget("all", {"app": "all"}, minAvailable=1)
    await site.budget("one", {"app": "twice"}, maxUnavailable=1)
    await site.budget("two", {"app": "twice"}, maxUnavailable=1)
    await site.budget("bare", {"app": "bare"}, maxUnavailable=1)
    await site.settle()

    report = await site.drain_to_timeout("blocked", 4, force=True)

    never = f"budget {site.name}/{{}} can never allow an eviction: {{}}".format
    reasons = [
        never("all", "it needs 1 healthy pods of 1"),
        never("bare", "it finds no controller that says how many pods there should be"),
        f"budgets {site.name}/one and {site.name}/two overlap, "
        "and a pod under several can never be evicted",
        never("zero", "maxUnavailable is 0%"),
    ]
    assert [step.reason for step in site.steps[:4]] == reasons
    assert site.steps[4].state == "cordoned"
    assert list(outcomes(report).values()) == [("blocked", reason) for reason in reasons]
    assert not report.ok
    assert site.evicted == []


async def test_pods_that_share_a_volume_under_one_budget_end_at_the_timeout_as_a_deadlock(site):
    await site.app("pair", await site.disk("shared"), replicas=2)
    await site.budget("pair", {"app": "pair"}, maxUnavailable=1)
    await site.settle()
    first = site.drain()
    await until(lambda: site.pods(site.new) and len(site.pods(site.old)) == 1)
    first.cancel()

    report = await site.drain_to_timeout("blocked", 1)

    assert not report.ok
    [left] = [pod for pod in report.nodes[0].pods if pod.state == "blocked"]
    assert left.reason.startswith(
        f"deadlock: budget {site.name}/pair waits for {site.pods(site.new)[0].metadata.name}, "
        "which cannot start while this pod keeps their shared volume (claim shared) on the node."
    )
    assert site.evicted == ["pair"]


async def test_only_disable_eviction_goes_against_a_budget(site):
    await site.app("web")
    await site.budget("strict", {"app": "web"}, maxUnavailable=0)
    await site.settle()

    assert (await site.drain(disable_eviction=True)).ok
    assert site.apps_on(site.old) == []
    assert await site.api.find(BUDGETS, Key(site.name, "strict"))


async def test_an_eviction_never_hits_a_namesake(site):
    await site.bare_pod("db")
    await site.settle()
    [pod] = site.pods()
    earlier = replace(pod, metadata=replace(pod.metadata, uid="of-an-earlier-pod"))

    for options in (Options(), Options(disable_eviction=True)):
        assert "UID" in (await evict(site.api, earlier, options)).message

    assert not decode(await site.api.get(PODS, pod.metadata.key), Pod).terminating


async def test_admission_is_told_that_an_eviction_is_a_dry_run(site):
    await site.app("web")
    await site.settle()
    rule = {"apiGroups": [""], "apiVersions": ["*"], "operations": ["CREATE"]}
    policy = {
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": site.name}},
            "resourceRules": [rule | {"resources": ["pods/eviction"]}],
        },
        "validations": [
            {"expression": "false", "messageExpression": "request.dryRun ? 'dry' : 'in earnest'"}
        ],
    }
    binding = {"policyName": site.name, "validationActions": ["Deny"]}
    for kind, plural, spec in (
        ("Policy", "policies", policy),
        ("PolicyBinding", "policybindings", binding),
    ):
        resource = Resource(
            "admissionregistration.k8s.io/v1",
            f"ValidatingAdmission{kind}",
            f"validatingadmission{plural}",
            False,
        )
        await site.api.create(resource, {"metadata": {"name": site.name}, "spec": spec})

    refusal = await until(lambda: evict(site.api, site.pods()[0], Options(dry_run="server")))

    assert refusal.message.endswith("denied request: dry")


async def test_the_grace_period_replaces_the_pods_own(site):
    await site.app("slow", annotations={STOP_AFTER: "1h"})
    await site.settle()

    draining = site.drain(grace_period=777)
    await site.until_step("slow", "evicted")
    draining.cancel()

    stored = await site.api.get(PODS, site.pods(site.old)[0].metadata.key)
    assert b'"deletionGracePeriodSeconds":777' in stored
