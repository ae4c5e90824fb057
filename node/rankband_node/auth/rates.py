"""Holding each token to its rate. It does no I/O."""

from rankband.errors import Swamped, counted, quoted
from rankband_coordinator.metadata.records import Token

# A read of the client library takes several requests. Were the second refused for the debt of the
# first, the read would start again, and never end. So these wait for their turn, for so long.
READ_PATIENCE_SECONDS = 5.0


class OverRate(Swamped):
    """The call was refused before anything was done. The client library waits, and tries again."""


class Rates:
    """A token bucket for each access token. It holds a second's worth, and may run into debt.

    So a batch of any size gets through, and the calls after it wait until it is paid for.
    """

    def __init__(self) -> None:
        # By the token's id and rate, so that a new rate starts without debt.
        self._paid_until: dict[tuple[int, int], float] = {}

    def charge(self, token: Token, rows: int, now: float, patience_seconds: float = 0) -> float:
        """Returns how long the call must wait for its turn. One that cannot is refused."""
        if (key := (token.id, token.rate)) not in self._paid_until:
            self._paid_until = {k: until for k, until in self._paid_until.items() if until > now}
        paid_until = max(self._paid_until.get(key, now), now)
        if (seconds := max(0.0, paid_until - now - 1)) > patience_seconds:
            raise OverRate(
                f"token {quoted(token.name)} is over its rate of {counted(token.rate, 'row')} a "
                "second on this node"
            )
        self._paid_until[key] = paid_until + rows / token.rate
        return seconds
