"""The flags of `rankband serve` for certificates and secrets."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    from rankband.wire.credentials import Credentials, KeyPair
    from rankband_coordinator.etcd_login import EtcdUser


def file_option(help: str) -> Any:
    return typer.Option(metavar="FILE", help=help)


def key_pair(certificate: Path | None, key: Path | None, flag: str) -> "KeyPair | None":
    if bool(certificate) != bool(key):
        raise typer.BadParameter(f"{flag}-cert and {flag}-key go together")
    if not (certificate and key):
        return None
    from rankband_node.access.certificate import read_key_pair

    return read_key_pair(certificate, key)


def etcd_credentials(ca: Path | None, certificate: Path | None, key: Path | None) -> "Credentials":
    from rankband.wire.credentials import Credentials, read_ca

    if (own := key_pair(certificate, key, "--etcd")) and not ca:
        raise typer.BadParameter("--etcd-cert needs --etcd-ca")
    return Credentials(bool(ca), read_ca(ca) if ca else None, own)


def etcd_login(user: str | None, password_file: Path | None) -> "EtcdUser | None":
    from rankband.wire.credentials import read_secret
    from rankband_coordinator.etcd_login import EtcdUser

    if bool(user) != bool(password_file):
        raise typer.BadParameter("--etcd-user and --etcd-password-file go together")
    if not (user and password_file):
        return None
    return EtcdUser(user, read_secret(password_file, "etcd's password"))
