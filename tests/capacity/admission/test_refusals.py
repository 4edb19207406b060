"""The estimate is an exact 0 for just the pods that a real API server refuses."""

import pytest

from restow.kube.errors import ApiError
from restow.kube.resources import NAMESPACES, PODS
from tests.capacity import builders as b

ENFORCE = "pod-security.kubernetes.io/enforce"
APP_ARMOR = "container.apparmor.security.beta.kubernetes.io/app"
GPU = "example.test/gpu"
HARD = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "seccompProfile": {"type": "RuntimeDefault"},
    "capabilities": {"drop": ["ALL"]},
}
CONTEXTS = [
    *({name: None} for name in HARD),
    {"runAsNonRoot": False},
    {"runAsUser": 0},
    {"runAsUser": 7},
    {"allowPrivilegeEscalation": True},
    {"allowPrivilegeEscalation": None, "privileged": True},
    {"seccompProfile": {"type": "Unconfined"}},
    {"appArmorProfile": {"type": "Unconfined"}},
    {"appArmorProfile": {"type": "RuntimeDefault"}},
    *({"seLinuxOptions": {"type": each}} for each in ("container_engine_t", "spc_t")),
    {"seLinuxOptions": {"user": "root"}},
    *(
        {"capabilities": {"drop": ["ALL"], "add": [each]}}
        for each in ("NET_BIND_SERVICE", "CHOWN", "SYS_ADMIN")
    ),
]
CONTAINERS = [
    {},
    *({"securityContext": HARD | each} for each in CONTEXTS),
    {"ports": [{"containerPort": 80, "hostPort": 80}]},
    {"readinessProbe": {"httpGet": {"port": 80}}},
    {"livenessProbe": {"tcpSocket": {"port": 80, "host": "example.test"}}},
    {"lifecycle": {"preStop": {"httpGet": {"port": 80, "host": "example.test"}}}},
    {"resources": {"requests": {GPU: 1}}},
    {"resources": {"requests": {GPU: 1}, "limits": {GPU: 2}}},
    {"resources": {"requests": {GPU: 1}, "limits": {GPU: 1}}},
]
INHERITED = {"runAsNonRoot": True, "seccompProfile": HARD["seccompProfile"]}
SPECS = [
    *({name: True} for name in ("hostNetwork", "hostPID", "hostIPC")),
    {"overhead": {"cpu": 1}},
    {"initContainers": [b.container("first")]},
    {"volumes": [{"name": "v", "hostPath": {"path": "/"}}]},
    {"volumes": [{"name": "v", "nfs": {"server": "example.test", "path": "/"}}]},
    {"volumes": [{"name": "v", "emptyDir": {}}, {"name": "w"}]},
    {"securityContext": {"runAsNonRoot": False}},
    {"securityContext": {"runAsUser": 0}},
    *(
        {"securityContext": {"sysctls": [{"name": name, "value": "1"}]}}
        for name in ("net.ipv4.tcp_syncookies", "net.ipv4.tcp_rmem", "kernel.msgmax")
    ),
    {
        "securityContext": INHERITED,
        "containers": [b.container(securityContext=HARD | dict.fromkeys(INHERITED))],
    },
    {
        "os": {"name": "windows"},
        "containers": [b.container(securityContext={"runAsNonRoot": True})],
    },
]


def templates():
    def made(container=None, annotations=None, **spec):
        containers = [b.container(securityContext=HARD) | (container or {})]
        return {"metadata": {"annotations": annotations}, "spec": {"containers": containers} | spec}

    yield from map(made, CONTAINERS)
    yield from (made(**each) for each in SPECS)
    for profile in ("unconfined", "localhost/ours"):
        yield made(annotations={APP_ARMOR: profile, "other": "unconfined"})


@pytest.mark.parametrize("version", ["latest", "v1.22"])
@pytest.mark.parametrize("level", ["baseline", "restricted"])
async def test_pod_security_and_validation(apiserver, namespace, level, version):
    name, labels = f"{namespace}-strict", {ENFORCE: level, f"{ENFORCE}-version": version}
    await apiserver.api.create(
        NAMESPACES, home := b.thing("Namespace", name, meta={"labels": labels})
    )
    inventory = b.member(home, b.node("a", offers={GPU: 4}))
    verdicts = set()
    for template in templates():
        pod = b.thing("Pod", "p", name, template["metadata"], spec=template["spec"])
        try:
            await apiserver.api.create(PODS, pod, query={"dryRun": "All"})
            refusal = ""
        except ApiError as error:
            refusal = str(error)
        answer = b.answer(inventory, template, namespace=name)
        assert (answer.max_replicas == 0, answer.exact) == (bool(refusal), True), (pod, refusal)
        verdicts.add(bool(refusal))
    assert verdicts == {True, False}
