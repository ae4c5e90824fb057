"""Opaque strings that callers store and hand back: cuts and page tokens."""

import base64
import zlib

from rankband import limits
from rankband.errors import InvalidArgument, quoted

_VERSION = 1


def seal(kind: str, payload: bytes) -> str:
    """A URL-safe string with a version and a checksum, which also covers its kind."""
    body = bytes([_VERSION]) + payload
    return base64.urlsafe_b64encode(body + _checksum(kind, body)).decode().rstrip("=")


def unseal(kind: str, token: object) -> bytes:
    if not isinstance(token, str) or len(token) > limits.TOKEN_CHARACTERS:
        raise malformed(kind, token)
    try:
        sealed = base64.urlsafe_b64decode(token + "==")
    except ValueError:
        raise malformed(kind, token) from None
    body, checksum = sealed[:-4], sealed[-4:]
    if not body or checksum != _checksum(kind, body):
        raise malformed(kind, token)
    if body[0] > _VERSION:
        raise InvalidArgument(f"this {kind} has version {body[0]}; upgrade rankband to read it")
    return body[1:]


def malformed(kind: str, token: object) -> InvalidArgument:
    return InvalidArgument(f"{quoted(token)} is not a {kind}")


def _checksum(kind: str, body: bytes) -> bytes:
    return zlib.crc32(kind.encode() + body).to_bytes(4)
