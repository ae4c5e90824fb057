"""What a caller trusts, and what it shows, when it opens a channel."""

import contextlib
import ipaddress
import os
import re
import ssl
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import grpc

from rankband.errors import InvalidArgument
from rankband.model.map import split_address

Tls = bool | str | os.PathLike[str] | None

TOKEN_VARIABLE = "RANKBAND_TOKEN"
TOKEN_FILE_VARIABLE = "RANKBAND_TOKEN_FILE"
CA_VARIABLE = "RANKBAND_CA"
INSECURE_VARIABLE = "RANKBAND_INSECURE"

_PUBLIC_AUTHORITIES = "public"
_TOKEN = re.compile(r"[!-~]{1,512}")
_TOKEN_FORM = "a token is 1 to 512 characters of ASCII, without spaces"


@dataclass(frozen=True)
class KeyPair:
    certificate: bytes
    key: bytes = field(repr=False)
    files: tuple[Path, Path]  # Python's `ssl` takes them in no other form.

    @classmethod
    def read(cls, certificate: Path, key: Path) -> Self:
        """gRPC would take any bytes, and then fail every handshake without saying why."""
        pair = cls(_read(certificate, "the certificate"), _read(key, "the key"), (certificate, key))
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
        except OSError:
            raise InvalidArgument(
                f"{certificate} and {key} are not a certificate and its unencrypted key, in PEM"
            ) from None
        return pair


@dataclass(frozen=True)
class Credentials:
    tls: bool = False
    ca: bytes | None = field(default=None, repr=False)  # None for the public authorities.
    own: KeyPair | None = None
    token: str = field(default="", repr=False)
    insecure: bool = False  # The token may cross a network in plaintext.
    token_file: Path | None = None  # Where the token came from, and where a new one may appear.

    @classmethod
    def of(
        cls,
        token: str | None,
        tls: Tls,
        insecure: bool | None,
        token_file: str | os.PathLike[str] | None = None,
    ) -> Self:
        """From the arguments of `connect`. The environment stands in for those that are None."""
        if token_file is not None and not (
            token is None and isinstance(token_file, str | os.PathLike)
        ):
            raise InvalidArgument("token_file must be a path, and goes in place of token")
        if token is None and token_file is None:
            token = os.environ.get(TOKEN_VARIABLE, "").strip()
            token_file = None if token else os.environ.get(TOKEN_FILE_VARIABLE) or None
        file = None if token_file is None else Path(token_file).absolute()
        token = read_tokens(file, "the token")[0] if file else token
        if token != "" and not (isinstance(token, str) and _TOKEN.fullmatch(token)):
            raise InvalidArgument(_TOKEN_FORM)
        if tls is None:
            tls = tls_named(os.environ.get(CA_VARIABLE, ""))
        if not isinstance(tls, bool | str | os.PathLike):
            raise InvalidArgument("tls must be True, False or the path of a CA's certificate")
        if insecure is None:
            insecure = os.environ.get(INSECURE_VARIABLE, "").lower() in ("1", "true")
        ca = None if isinstance(tls, bool) else read_ca(Path(tls))
        return cls(tls is not False, ca, token=token, insecure=insecure is True, token_file=file)

    def renewed(self) -> Self:
        """With what the token file holds now, if it holds a token. A pipe is read only once."""
        with contextlib.suppress(InvalidArgument):
            if self.token_file and os.path.isfile(self.token_file):
                return replace(self, token=read_tokens(self.token_file, "the token")[0])
        return self

    def check_safe_for(self, address: str) -> None:
        if self.token and not (self.tls or self.insecure or is_loopback(address)):
            raise InvalidArgument(
                f"the token would reach {address} in plaintext; give the CA (tls=, --ca or "
                f"{CA_VARIABLE}), or allow it (insecure=True or --insecure)"
            )

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        return (("authorization", f"Bearer {self.token}"),) if self.token else ()

    def channel(self, address: str, options: Sequence[tuple[str, object]]) -> grpc.aio.Channel:
        target = f"dns:///{address}"  # Names the resolver, so that a host "unix" is still a host.
        if not self.tls:
            return grpc.aio.insecure_channel(target, options)
        key, chain = (self.own.key, self.own.certificate) if self.own else (None, None)
        return grpc.aio.secure_channel(
            target, grpc.ssl_channel_credentials(self.ca, key, chain), options
        )


def tls_named(text: str) -> Tls:
    """What `--ca` or RANKBAND_CA means."""
    return text == _PUBLIC_AUTHORITIES or text or False


def is_loopback(address: str) -> bool:
    """No name but localhost counts, as what another resolves to can change."""
    host, _ = split_address(address)
    try:
        return ipaddress.ip_address(host.removeprefix("[").removesuffix("]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def read_tokens(path: Path, what: str) -> list[str]:
    """One on each line. A node's file may have several, and a client sends the first."""
    tokens = list(filter(None, map(str.strip, read_secret(path, what).split("\n"))))
    if not all(map(_TOKEN.fullmatch, tokens)):
        raise InvalidArgument(f"{path} should hold {what}, and {_TOKEN_FORM}")
    return tokens


def read_ca(path: Path) -> bytes:
    pem = _read(path, "the CA")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
    except OSError:
        raise InvalidArgument(f"{path} holds no certificate in PEM") from None
    return pem


def read_secret(path: Path, what: str) -> str:
    # The error does not name the file, in case the secret itself was given in its place.
    try:
        secret = path.read_text("utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise InvalidArgument(f"cannot read the file with {what}: {error.strerror}") from None
    if not secret:
        raise InvalidArgument(f"{path} should hold {what}, but is empty")
    return secret


def _read(path: Path, what: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InvalidArgument(f"cannot read {what} in {path}: {error.strerror}") from None
