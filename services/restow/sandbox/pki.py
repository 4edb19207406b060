"""A fresh certificate authority, and certificates for loopback."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from restow.sandbox.processes import LOOPBACK


class Pair(NamedTuple):
    certificate: Path
    key: Path


class Authority:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder = folder
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _name("restow-sandbox", ())
        signs_only = x509.KeyUsage(*[False] * 5, True, True, False, False)  # type: ignore[call-arg]
        extensions = [x509.BasicConstraints(ca=True, path_length=0), signs_only]
        self.certificate = self._sign(folder / "ca.crt", self._name, self._key, extensions)
        self.key = _save(folder / "ca.key", self._key)

    def issue(self, user: str, groups: Sequence[str] = (), hosts: Sequence[str] = ()) -> Pair:
        """Good for a client called `user`, and for a server on loopback or at `hosts`."""
        key = ec.generate_private_key(ec.SECP256R1())
        stem = self._folder / user.replace(":", "-").replace("/", "-")
        key_file = _save(Path(f"{stem}.key"), key)
        names = map(_host, [LOOPBACK, "localhost", *hosts])
        extensions = [
            x509.SubjectAlternativeName(names),
            x509.ExtendedKeyUsage(
                [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
            ),
        ]
        return Pair(self._sign(Path(f"{stem}.crt"), _name(user, groups), key, extensions), key_file)

    def _sign(
        self,
        file: Path,
        subject: x509.Name,
        key: ec.EllipticCurvePrivateKey,
        extensions: Sequence[x509.ExtensionType],
    ) -> Path:
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            issuer_name=self._name,
            subject_name=subject,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(hours=1),
            not_valid_after=now + timedelta(days=365),
        )
        for extension in (
            *extensions,
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ):
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        certificate = builder.sign(self._key, hashes.SHA256())
        file.write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
        return file


def _save(file: Path, key: ec.EllipticCurvePrivateKey) -> Path:
    file.touch(mode=0o600)
    file.write_bytes(
        key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
    )
    return file


def _name(user: str, groups: Sequence[str]) -> x509.Name:
    organizations = (x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups)
    return x509.Name([*organizations, x509.NameAttribute(NameOID.COMMON_NAME, user)])


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)
