"""Working entries out again from rows of history: for forgetting, and for moderation."""

import heapq
import operator
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice

from rankband.model.boards import is_removed, leaderboard_prefix, scopes_of
from rankband.model.checks import SEPARATOR
from rankband.model.definition import Definition
from rankband.model.keys import TIME_BYTES, after_key, after_prefix, decode_time
from rankband.model.periods import Reach, is_within, period_prefix
from rankband_node.ledger import history
from rankband_node.ledger.history import HistoryRow
from rankband_node.ledger.homes import Home, at_home, renamed
from rankband_node.ledger.keep import rule_of, value_of
from rankband_node.ledger.work import Work
from rankband_node.storage.sorted_set import View

REMOVALS = (history.REMOVAL, history.EMPTY_REMOVAL)

_EARNING = (*history.COUNTED, history.CARRIED)
received_of: Callable[[bytes], bytes] = operator.itemgetter(slice(-TIME_BYTES, None))


def rows_in_order(
    view: View, prefix: bytes, size: int, wanted: Callable[[bytes], object] = bool
) -> Work[Iterator[bytes]]:
    """One player's rows in the order received, which is not the order that they are kept in."""
    start, end = prefix, after_prefix(prefix)
    if len(rows := view.walk(start, end, size).tolist()) < size:
        return iter(sorted(filter(wanted, rows), key=received_of))
    pieces = []
    while rows:
        pieces.append(sorted(map(stub_of, filter(wanted, rows)), key=received_of))
        yield None
        rows = view.walk(after_key(rows[-1]), end, size).tolist()
    stubs = heapq.merge(*pieces, key=received_of)
    batches = iter(lambda: [stub[:-TIME_BYTES] for stub in islice(stubs, size // 4 + 1)], [])
    return chain.from_iterable(map(view.find, batches))


def stub_of(row: bytes) -> bytes:
    """Enough to find a row again. A bot's rows may hold more data than fits in memory."""
    return history.prefix_of(row) + received_of(row)


def as_they_are(view: View, rows: Sequence[bytes]) -> list[bytes]:
    """Finds rows or stubs again. One may have been edited or renamed, or forgotten: b""."""
    prefixes = list(map(history.prefix_of, rows))
    found = view.find(prefixes)
    if missed := [n for n, row in enumerate(rows) if received_of(found[n]) != received_of(row)]:
        renamed = (history.without_match_id(rows[n], prefixes[n]) for n in missed)
        for place, row in zip(
            missed, view.find(list(map(history.prefix_of, renamed))), strict=True
        ):
            found[place] = row
    return found


def reach_of(removal: HistoryRow) -> Reach:
    return Reach(decode_time(removal.mark[-TIME_BYTES:]), removal.periods)


class Boards:
    """Tells the boards that submits count on, but for those of sealed periods."""

    def __init__(self, definition: Definition, homes: Mapping[bytes, Home]) -> None:
        self._definition = definition
        self._homes = homes
        self._known: dict[object, list[tuple[bytes, bytes]]] = {}

    def of(self, row: HistoryRow) -> list[tuple[bytes, bytes]]:
        """For each, the prefix of its period and the end of a slot."""
        home = self._homes.get(row.player)
        if (route := (row.periods, row.scope, row.scope_count, id(home))) not in self._known:
            definition, leaderboard = self._definition, leaderboard_prefix(self._definition.id)
            if row.kind == history.CARRIED:
                endings = [] if is_removed(definition, row.scope[0]) else [row.scope]
            else:
                endings = scopes_of(definition, row.scope, row.scope_count)
            self._known[route] = [
                (period, at_home(definition, home, SEPARATOR + period + ending))
                for period in map(leaderboard.__add__, row.periods)
                if not is_within(definition.schedule.sealed, period)
                for ending in endings
            ]
        return self._known[route]

    def slots(self, row: HistoryRow) -> list[bytes]:
        boards = self.of(row) if row.kind in (*history.SUBMITS, history.CARRIED) else ()
        return [row.player + ending for _, ending in boards]


class Earnings:
    """What entries come to: their bases, and then each row of history in the order received."""

    def __init__(
        self,
        definition: Definition,
        homes: Mapping[bytes, Home],
        wanted: Container[bytes] | None = None,
    ) -> None:
        """`homes` is by player. With `wanted`, it keeps only those slots."""
        self._homes = homes
        self._keep, self._keep_untimed = rule_of(definition), rule_of(definition, untimed=True)
        self._wanted = wanted
        self._definition = definition
        # The keys of `values`, by player and then by period.
        self._slots: defaultdict[bytes, dict[bytes, list[bytes]]] = defaultdict(dict)
        self.boards = Boards(definition, homes)
        self.values: dict[bytes, bytes] = {}  # None is empty.

    def redefine(self, definition: Definition) -> None:
        """Rows that are still to come may be in windows and scopes that have been added."""
        if definition is not self._definition:
            self._definition, self.boards = definition, Boards(definition, self._homes)

    def rehome(self, player: bytes, home: Home) -> None:
        """Follows a move of the one player that it is about. Raises if a sum overflows."""
        self._homes = {player: home}
        self.boards = Boards(self._definition, self._homes)
        moves = [(slot, at_home(self._definition, home, slot)) for slot in self.values]
        values = self.values | renamed(self.values, moves, self._keep)
        self.values = {}
        self._slots.clear()
        self.start_from(values)

    def start_from(self, bases: Mapping[bytes, bytes]) -> None:
        for slot, value in bases.items():
            if value:
                player, _, board = slot.partition(SEPARATOR)
                self._slots[player].setdefault(period_prefix(board), []).append(slot)
                self.values[slot] = value

    def count(self, row: HistoryRow) -> int:
        """Returns about how many entries it looked at. Raises if a sum overflows."""
        values, periods, wanted = self.values, self._slots[row.player], self._wanted
        if row.kind in _EARNING:
            # A held submit may outlast later submits, and then is counted after their base.
            is_untimed = row.mark.endswith(row.received) and not row.rule
            keep = self._keep_untimed if is_untimed else self._keep
            is_whole = row.kind == history.CARRIED
            value = row.mark + row.data if is_whole else value_of(row.mark, row.data)
            boards = self.boards.of(row)
            for period, ending in boards:
                if (slot := row.player + ending) in values:
                    values[slot] = keep(values[slot], value)
                elif wanted is None or slot in wanted:
                    periods.setdefault(period, []).append(slot)
                    values[slot] = keep(b"", value)
            return 1 + len(boards)
        if row.kind not in REMOVALS:
            return 1
        reach, span_of = reach_of(row), self._definition.schedule.of
        for period in [period for period in periods if reach.includes(span_of(period))]:
            for slot in periods.pop(period):
                del values[slot]
        return 1 + len(periods)

    def periods_of(self, player: bytes) -> list[bytes]:
        return list(self._slots[player])

    def values_of(self, slots: Iterable[bytes]) -> dict[bytes, bytes]:
        return {slot: self.values.get(slot, b"") for slot in slots}
