"""Where the console may listen, and which requests it answers.

A page of any site can make its visitor's browser call loopback, and a node there may trust every
caller. So a request must name the console's own host, and a call must come from its own page.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from rankband.errors import InvalidArgument, PermissionDenied, quoted
from rankband.model.map import split_address
from rankband.transport import is_loopback

_EVERY_INTERFACE = ("0.0.0.0", "[::]")

_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With these two, the browser refuses to turn any string into markup or code.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
RESPONSE_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Server": "rankband",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Guard:
    hosts: frozenset[str]  # What a browser may call the console, besides loopback.
    exposed: bool  # Other machines may reach it, directly or through a proxy.

    @classmethod
    def of(cls, listen: str, hosts: Sequence[str], *, tls: bool, insecure: bool) -> Self:
        if not (is_loopback(listen) or tls or insecure):
            raise InvalidArgument(
                f"{listen} is not loopback, so the console needs TLS (--tls-cert, --tls-key); "
                "see `rankband certs`, or give --insecure"
            )
        for host in hosts:
            if not host or _host_of(host) != host.lower():
                raise InvalidArgument(
                    f"--host takes a name or an IP address without a port, not {quoted(host)}"
                )
        named = {host.lower() for host in (split_address(listen)[0], *hosts)}
        exposed = not all(is_loopback(f"{host}:0") for host in named)
        return cls(frozenset(named.difference(_EVERY_INTERFACE)), exposed)

    def check(self, method: str, headers: Mapping[str, str]) -> None:
        """The port is not checked, as a tunnel or a container changes it."""
        authority = headers.get("Host", "")
        host = _host_of(authority)
        if not (host and (host in self.hosts or is_loopback(f"{host}:0"))):
            raise PermissionDenied(
                f"the console does not go by the name {quoted(authority)}; see its --host"
            )
        reads = method in ("GET", "HEAD")
        if reads and headers.get("Sec-Fetch-Dest") == "document":
            return  # A link was followed. The page holds no data, and changes nothing by itself.
        own = (f"http://{authority}", f"https://{authority}")
        if headers.get("Origin", own[0] if reads else "") not in own or (
            headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none")
        ):
            raise PermissionDenied("the console answers only its own page")


def _host_of(authority: str) -> str:
    """Empty if it is malformed."""
    has_port = ":" in authority and not authority.endswith("]")
    try:
        return split_address(authority if has_port else f"{authority}:0")[0].lower()
    except InvalidArgument:
        return ""
