"""Runs a rendered chart's pods as processes, for want of a container engine.

Each pod gets a loopback address and a folder of its own. Host names and mount paths are rewritten
to those, and certificates are issued as cert-manager would; the commands are otherwise as rendered.
"""

import fnmatch
import itertools
import random
import re
import ssl
from dataclasses import dataclass

import aiohttp

from restow.sandbox.pki import Authority
from restow.sandbox.processes import RESTOW, Process, until


def mounted_files(spec, data):
    """A pod's files by path, from the `data` of each Secret and ConfigMap by its name."""
    folders = {m["name"]: m["mountPath"] for m in spec["containers"][0]["volumeMounts"] or []}
    files = {}
    for volume in spec["volumes"] or []:
        source = volume.get("secret") or volume["configMap"]
        held = data[source.get("secretName") or source["name"]]
        for item in source.get("items") or [{"key": key, "path": key} for key in held]:
            files[f"{folders[volume['name']]}/{item['path']}"] = held[item["key"]]
    return files


@dataclass
class Pod:
    name: str
    address: str
    spec: dict
    labels: dict
    process: Process | None = None

    @property
    def container(self):
        return self.spec["containers"][0]

    async def passes(self, probe):
        self.process.check()
        get = self.container[probe]["httpGet"]
        [port] = [
            each["containerPort"] for each in self.container["ports"] if each["name"] == get["port"]
        ]
        url = f"{get.get('scheme', 'http').lower()}://{self.address}:{port}{get['path']}"
        unverified = ssl._create_unverified_context()  # as the kubelet's probes
        try:
            async with (
                aiohttp.ClientSession() as session,
                session.get(url, ssl=unverified) as answer,
            ):
                return answer.status == 200
        except aiohttp.ClientError:
            return False

    async def ready(self):
        for probe in ("readinessProbe", "livenessProbe"):
            if probe in self.container:
                await until(lambda probe=probe: self.passes(probe), f"{self.name}'s {probe}")


class Host:
    def __init__(self, sandbox):
        self.sandbox, self.pods, self.hosts, self.files = sandbox, {}, {}, {}
        self._authorities = {}
        network = f"127.{random.randrange(1, 255)}.{random.randrange(256)}"
        self._addresses = (f"{network}.{number}" for number in itertools.count(1))

    def install(self, objects):
        """Give the new pods, which have not started."""
        of = lambda *kinds: [each for each in objects if each["kind"] in kinds]  # noqa: E731
        pods = [
            pod for each in of("Deployment", "StatefulSet", "Job") for pod in self._pods_of(each)
        ]
        self.pods |= {pod.name: pod for pod in pods}
        for service in of("Service"):
            selector = service["spec"]["selector"].items()
            domain = "{name}.{namespace}.svc".format(**service["metadata"])
            behind = [pod for pod in pods if selector <= pod.labels.items()]
            self.hosts |= {f"{pod.name}.{domain}": pod.address for pod in behind}
            self.hosts[domain] = behind[0].address
        for each in of("ConfigMap"):
            self.files[each["metadata"]["name"]] = each["data"]
        for each in of("Certificate"):
            self._issue(each["spec"])
        return pods

    def start(self, pod, env=None):
        root = self.sandbox.folder / "pods" / pod.name

        def localised(text):
            text = text.replace("$(POD_NAME)", pod.name).replace("$(POD_IP)", pod.address)
            text = re.sub(r"[\w.-]+\.svc(?=:\d)", lambda found: self.hosts[found[0]], text)
            text = text.replace("0.0.0.0", pod.address)
            return re.sub(r"/etc/restow/|/var/lib/", lambda found: f"{root}{found[0]}", text)

        for path, text in mounted_files(pod.spec, self.files).items():
            file = root / path.lstrip("/")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(localised(text))
        program, *arguments = map(localised, pod.container["command"])
        command = RESTOW if program == "restow" else [self.sandbox.programs / program]
        pod.process = self.sandbox.spawn(pod.name, [*command, *arguments], env)

    def _pods_of(self, owner):
        template = owner["spec"]["template"]
        for number in range(owner["spec"].get("replicas", 1)):
            name = f"{owner['metadata']['name']}-{number}"
            yield Pod(name, next(self._addresses), template["spec"], template["metadata"]["labels"])

    def _issue(self, spec):
        issuer = spec["issuerRef"]["name"]
        if issuer not in self._authorities:
            self._authorities[issuer] = Authority(self.sandbox.folder / "issuers" / issuer)
        authority = self._authorities[issuer]
        patterns = spec.get("dnsNames", [])
        named = {
            ip
            for host, ip in self.hosts.items()
            for each in patterns
            if fnmatch.fnmatch(host, each)
        }
        groups = spec.get("subject", {}).get("organizations", [])
        pair = authority.issue(spec.get("commonName", spec["secretName"]), groups, sorted(named))
        files = {"tls.crt": pair.certificate, "tls.key": pair.key, "ca.crt": authority.certificate}
        self.files[spec["secretName"]] = {name: file.read_text() for name, file in files.items()}
