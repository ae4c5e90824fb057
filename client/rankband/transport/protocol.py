"""The internal protocol: its version, and the interface of a network that carries its calls."""

from typing import Protocol

from rankband.errors import HandshakeFailed, quoted
from rankband_protos import Method, Reply, Request

SERVICE = "rankband.internal.Clients"
VERSION = 2
# A caller sends this header, and a node that admits the caller sends it back. It has the form of a
# range, so that a node of release 0.1.0 can name the mismatch.
HEADER = "rankband-protocol", f"{VERSION}-{VERSION}"


class Network(Protocol):
    async def call(
        self, address: str, cluster: str, method: Method[Request, Reply], request: Request
    ) -> Reply:
        """One attempt. Raises the node's error, or `Unreachable` if no reply comes."""

    async def close(self) -> None: ...


def check_version(offered: object) -> None:
    """Refuses a caller whose header is not this release's."""
    if offered != HEADER[1]:
        theirs = str(offered).partition("-")[0]
        older = "node" if theirs.isdigit() and theirs > str(VERSION) else "caller"
        raise HandshakeFailed(
            f"the node speaks protocol version {VERSION} and the caller {quoted(theirs)}; "
            f"upgrade rankband on the {older}"
        )
