"""The errors that callers see, and those that only tell the client library to try again."""


class Error(Exception):
    """The base of every error that rankband raises."""


class InvalidArgument(Error):
    """The call is wrong as it stands, or is past a limit. Repeating it cannot help."""


class NotFound(Error):
    """There is no such leaderboard, or no such period, submit or rollback in it."""


class Conflict(Error):
    """A name or a match id is in use with other contents, or the present state forbids it."""


class Rejected(Error):
    """The leaderboard does not accept a submit or move that is well formed. `rule` may say why."""

    rule: str | None = None  # As in its receipt.


class Unavailable(Error):
    """The cluster did not answer in time, or cannot do this now. The message has the cause."""


class PermissionDenied(Error):
    """The token's role is too low, or it is limited to other leaderboards."""


class Unauthenticated(PermissionDenied):
    """The caller has no token, or one that is wrong, revoked or expired."""


class Retry(Unavailable):
    """One attempt failed. The client library tries again until the call's timeout."""


class Busy(Retry):
    """The node is overloaded or still starting. It did nothing."""


class Swamped(Busy):
    """The node's queue of submits is full."""

    seconds = 0.0  # For how long it has been refusing some.


class Pending(Retry):
    """The call is under way. The message says what it waits for."""


class Moved(Retry):
    """The node does not serve this partition or band, so the caller's map may be old."""


class Outdated(Retry):
    """The leaderboard has been changed or deleted since the caller read its definition."""


class CutTooOld(Retry):
    """The cut is older than the undo period."""


class Unreachable(Retry):
    """No reply came, so the request may or may not have been carried out."""


class HandshakeFailed(Unreachable):
    """The two ends do not agree on TLS or on a protocol version, which waiting will not mend."""


def quoted(value: object) -> str:
    """A caller's value for an error message: escaped, and short however long the value is."""
    if isinstance(value, int) and value.bit_length() > 256:
        return f"a number of {value.bit_length()} bits"
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."


def counted(count: int, one: str, many: str = "") -> str:
    """A number and its noun, for a message: `1 node`, `2,000 nodes`."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"
