"""The command itself, and kubectl's safety checks beside kubectl."""

import asyncio
import json
import os
import pty
import re
import signal

import pytest

from restow.drain.options import Options
from restow.drain.pool import drain
from restow.kube.api import connect
from restow.kube.errors import ApiError
from restow.kube.resources import DAEMON_SETS, PODS, Resource
from restow.model.errors import InputError
from restow.model.meta import Key
from restow.sandbox.processes import RESTOW, until
from tests.drain.site import app_of, outcomes

RBAC = "rbac.authorization.k8s.io"
ROLES = Resource(f"{RBAC}/v1", "ClusterRole", "clusterroles", namespaced=False)
BINDINGS = Resource(f"{RBAC}/v1", "ClusterRoleBinding", "clusterrolebindings", namespaced=False)


async def _run(site, *arguments, program=RESTOW):
    command = [*program, "drain", *arguments, f"--kubeconfig={site.plane.kubeconfig}"]
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*command, stdout=pipe, stderr=pipe)
    out, err = await process.communicate()
    return process.returncode, out.decode(), err.decode()


async def test_the_safety_checks_agree_with_kubectl(site):
    scratch = {"name": "scratch", "emptyDir": {}}
    await site.app("web")
    await site.app("cache", scratch)
    await site.app("agent", kind=DAEMON_SETS)
    await site.bare_pod("bare")
    await site.bare_pod("done", scratch)
    mirror = site.template(
        "mirror", annotations={"kubernetes.io/config.mirror": "1"}, nodeName=site.old
    )
    await site.api.create(PODS, mirror | {"metadata": mirror["metadata"] | site.meta("mirror")})
    await until(lambda: sum(pod.ready for pod in site.pods()) == 6)
    finished = {"status": {"phase": "Succeeded"}}
    await site.api.patch(PODS, Key(site.name, "done"), finished, subresource="status")
    kubectl = [site.sandbox.programs / "kubectl", f"--cache-dir={site.sandbox.folder / 'cache'}"]
    flags = {"ignore_daemonsets": "agent", "delete_emptydir_data": "cache", "force": "bare"}

    for missing in (*flags, None):
        given = {flag: True for flag in flags if flag != missing}
        spelled = [f"--{flag.replace('_', '-')}" for flag in given]
        status, out, err = await _run(site, site.old, "--dry-run=server", *spelled, program=kubectl)
        report = await site.drain(dry_run="server", **given)

        states = {app: state for app, (state, _) in outcomes(report).items()}
        assert report.ok == (status == 0) == (missing is None)
        if missing:
            assert [app for app in states if states[app] == "refused"] == [flags[missing]]
            assert f"{site.name}/{flags[missing]}" in err
    theirs = {app_of(name) for name in re.findall(r"evicting pod \S+/(\S+)", out)}
    assert {app for app in states if states[app] == "waiting"} == theirs
    assert not await site.is_cordoned(site.old)

    assert not (await site.drain(force=True)).ok
    assert site.evicted == []
    assert await site.is_cordoned(site.old)
    assert (await site.drain(**given)).ok
    await until(lambda: site.apps_on(site.old) == ["agent", "mirror"])


async def test_a_dry_run_prints_the_order_and_who_has_no_room_and_changes_nothing(site):
    await site.app_with_disk("low", cpu="3")
    await site.app_with_disk("high", priority=900)
    await site.app("web")
    await site.budget("web", {"app": "web"}, maxUnavailable=0)
    await site.settle(spare_cpu=2)

    status, out, _ = await _run(site, "--dry-run", f"node/{site.old}", "--grace-period", "-1")

    header, *rows, footer = [re.split(r"   +", line) for line in out.splitlines()]
    assert header == ["NODE", "POD", "TURN", "PRIORITY", "VOLUMES", "NOTE"]
    assert [row[2:5] for row in rows] == [
        ["at once", "0", "-"],
        ["1", "900", site.volume("high")],
        ["2", "0", site.volume("low")],
    ]
    assert "can never allow an eviction" in rows[0][5]
    assert re.match("no room: .*cpu: no room on 1 node", rows[2][5])
    assert (status, footer) == (0, ["Nothing was changed (client dry run)."])

    status, out, _ = await _run(site, site.old, "--dry-run=server", "-ojson", "--context=member")

    assert status == 1
    assert [pod["state"] for pod in json.loads(out)["nodes"][0]["pods"]] == [
        "blocked",
        "waiting",
        "waiting",
    ]
    assert site.evicted == []
    assert not await site.is_cordoned(site.old)


async def test_interrupted_it_lists_what_is_left_and_run_again_it_carries_on(site):
    await site.app_with_disk("a")
    await site.app_with_disk("b")
    await site.settle()
    site.stick("detach", "a")
    command = [*RESTOW, "drain", site.old, f"--kubeconfig={site.plane.kubeconfig}"]
    process = site.sandbox.spawn("drain", command)
    await until(lambda: f"detaching: {site.volume('a')}" in process.output())
    process.signal(signal.SIGINT)

    assert await process.wait() == 130
    assert re.search(rf"Z {site.old} cordoned\n.*Z {site.old} draining\n", process.output())
    assert re.search(rf"{site.name}/b-\S+ +waiting +not evicted yet", process.output())

    site.release("detach", "a")
    status, out, err = await _run(site, site.old, "-o", "json")

    [node] = json.loads(out)["nodes"]
    assert (status, node["state"]) == (0, "drained")
    assert [(app_of(pod["name"]), pod["state"]) for pod in node["pods"]] == [("b", "gone")]
    assert err.endswith(f"{site.old} drained\n")


async def test_a_terminal_gets_a_live_table_and_a_timeout_fails(site):
    await site.app("web")
    await site.budget("web", {"app": "web"}, maxUnavailable=0)
    await site.settle()
    ours, theirs = pty.openpty()
    command = [*RESTOW, "drain", site.old, f"--kubeconfig={site.plane.kubeconfig}"]
    env = os.environ | {"TERM": "xterm", "COLUMNS": "200"}
    process = await asyncio.create_subprocess_exec(*command, stdout=theirs, env=env)
    shown = bytearray()
    asyncio.get_running_loop().add_reader(ours, lambda: shown.extend(os.read(ours, 65536)))
    try:
        await until(lambda: re.search(rb"web-\S+ +at once +blocked +budget", shown))
    finally:
        process.terminate()
        await process.wait()
        asyncio.get_running_loop().remove_reader(ours)
        os.close(ours)
        os.close(theirs)

    assert b"Nodes: 1 draining. Pods: 0 gone, 1 left." in shown

    status, out, _ = await _run(site, site.old, "--timeout=500ms")

    assert status == 1
    assert f"{site.old} failed: --timeout of 500ms reached; pods left: 1" in out
    assert re.search(r"POD LEFT.*\n.*/web-.* can never allow an eviction", out)


async def test_bad_input_is_named_and_changes_nothing(site):
    for names, options, message in [
        ([], {}, "name the nodes to drain, or select them with -l, but not both"),
        ([site.old], {"selector": "a=b"}, "but not both"),
        ([site.old, "typo"], {}, "there is no node 'typo' at https://"),
        (["../pods"], {}, "'../pods' is not a valid name"),
        ([], {"selector": "no=such"}, "-l: no node matches 'no=such'"),
        ([], {"selector": "a in"}, "-l: .*expected"),
        ([site.old], {"pod_selector": "a in"}, "--pod-selector: .*expected"),
        ([site.old], {"parallel_volumes": 0}, "--parallel-volumes must be 1 or more"),
    ]:
        with pytest.raises(InputError, match=message):
            await site.drain(names, **options)
    status, _, err = await _run(site, site.old, "--dry-run=maybe")

    assert (status, "--dry-run" in err) == (2, True)
    assert not await site.is_cordoned(site.old)


async def test_the_documented_rights_are_enough_and_a_missing_one_is_named(site):
    await site.app_with_disk("db")
    await site.settle()
    rights = [
        ("", "nodes", "get list watch patch"),
        ("", "pods", "list watch"),
        ("", "pods/eviction events", "create"),
        ("", "persistentvolumeclaims persistentvolumes", "get"),
        ("apps", "daemonsets", "get"),
        ("policy", "poddisruptionbudgets", "list watch"),
        ("storage.k8s.io", "volumeattachments", "list watch"),
    ]
    rules = [{"apiGroups": [g], "resources": r.split(), "verbs": v.split()} for g, r, v in rights]
    for user, granted in (("operator", rules), ("novice", rules[:-1])):
        name, role = {"name": user}, {"apiGroup": RBAC, "kind": "ClusterRole", "name": user}
        await site.api.create(ROLES, {"metadata": name, "rules": granted})
        binding = {"metadata": name, "roleRef": role, "subjects": [name | {"kind": "User"}]}
        await site.api.create(BINDINGS, binding)

    async with connect(site.plane.kubeconfig_for("novice")) as api:
        with pytest.raises(ApiError, match="is forbidden"):
            await drain(api, [site.old])
    assert not await site.is_cordoned(site.old)
    async with connect(site.plane.kubeconfig_for("operator")) as api:
        assert (await drain(api, [site.old], Options())).ok
