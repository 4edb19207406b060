"""A hub with Karmada's real aggregated API server, webhook and controller-manager, on loopback."""

import base64
import json
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import yaml

from restow.kube.discovery import discover
from restow.kube.errors import KubeError
from restow.kube.listing import list_objects
from restow.kube.resources import CLUSTERS, CRDS, NAMESPACES, SERVICES, Resource
from restow.manifests.files import read_manifests
from restow.model.meta import Key
from restow.sandbox.fleet import start_fleet
from restow.sandbox.pki import Authority
from restow.sandbox.plane import HUB, Parts
from restow.sandbox.processes import LOOPBACK, free_port, until

API_SERVICES = Resource("apiregistration.k8s.io/v1", "APIService", "apiservices", False)
NO_PROBES = ["--metrics-bind-address=0", "--health-probe-bind-address=0"]


@dataclass(frozen=True)
class Karmada:
    programs: Path
    source: Path

    def __truediv__(self, program):
        return self.programs / program


async def start_karmada_fleet(sandbox, karmada, members):
    proxy_authority = Authority(sandbox.folder / "proxy-pki")
    proxy = proxy_authority.issue("front-proxy")
    aggregating = (
        f"--proxy-client-cert-file={proxy.certificate}",
        f"--proxy-client-key-file={proxy.key}",
        f"--requestheader-client-ca-file={proxy_authority.certificate}",
        "--requestheader-username-headers=X-Remote-User",
        "--requestheader-group-headers=X-Remote-Group",
        "--requestheader-extra-headers-prefix=X-Remote-Extra-",
    )
    fleet = await start_fleet(sandbox, members, Parts(HUB.controllers, apiserver_flags=aggregating))
    hub = fleet.hub
    await hub.api.create(NAMESPACES, {"metadata": {"name": "karmada-system"}})
    for crd in read_manifests((karmada.source / "charts/karmada/_crds/bases").iterdir()):
        await hub.api.create(CRDS, crd.tree())
    await _serve_clusters(sandbox, karmada, hub)
    await _serve_webhooks(sandbox, karmada, hub)
    sandbox.spawn(
        "karmada-controller-manager",
        [
            karmada / "karmada-controller-manager",
            f"--kubeconfig={hub.kubeconfig}",
            "--leader-elect=false",
            "--cluster-status-update-frequency=2s",
            "--feature-gates=Failover=true,FederatedQuotaEnforcement=true",
            "--enable-no-execute-taint-eviction=true",
            *NO_PROBES,
        ],
    )
    for name, member in fleet.members.items():
        flags = f"--kubeconfig={hub.kubeconfig}", f"--cluster-kubeconfig={member.kubeconfig}"
        join = sandbox.spawn("join", [karmada / "karmadactl", "join", name, *flags])
        await sandbox.finish(join)
        await until(lambda name=name: _is_ready(hub, name), f"{name} to be ready")
    return fleet


async def _is_ready(hub, name):
    return json.loads(await hub.api.get(CLUSTERS, Key("", name)))["status"].get("resourceSummary")


def _bundle(hub):
    return base64.b64encode(hub.authority.certificate.read_bytes()).decode()


async def _serve_clusters(sandbox, karmada, hub):
    name, port = "karmada-aggregated-apiserver", free_port()
    pair = hub.authority.issue(name, hosts=[f"{name}.karmada-system.svc"])
    kubeconfigs = ("kubeconfig", "authentication-kubeconfig", "authorization-kubeconfig")
    sandbox.spawn(
        name,
        [
            karmada / name,
            *sandbox.etcd.storage,
            *(f"--{flag}={hub.kubeconfig}" for flag in kubeconfigs),
            f"--tls-cert-file={pair.certificate}",
            f"--tls-private-key-file={pair.key}",
            f"--bind-address={LOOPBACK}",
            f"--secure-port={port}",
        ],
    )
    named = {"namespace": "karmada-system", "name": name}
    service = {"type": "ExternalName", "externalName": "localhost"}
    await hub.api.create(SERVICES, {"metadata": named, "spec": service})
    spec = {
        "group": "cluster.karmada.io",
        "version": "v1alpha1",
        "groupPriorityMinimum": 2000,
        "versionPriority": 10,
        "caBundle": _bundle(hub),
        "service": named | {"port": port},
    }
    await hub.api.create(
        API_SERVICES, {"metadata": {"name": "v1alpha1.cluster.karmada.io"}, "spec": spec}
    )

    async def served():
        sandbox.check()
        try:
            await list_objects(hub.api, CLUSTERS, dict)
        except KubeError:
            return False
        return (await discover(hub.api)).named("clusters")

    await until(served, "the Cluster API")


async def _serve_webhooks(sandbox, karmada, hub):
    port, folder = free_port(), sandbox.folder / "webhook"
    folder.mkdir()
    for file, name in zip(hub.authority.issue("webhook"), ("tls.crt", "tls.key"), strict=True):
        shutil.copy(file, folder / name)
    flags = f"--cert-dir={folder}", f"--bind-address={LOOPBACK}", f"--secure-port={port}"
    flags += ("--feature-gates=FederatedQuotaEnforcement=true",)
    command = [karmada / "karmada-webhook", f"--kubeconfig={hub.kubeconfig}", *flags, *NO_PROBES]
    webhook = sandbox.spawn("karmada-webhook", command)
    await until(lambda: webhook.check() or "Serving webhook server" in webhook.output())
    text = (karmada.source / "artifacts/deploy/webhook-configuration.yaml").read_text()
    text = re.sub(r"https://[^/]+", f"https://{LOOPBACK}:{port}", text)
    served = await discover(hub.api)
    for tree in yaml.safe_load_all(text.replace("{{caBundle}}", _bundle(hub))):
        await hub.api.create(served.kinds[tree["apiVersion"], tree["kind"]].resource, tree)
