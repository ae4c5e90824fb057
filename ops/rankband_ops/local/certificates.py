"""Certificates for a trial: a CA whose key is thrown away, and what it signed."""

import ipaddress
import os
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from rankband.errors import Conflict, InvalidArgument, quoted
from rankband_coordinator.catalog.tokens import new_secret
from rankband_node.auth.security import NODE_NAME

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_CLOCK_SKEW = timedelta(hours=1)
_PEM = serialization.Encoding.PEM


def write_trial_files(folder: Path, hosts: Sequence[str] = (), days: int = 365) -> list[Path]:
    """Both certificates are for loopback and `hosts`. Only the first is a node's."""
    names = list(dict.fromkeys(map(_host_name, (*_LOOPBACK, *hosts))))
    authority = _Authority(days)
    files = {"ca.pem": authority.certificate()}
    for stem, extra in (("node", [x509.DNSName(NODE_NAME)]), ("etcd", [])):
        files[f"{stem}.pem"], files[f"{stem}.key"] = authority.issue(stem, [*names, *extra])
    files["root.token"] = f"{new_secret()}\n".encode()
    for name in files:
        if (folder / name).exists():
            raise Conflict(f"{folder / name} exists already; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        mode = 0o644 if name.endswith(".pem") else 0o600
        with open(os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(content)
    return [folder / name for name in files]


class _Authority:
    def __init__(self, days: int) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _subject(f"trial-ca-{os.urandom(4).hex()}")
        self._days = days

    def certificate(self) -> bytes:
        usage = x509.KeyUsage(*[False] * 5, *[True] * 2, *[False] * 2)  # Certificates and CRLs.
        overlay = self._overlay(self._name, self._key).add_extension(usage, critical=True)
        return self._sign(overlay.add_extension(x509.BasicConstraints(True, 0), critical=True))

    def issue(self, name: str, hosts: Sequence[x509.GeneralName]) -> tuple[bytes, bytes]:
        """A certificate for both ends of a connection, and its key."""
        key = ec.generate_private_key(ec.SECP256R1())
        ends = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
        overlay = self._overlay(_subject(name), key)
        for extension in (
            x509.BasicConstraints(False, None),
            x509.SubjectAlternativeName(hosts),
            x509.ExtendedKeyUsage(ends),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ):
            overlay = overlay.add_extension(extension, critical=False)
        form = serialization.PrivateFormat.PKCS8
        return self._sign(overlay), key.private_bytes(_PEM, form, serialization.NoEncryption())

    def _overlay(self, name: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
        now = datetime.now(UTC)
        return (
            x509.CertificateBuilder()
            .subject_name(name)
            .issuer_name(self._name)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - _CLOCK_SKEW)
            .not_valid_after(now + timedelta(days=self._days))
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        )

    def _sign(self, overlay: x509.CertificateBuilder) -> bytes:
        return overlay.sign(self._key, hashes.SHA256()).public_bytes(_PEM)


def _subject(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"rankband-{name}")])


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host.strip("[]")))
    except ValueError:
        # etcd's certificate has the hosts too, and must not pass for a node's.
        reserved = fnmatchcase(NODE_NAME, host.lower())
        if reserved or not re.fullmatch(r"(\*\.)?[\w-]+(\.[\w-]+)*", host, re.ASCII):
            raise InvalidArgument(
                f"a host is a machine's name or IP address, without a port, not {quoted(host)}"
            ) from None
    return x509.DNSName(host)
