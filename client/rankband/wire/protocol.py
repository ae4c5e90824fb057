"""The version of what clients and nodes say to each other. The public gRPC API has its own."""

import re

from rankband.errors import HandshakeFailed, quoted

# A caller offers a range in this header, and a node that admits it answers with one version.
HEADER = "rankband-protocol"
OLDEST, NEWEST = 2, 2
OFFER = HEADER, f"{OLDEST}-{NEWEST}"


def agree(offer: object) -> str:
    """The newest version that this node shares with a caller."""
    if not (match := re.fullmatch(r"([0-9]{1,9})-([0-9]{1,9})", str(offer))):
        raise HandshakeFailed(f"the caller's protocol version is {quoted(offer)}, not a range")
    oldest, newest = map(int, match.groups())
    if max(oldest, OLDEST) > min(newest, NEWEST):
        raise HandshakeFailed(
            f"the node speaks protocol versions {OLDEST} to {NEWEST} and the caller {oldest} to "
            f"{newest}; upgrade rankband on the {'node' if oldest > NEWEST else 'caller'}"
        )
    return str(min(newest, NEWEST))
