"""One etcd on loopback."""

from pathlib import Path

from restow.sandbox.pki import Authority
from restow.sandbox.processes import LOOPBACK, Process, free_port


class Etcd:
    def __init__(self, name: str, folder: Path, programs: Path) -> None:
        self.data = folder / "etcd" / name
        self.data.parent.mkdir(mode=0o700, exist_ok=True)
        authority = Authority(folder / f"{name}-etcd-pki")
        self.ca, self.pair = authority.certificate, authority.issue("etcd")
        self.url = f"https://{LOOPBACK}:{free_port()}"
        peer_url = f"https://{LOOPBACK}:{free_port()}"
        self.storage = [
            f"--etcd-servers={self.url}",
            f"--etcd-cafile={self.ca}",
            f"--etcd-certfile={self.pair.certificate}",
            f"--etcd-keyfile={self.pair.key}",
        ]
        """The flags that put an API server on this etcd."""
        tls = {
            "cert-file": self.pair.certificate,
            "key-file": self.pair.key,
            "trusted-ca-file": self.ca,
            "client-cert-auth": "true",
        }
        flags = [
            f"--data-dir={self.data}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={peer_url}",
            *(f"--{side}{flag}={value}" for side in ("", "peer-") for flag, value in tls.items()),
            "--unsafe-no-fsync",
            f"--quota-backend-bytes={8 << 30}",
            "--logger=zap",
            "--log-level=warn",
        ]
        self.process = Process([programs / "etcd", *flags], folder / f"{name}-etcd.log")
