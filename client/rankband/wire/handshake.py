"""Saying why a connection failed, where the cause is TLS."""

import asyncio
import re
import ssl

from rankband.map import split_address

_PROBE_SECONDS = 1.0

# gRPC gives the cause only as text.
_CAUSES = (
    ("WRONG_VERSION_NUMBER", "it does not use TLS"),
    ("certificate has expired", "its certificate has expired"),
    ("certificate is not yet valid", "its certificate is not valid yet"),
    ("CERTIFICATE_VERIFY_FAILED", "its certificate is not from a CA that the caller trusts"),
    ("Hostname Verification|is not in peer certificate", "its certificate is for another host"),
    ("ALERT_.*(CERTIFICATE|UNKNOWN_CA)", "it wants a client certificate from a CA that it trusts"),
)
_HANG_UP = re.compile("closed|reset|broken pipe|end of|TSI_DATA_CORRUPTED", re.IGNORECASE)
NEEDS_TLS = "it uses TLS; give its CA (tls=, --ca or RANKBAND_CA)"


def tls_trouble(details: str) -> str:
    """The cause in plain words, or nothing if gRPC's message is not about TLS."""
    return next((cause for sign, cause in _CAUSES if re.search(sign, details)), "")


def is_hang_up(details: str) -> bool:
    """Whether the other end took the connection, and then dropped it."""
    return bool(_HANG_UP.search(details))


async def speaks_tls(address: str) -> bool:
    """A TLS server just hangs up on plaintext, as one that is dying does. This tells them apart.

    It sends nothing but a handshake, so it does not matter who answers.
    """
    host, port = split_address(address)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    try:
        async with asyncio.timeout(_PROBE_SECONDS):
            transport, _ = await asyncio.get_running_loop().create_connection(
                asyncio.Protocol, host.strip("[]"), port, ssl=context
            )
    except (OSError, UnicodeError):
        return False
    transport.abort()
    return True
