"""Holding each token to its rate. It does no I/O."""

from rankband.errors import Swamped, quoted
from rankband_coordinator.metadata.records import Token


class OverRate(Swamped):
    """The call was refused before anything was done. The client library waits, and tries again."""


class Rates:
    """A token bucket for each access token. It holds a second's worth, and may run into debt.

    So a batch of any size gets through, and the calls after it wait until it is paid for.
    """

    def __init__(self) -> None:
        # By the token's id and rate, so that a new rate starts without debt.
        self._paid_until: dict[tuple[int, int], float] = {}

    def wait_seconds(self, token: Token, now: float) -> float:
        return max(0.0, self._paid_until.get((token.id, token.rate), now) - now - 1)

    def charge(self, token: Token, rows: int, now: float) -> None:
        key = token.id, token.rate
        self._paid_until[key] = max(self._paid_until.get(key, now), now) + rows / token.rate

    def admit(self, token: Token, rows: int, now: float) -> None:
        if self.wait_seconds(token, now):
            raise OverRate(
                f"token {quoted(token.name)} is over its rate of {token.rate:,} rows a second "
                "on this node"
            )
        self.charge(token, rows, now)
