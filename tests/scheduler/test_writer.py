import json
import ssl
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import REGISTRY

from restow.hub.bindings import Bindings
from restow.kube.cache import Cache, watching
from restow.kube.listing import Scope
from restow.kube.resources import BINDINGS, Resource
from restow.model.binding import Binding
from restow.model.meta import Key
from restow.sandbox.processes import LOOPBACK, free_port, until
from tests.scheduler.stage import AGGREGATED, binding

WEBHOOKS = Resource(
    "admissionregistration.k8s.io/v1",
    "ValidatingWebhookConfiguration",
    "validatingwebhookconfigurations",
    namespaced=False,
)


@asynccontextmanager
async def admission(stage, judge):
    """`await judge(old, new)` gives the Status with which to refuse an update of a binding."""
    called = []

    async def review(request):
        body = await request.json()
        asked = body["request"]
        called.append(asked["name"])
        refusal = asked["oldObject"] and await judge(asked["oldObject"], asked["object"])
        response = {"uid": asked["uid"], "allowed": not refusal, "status": refusal}
        return web.json_response(body | {"request": None, "response": response})

    app, port, tls = web.Application(), free_port(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    app.router.add_post("/", review)
    tls.load_cert_chain(*stage.plane.authority.issue("webhook"))
    await (runner := web.AppRunner(app, shutdown_timeout=0.1)).setup()
    await web.TCPSite(runner, LOOPBACK, port, ssl_context=tls).start()
    rule = {
        "apiGroups": ["work.karmada.io"],
        "apiVersions": ["*"],
        "operations": ["CREATE", "UPDATE"],
    }
    hook = {
        "name": "quota.example.com",
        "clientConfig": {
            "url": f"https://{LOOPBACK}:{port}/",
            "caBundle": stage.plane.authority.certificate.read_bytes(),
        },
        "rules": [rule | {"resources": ["resourcebindings"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": stage.namespace}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }

    async def in_force():
        await stage.api.create(BINDINGS, binding(stage.namespace, "x", 1), query={"dryRun": "All"})
        return called

    await stage.api.create(WEBHOOKS, {"metadata": {"name": stage.namespace}, "webhooks": [hook]})
    try:
        await until(in_force, "the webhook")
        yield
    finally:
        await stage.api.delete(WEBHOOKS, Key("", stage.namespace))
        await runner.cleanup()


def total(tree):
    return sum(share.get("replicas", 0) for share in tree["spec"].get("clusters", ()))


async def test_a_binding_costs_two_writes_and_then_none(stage):
    await stage.cluster("m1", 10)
    await stage.bind("web", 2)
    versions, bindings = [], Cache(stage.api, BINDINGS, Binding, Scope(stage.namespace))
    bindings.subscribe(
        lambda _, new: versions.append((new.key.name, new.shares, bool(new.scheduled)))
    )
    async with watching(bindings):
        async with stage.scheduler():
            await stage.placed("web")
        async with stage.scheduler():
            await stage.cluster("m2", 10)
            await stage.bind("zzz", 1)
            await until(lambda: versions[-1][0] == "zzz-deployment" and versions[-1][2])
    assert [rest for name, *rest in versions if name == "web-deployment"] == [
        [{}, False],
        [{"m1": 2}, False],
        [{"m1": 2}, True],
    ]


async def test_a_report_between_the_two_writes_is_kept_and_costs_no_conflict(stage, monkeypatch):
    async def report_first(bindings, written):
        await stage.report("web", m1=1)
        await until(lambda: bindings.get(written.key).status.aggregated_status)

    def conflicts():
        labels = {"method": "PATCH", "code": "409"}
        return REGISTRY.get_sample_value("restow_api_requests_total", labels)

    monkeypatch.setattr(Bindings, "echo", report_first)
    await stage.cluster("m1", 10)
    await stage.bind("web", 2)
    before = conflicts()
    async with stage.scheduler():
        assert await stage.placed("web") == {"m1": 2}
    assert (await stage.get("web")).status.aggregated_status[0].status.ready_replicas == 1
    assert conflicts() == before


async def test_a_write_over_quota_removes_nothing_holds_up_nobody_and_is_tried_again(stage):
    quota = {"replicas": 4}

    async def judge(old, new):
        if total(new) > quota["replicas"]:
            return {"code": 403, "reason": "QuotaExceeded", "message": "team is over its quota"}
        return None

    await stage.cluster("m1", 10)
    async with admission(stage, judge), stage.scheduler():
        await stage.bind("web", 3)
        await stage.placed("web")
        await stage.edit("web", replicas=6)
        refused = await stage.refused("web", "QuotaExceeded")
        assert refused.shares == {"m1": 3}
        assert refused.scheduled.message.endswith("team is over its quota")
        assert refused.status.scheduler_observed_generation < refused.metadata.generation
        await stage.bind("other", 4)
        assert await stage.placed("other") == {"m1": 4}
        quota["replicas"] = 6
        assert await stage.placed("web") == {"m1": 6}


async def test_a_decision_on_a_binding_that_has_changed_is_not_written(stage):
    totals = []

    async def judge(old, new):
        if total(new) != total(old):
            totals.append(total(new))
            if len(totals) == 1:
                await stage.edit("web", replicas=2)
        return

    await stage.cluster("m1", 10)
    bindings, stored = Cache(stage.api, BINDINGS, Binding, Scope(stage.namespace)), []
    bindings.subscribe(lambda _, new: new and stored.append(json.dumps(new.shares)))
    async with admission(stage, judge), watching(bindings), stage.scheduler():
        await stage.bind("web", 8, AGGREGATED)
        await until(lambda: stored and stored[-1] == '{"m1": 2}')
    assert totals == [8, 2]
    assert set(stored) == {"{}", '{"m1": 2}'}
