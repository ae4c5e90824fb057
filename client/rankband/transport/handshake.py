"""Finding out why a connection failed, where the cause is TLS.

gRPC gives a cause only as text. So this makes a handshake of its own with `ssl`, whose errors have
codes. It sends nothing else, so it does not matter who answers.
"""

import asyncio
import functools
import ssl

from rankband.model.map import split_address
from rankband.transport.credentials import Credentials

_PROBE_SECONDS = 1.0
_ALERT_SECONDS = 0.1  # Under TLS 1.3 a server refuses the caller only after the handshake.
NEEDS_TLS = "it uses TLS; give its CA (tls=, --ca or RANKBAND_CA)"
NEEDS_CERTIFICATE = "it wants a client certificate from a CA that it trusts"
_FLAWS = {  # By OpenSSL's code.
    9: "is not valid yet",
    10: "has expired",
    62: "is for another host",
    64: "is for another host",
}


async def tls_trouble(address: str, credentials: Credentials) -> str:
    """The cause in plain words, or nothing if TLS is not at fault."""
    host, port = split_address(address)
    try:
        async with asyncio.timeout(_PROBE_SECONDS):
            reader, writer = await asyncio.open_connection(
                host.strip("[]"), port, ssl=_context(credentials)
            )
        try:
            if not credentials.tls:
                return NEEDS_TLS
            await asyncio.wait_for(reader.read(1), _ALERT_SECONDS)
        finally:
            writer.transport.abort()
    except ssl.SSLCertVerificationError as error:
        flaw = _FLAWS.get(error.verify_code, "is not from a CA that the caller trusts")
        return f"its certificate {flaw}"
    except ssl.SSLError as error:
        if credentials.tls and error.reason == "WRONG_VERSION_NUMBER":
            return "it does not use TLS"
        if "ALERT" in str(error.reason):
            return NEEDS_CERTIFICATE if credentials.tls else NEEDS_TLS
    except (OSError, UnicodeError):
        pass
    return ""


@functools.lru_cache(maxsize=16)  # Loading the system's CAs would hold up the event loop.
def _context(credentials: Credentials) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["h2"])
    if not credentials.tls:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif credentials.ca:
        context.load_verify_locations(cadata=credentials.ca.decode(errors="ignore"))
    else:
        context.load_default_certs()
    if credentials.own:
        context.load_cert_chain(*credentials.own.files)
    return context
