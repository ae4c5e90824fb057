"""From a submit's time and scope to the boards that it counts on."""

import functools
from dataclasses import dataclass

from rankband.model.boards import leaderboard_prefix, scopes_of
from rankband.model.checks import SEPARATOR
from rankband.model.definition import Definition
from rankband.model.keys import marks_of
from rankband.writes.submits import SubmitRow, change_header
from rankband_node.ledger import history
from rankband_node.ledger.keep import rule_of
from rankband_node.ledger.placing import Placement, Placer

_KEPT_BOARDS = 1_024  # In the routes of one leaderboard.


@dataclass(frozen=True, slots=True)
class Route:
    """All that follows from a submit's time and scope."""

    placement: Placement
    boards: list[tuple[bytes, bytes]]  # For each, the end of a slot and the header of a change.
    field: bytes  # For history.


def _route(definition: Definition, placement: Placement, scope: bytes) -> Route:
    leaderboard, scope_count = leaderboard_prefix(definition.id), len(definition.all_scopes)
    endings = scopes_of(definition, scope, scope_count)
    boards = [leaderboard + period + ending for period in placement.periods for ending in endings]
    return Route(
        placement,
        [(SEPARATOR + board, change_header(board)) for board in boards],
        history.boards_field(placement.periods, scope_count, scope),
    )


class Rulebook:
    """What evaluating needs of a definition. It is kept, as a single submit would not repay it."""

    def __init__(self, definition: Definition) -> None:
        self.marks = marks_of(definition)
        self.leaderboard = leaderboard_prefix(definition.id)
        self.keep, self.keep_untimed = rule_of(definition), rule_of(definition, untimed=True)
        self._definition = definition
        self._placer: Placer | None = None
        self._routes: dict[tuple[Placement, bytes], Route] = {}

    def placements(
        self, submits: list[SubmitRow], received: list[bytes], now_us: int
    ) -> list[Placement]:
        if len(self._routes) * self._definition.submit_weight > _KEPT_BOARDS:
            self._placer, self._routes = None, {}
        if not (self._placer and self._placer.holds_at(now_us)):
            self._placer = Placer(self._definition, now_us)
        place, timed = self._placer.place, zip(submits, received, strict=True)
        if self._definition.leagues:  # Nobody has a seat yet in a period that has not begun.
            return [place(min(submit.at or time, time), submit.windows) for submit, time in timed]
        return [place(submit.at or time, submit.windows) for submit, time in timed]

    def route(self, placement: Placement, scope: bytes) -> Route:
        if not (route := self._routes.get((placement, scope))):
            route = self._routes[placement, scope] = _route(self._definition, placement, scope)
        return route


rulebook_of = functools.lru_cache(maxsize=256)(Rulebook)
