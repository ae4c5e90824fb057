"""A handle on one leaderboard: writes, and the way to its boards."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from rankband.aio.board import Board
from rankband.calls.session import Session
from rankband.definition import Definition, checked_options, windows_unsupported
from rankband.errors import InvalidArgument, quoted
from rankband.limits import DEFAULT_TIMEOUT_SECONDS
from rankband.results import Receipt, Submit
from rankband.scores import ScoreLike
from rankband.text import encode_text
from rankband.wire import methods


class Leaderboard:
    """Goes by its name, so it follows a leaderboard that is deleted and created again."""

    def __init__(self, session: Session, name: str) -> None:
        encode_text(name, "a leaderboard's name")
        self._session = session
        self.name = name

    def board(
        self,
        window: str | None = None,
        *,
        scope: Mapping[str, str] | None = None,
        periods_ago: int = 0,
        at: datetime | None = None,
        period: str | None = None,
    ) -> Board:
        """The board for everyone, or for `scope`, such as {"region": "eu"}. No I/O."""
        if isinstance(window, Mapping):
            raise InvalidArgument("the first argument is a window; give the scope as scope=...")
        if window not in (None, "all"):
            raise windows_unsupported(f"window {quoted(window)}")
        if periods_ago or at is not None or period is not None:
            raise windows_unsupported("periods_ago, at and period")
        return Board(self._session, self.name, scope)

    async def definition(self, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> Definition:
        """The leaderboard's options as they are now."""
        router = self._session.router
        return await router.retrying(timeout, lambda: router.fresh_definition(self.name))

    async def update(
        self, /, *, timeout: float = DEFAULT_TIMEOUT_SECONDS, **options: object
    ) -> Definition:
        """Adds `scopes` or changes `history`. A new scope counts the submits that come after it."""
        router = self._session.router
        arguments = {"name": self.name, "options": checked_options(options)}
        updated = await router.retrying(timeout, lambda: router.ask(methods.UPDATE, arguments))
        router.forget_definition(self.name)
        return Definition.from_json(updated)

    async def submit(
        self,
        player: str,
        score: ScoreLike,
        *,
        match_id: str | None = None,
        at: datetime | None = None,
        scope: Mapping[str, str] | None = None,
        subscores: Sequence[int] | None = None,
        data: bytes | None = None,
        ranks: bool = False,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> Receipt:
        """Counts one result on all of its boards, and returns once that is durable.

        A submit counts once for its `match_id`, however often it is sent. `at` is when it was
        achieved, by default now. After `Unavailable` it may or may not have counted.
        """
        if ranks:
            raise InvalidArgument("ranks=True is not supported yet; call rank() after the submit")
        submit = Submit(
            player, score, match_id=match_id, at=at, scope=scope, subscores=subscores, data=data
        )
        (receipt,) = await self._session.writes.submit_many(self.name, [submit], timeout)
        if receipt.error:
            raise receipt.error
        return receipt

    async def submit_many(
        self, submits: Iterable[Submit], *, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> list[Receipt]:
        """Counts any number of results, and returns a receipt for each, in order.

        One that is refused has the status "rejected" and does not stop the rest. `timeout` bounds
        the wait for each batch of 2,000; when it passes, the submits left are "unknown".
        """
        return await self._session.writes.submit_many(self.name, submits, timeout)

    async def remove(self, player: str, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> bool:
        """Drops her entries from every board, and says if she had any. She may start again."""
        return await self._session.writes.remove(self.name, player, timeout)
