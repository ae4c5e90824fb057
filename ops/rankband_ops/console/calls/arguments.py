"""The arguments of a call from the page."""

import json
from typing import Literal, Self

import msgspec

from rankband.aio import Board, Client, Leaderboard
from rankband.errors import InvalidArgument
from rankband.model.definition import Definition

READ_SECONDS = 5.0  # Enough to give up on a frozen node, and short enough to show an outage.


class Arguments(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Of any call. What is empty is not given; the client library checks the rest."""

    name: str = ""
    window: str = ""
    period: str = ""
    scope: dict[str, str] = msgspec.field(default_factory=dict)
    start: int = 1
    size: int = 10
    player: str = ""
    match_id: str = ""
    reason: str = ""
    after: str = ""  # The last event of the list before.
    periods: dict[str, str] = msgspec.field(default_factory=dict)  # A submit's, by window.
    node: str = ""
    step: int = 0
    rollback: str = ""
    by: Literal["leaderboard", "token"] = "leaderboard"

    @classmethod
    def parse(cls, body: bytes) -> Self:
        try:
            return msgspec.convert(json.loads(body), cls)
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            raise InvalidArgument(
                f"a call's body must be a JSON object of its arguments: {error}"
            ) from None

    def leaderboard(self, client: Client) -> Leaderboard:
        return client.leaderboard(self.name)

    async def definition(self, client: Client) -> Definition:
        return await self.leaderboard(client).definition(timeout=READ_SECONDS)

    def board(self, client: Client) -> Board:
        window, period = self.window or None, self.period or None
        return self.leaderboard(client).board(window, period=period, scope=self.scope)

    def required_reason(self) -> str:
        if not self.reason.strip():
            raise InvalidArgument("give a reason; it is kept in the player's history")
        return self.reason
