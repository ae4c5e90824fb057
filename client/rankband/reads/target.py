"""From a board as a caller names it to the keys that it means now.

"Now" is the latest time that any node has told the client of. Its own clock plays no part.
"""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TypeVar

from rankband import limits
from rankband.errors import InvalidArgument, NotFound, Retry, quoted
from rankband.model.boards import scope_for
from rankband.model.calendars import EARLIEST_US, LATEST_US
from rankband.model.checks import check_whole
from rankband.model.definition import Definition
from rankband.model.keys import after_prefix
from rankband.model.periods import NEVER_US, Span
from rankband.model.times import to_us
from rankband.transport.router import Router

Result = TypeVar("Result")


@dataclass(frozen=True)
class Target:
    definition: Definition
    span: Span
    board: bytes  # For a read about all a period's boards, the period's prefix.

    def __hash__(self) -> int:
        return hash(self.board)

    @cached_property
    def end(self) -> bytes:
        return after_prefix(self.board)

    @cached_property
    def is_archived(self) -> bool:
        return self.definition.schedule.is_archived(self.span)


@dataclass(frozen=True)
class Selector:
    name: str
    window: str | None = None
    periods_ago: int = 0
    at: datetime | None = None
    period: str | int | None = None

    def __post_init__(self) -> None:
        if isinstance(self.window, Mapping):
            raise InvalidArgument("the first argument is a window; give the scope as scope=...")
        check_whole("periods_ago", self.periods_ago, 0, limits.PERIODS_AGO)
        if self.at is not None and self.period is not None:
            raise InvalidArgument("give at most one of at and period")
        if self.at is not None and not EARLIEST_US <= to_us(self.at) < LATEST_US:
            raise InvalidArgument("at must be in the years 1970 to 7999")

    def span(self, definition: Definition, now_us: int) -> tuple[Span, int]:
        """The period, and until when it is the one that is meant."""
        schedule, until_us = definition.schedule, NEVER_US
        window = schedule.window_named(self.window)
        if self.period is not None:
            span = schedule.named(window, self.period)
        elif self.at is not None:
            span = schedule.at(window, at_us := to_us(self.at))
            if not span.start_us <= at_us < span.end_us:
                raise NotFound(f"leaderboard {quoted(self.name)} is not open at {self.at}")
        else:
            span = schedule.at(window, now_us)
            until_us = span.end_us if span.end_us < schedule.ends_us else NEVER_US
        for _ in range(self.periods_ago):
            if not (earlier := schedule.before(span)):
                name = quoted(schedule.names[window])
                raise NotFound(f"window {name} has no period before {span.id}")
            span = earlier
        return span, until_us


def check_readable(definition: Definition, span: Span, now_us: int) -> None:
    if definition.hidden_from_us(span) <= now_us:
        raise NotFound(f"period {span.id} of leaderboard {quoted(definition.name)} has expired")


class Finder:
    """Remembers a selector's target for as long as it holds."""

    def __init__(
        self,
        router: Router,
        selector: Selector,
        scope: Mapping[str, str] | None = None,
        *,
        every_board: bool = False,
    ) -> None:
        self._router = router
        self._selector = selector
        self._scope = scope
        self._every_board = every_board
        self._found: tuple[Target, int] | None = None

    async def attempt(self, read: Callable[[Target], Awaitable[Result]]) -> Result:
        """Raises `Retry` if the nodes' replies show that another period was meant."""
        target, until_us = await self._find()
        try:
            result = await read(target)
        except InvalidArgument:
            await self._router.recheck(target.definition)
            raise
        if self._router.time_us >= until_us:
            raise Retry("a new period has begun")
        return result

    async def _find(self) -> tuple[Target, int]:
        router, found = self._router, self._found
        definition = await router.definition(self._selector.name)
        if found and found[0].definition is definition and router.time_us < found[1]:
            return found
        try:
            self._found = self._resolve(definition)
        except (InvalidArgument, NotFound):
            self._found = self._resolve(await router.fresh_definition(definition.name))
        return self._found

    def _resolve(self, definition: Definition) -> tuple[Target, int]:
        span, until_us = self._selector.span(definition, self._router.time_us)
        check_readable(definition, span, self._router.time_us)
        until_us = min(until_us, definition.hidden_from_us(span))
        scope = b"" if self._every_board else scope_for(definition, self._scope)
        return Target(definition, span, span.prefix + scope), until_us
