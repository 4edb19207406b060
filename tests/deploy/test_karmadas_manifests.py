"""Karmada's installers start the image's programs with their own command lines, and probe them.

These run by hand, from a checkout of Karmada in KARMADA_SOURCE.
"""

import os
import random
import re
import sys
from pathlib import Path

import aiohttp
import pytest

from restow.kube.lease import holder_of
from restow.model.meta import Key
from restow.sandbox.processes import until
from tests.deploy.installers import INSTALLATIONS, render_both
from tests.deploy.pods import Host

SOURCES = {
    "manifests": "artifacts/deploy/karmada-*scheduler*.yaml",
    "chart": "charts/karmada/templates/karmada-*scheduler*.yaml",
    "operator": "operator/pkg/controlplane/manifests.go",
    "addons": "pkg/karmadactl/addons/*/manifests.go",
}
# A container from its program to its liveness probe. Optional flags of a template count as given.
CONTAINER = re.compile(
    r"- /bin/(karmada-\w*scheduler\S*)\n(.*?)path: (\S+)\s+port: (\d+)", re.DOTALL
)

pytestmark = pytest.mark.skipif(
    "KARMADA_SOURCE" not in os.environ, reason="KARMADA_SOURCE is not set"
)


@pytest.fixture(scope="module")
async def hub(sandbox):
    plane = await sandbox.start("hub")
    await sandbox.restow("install", f"--kubeconfig={plane.kubeconfig}", "--check=false")
    return plane


async def status(url):
    try:
        async with aiohttp.request("GET", url) as answer:
            return answer.status
    except aiohttp.ClientError:
        return None


@pytest.mark.parametrize("installer", SOURCES)
async def test_each_program_serves_its_probe_and_metrics_and_leads(sandbox, hub, root, installer):
    files = Path(os.environ["KARMADA_SOURCE"]).glob(SOURCES[installer])
    containers = [found for file in files for found in CONTAINER.findall(file.read_text())]
    assert len(containers) >= 2
    pair = hub.authority.issue("karmada")
    mounted = {"ca-file": hub.authority.certificate, "kubeconfig": hub.kubeconfig}
    mounted |= {"cert-file": pair.certificate, "key-file": pair.key}
    env = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

    for program, text, path, port in containers:
        address = f"127.{random.randrange(1, 255)}.{random.randrange(256)}.1"
        # With a certificate the estimator would listen on every address, as a pod must.
        flags = [f"--bind-address={address}"] * program.endswith("estimator")
        for name, value in re.findall(r"^\s+- (--[\w-]+)=(.*)$", text, re.MULTILINE):
            value = re.sub(r"{{.*}}", "2" if name == "--v" else "karmada-system", value)
            file = next((file for end, file in mounted.items() if name.endswith(end)), None)
            value = value.replace("$(POD_IP)", address).replace("0.0.0.0", address)
            flags.append(f"{name}={file or value}")
        process = sandbox.spawn(program, [root / "deploy/bin" / program, *flags], env)

        sign = "in step with the member" if program.endswith("estimator") else "leading"
        await until(lambda p=process, sign=sign: p.check() or sign in p.output(), sign)
        assert await status(f"http://{address}:{port}{path}") == 200
        assert await status(f"http://{address}:8080/metrics") == 200
        assert await sandbox.end(process) == 0


@pytest.mark.parametrize("name", INSTALLATIONS)
async def test_the_charts_pods_start_with_each_installers_secrets(sandbox, hub, render, name):
    installation, pair = INSTALLATIONS[name], hub.authority.issue("karmada")
    files = {"hub": hub.kubeconfig, "member": hub.kubeconfig, "ca": hub.authority.certificate}
    files |= {"certificate": pair.certificate, "key": pair.key}
    host = Host(sandbox)
    for secret, keys in installation.secrets.items():
        host.files[secret] = {key: files[it].read_text() for key, it in keys.items() if it in files}
    pods = [pod for pod in host.install(render_both(render, installation)) if pod.name[-1] == "0"]
    for pod in pods:
        host.start(pod)
    for pod in pods:
        await pod.ready()
        if (program := pod.container["name"]) != "estimator":
            lease = Key(installation.lease_namespace, f"karmada-{program}")
            await until(lambda lease=lease: holder_of(hub.api, lease), f"a holder of {lease}")
        assert await sandbox.end(pod.process) == 0
