"""Finding at the start what would make every handshake fail. gRPC takes any certificate."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID

from rankband.errors import InvalidArgument
from rankband.transport import KeyPair

Extension = TypeVar("Extension", bound=x509.ExtensionType)

_CURVES = (ec.SECP256R1, ec.SECP384R1)
_BOTH_ENDS = {ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH}


def read_key_pair(certificate: Path, key: Path) -> KeyPair:
    pair = KeyPair.read(certificate, key)
    own = _parse(pair.certificate, str(certificate))[0]
    start, end = own.not_valid_before_utc, own.not_valid_after_utc
    if not start <= datetime.now(UTC) <= end:
        raise InvalidArgument(
            f"{certificate} is valid only from {start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M} UTC"
        )
    public = own.public_key()
    on_curve = isinstance(public, ec.EllipticCurvePublicKey) and isinstance(public.curve, _CURVES)
    if not (on_curve or isinstance(public, rsa.RSAPublicKey)):
        raise InvalidArgument(f"{key} must be an RSA, P-256 or P-384 key, as gRPC takes no other")
    return pair


def check_for_peers(certificate: bytes, ca: bytes, name: str) -> None:
    """Whether a node that trusts `ca` and expects `name` would accept it, at either end."""
    chain = _parse(certificate, "--tls-cert")
    names = _extension(chain[0], x509.SubjectAlternativeName)
    if not names or name not in names.get_values_for_type(x509.DNSName):
        raise InvalidArgument(f"a node's certificate must have the DNS name {name}")
    uses = _extension(chain[0], x509.ExtendedKeyUsage)
    if uses and not _BOTH_ENDS.issubset(uses):
        raise InvalidArgument("a node's certificate must allow both server and client use")
    authorities = _parse(ca, "--tls-ca")
    if not any(_is_issued_by(link, authority) for link in chain for authority in authorities):
        raise InvalidArgument("the node's own certificate is not from a CA in --tls-ca")


def _parse(pem: bytes, source: str) -> Sequence[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(pem)
    except ValueError:
        raise InvalidArgument(f"{source} holds a certificate that cannot be read") from None


def _extension(certificate: x509.Certificate, kind: type[Extension]) -> Extension | None:
    try:
        return certificate.extensions.get_extension_for_class(kind).value
    except x509.ExtensionNotFound:
        return None


def _is_issued_by(certificate: x509.Certificate, authority: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(authority)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True
