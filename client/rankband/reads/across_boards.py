"""Reads about all the boards of one period."""

import itertools
import operator
from collections.abc import Iterator, Sequence

from rankband.concurrency.batching import settle, unwrap
from rankband.errors import InvalidArgument
from rankband.model import cursors
from rankband.model.boards import EVERYONE, board_of, is_removed, scope_of
from rankband.model.definition import Definition
from rankband.model.keys import after_prefix
from rankband.reads.labels import dense_ranks, label
from rankband.reads.profiles import set_profiles
from rankband.reads.reading import Reading, Walk, start_reading
from rankband.reads.target import Target
from rankband.results import BoardInfo, BoardList, BoardStanding, Change
from rankband.transport.router import Router

_TOKEN = "token of a list of boards"


async def list_boards(reading: Reading, after: str | None, size: int) -> BoardList:
    definition, start = reading.definition, reading.board
    if after is not None:
        if not (last := cursors.unseal(_TOKEN, after)).startswith(reading.board):
            raise InvalidArgument("the token belongs to another period")
        start = after_prefix(last)
    # A board that lies in several bands comes once from each.
    take, keys = size + len(reading.bands), list[bytes]()
    for first, end in _kept_ranges(reading):
        if len(keys) < take and start < end:
            walk = Walk(max(start, first), end, take - len(keys), one_per_board=True)
            keys += (await reading.count(walks=[walk])).walked[0]
    found = list(dict.fromkeys(board_of(definition, key) for key in keys))
    boards = found[:size]
    before = (await reading.count([*boards, *map(after_prefix, boards)])).before
    totals = map(operator.sub, before[len(boards) :], before)
    window = definition.schedule.names[reading.span.window]
    infos = [
        BoardInfo(window, reading.span.id, scope_of(definition, board), total)
        for board, total in zip(boards, totals, strict=True)
    ]
    return BoardList(infos, cursors.seal(_TOKEN, boards[-1]) if len(found) > size else None)


def _kept_ranges(reading: Reading) -> Iterator[tuple[bytes, bytes]]:
    """Of a period's keys. A final period still has those of a scope that was removed."""
    start = reading.board
    for place, _ in reading.definition.removed.scopes:
        yield start, (removed := reading.board + bytes([EVERYONE + 1 + place]))
        start = after_prefix(removed)
    yield start, reading.end


async def read_player(reading: Reading, player: bytes) -> list[BoardStanding]:
    definition, marks = reading.definition, reading.marks
    keys, data = await reading.look_up_boards(player)
    kept = [not is_removed(definition, key[len(reading.board)]) for key in keys]
    if not (keys := list(itertools.compress(keys, kept))):
        return []
    data = list(itertools.compress(data, kept))
    places: list[int] = []  # For zones.
    if definition.leagues and reading.options.shared_ties:
        places = (await reading.count(keys)).before
    boards = [board_of(definition, key) for key in keys]
    own = [key[len(board) : -len(player)] for key, board in zip(keys, boards, strict=True)]
    if reading.options.shared_ties:
        keys = [board + mark[: marks.points_bytes] for board, mark in zip(boards, own, strict=True)]
    bounds = zip(boards, keys, map(after_prefix, boards), strict=True)
    before = (await reading.count(itertools.chain(*bounds))).before
    standings: list[BoardStanding] = []
    for board, first, place, end, score, subscores, at, datum in zip(
        boards,
        *(before[column::3] for column in range(3)),
        *marks.decode(b"".join(own)),
        data if reading.options.with_data else [None] * len(keys),
        strict=True,
    ):
        rank = place - first + 1
        standing = BoardStanding(
            *(rank, player.decode(), score, subscores, at, datum),
            total=max(end - first, rank),
            exact=reading.protocol.exact,
            cut=reading.protocol.cut.token,
            window=definition.schedule.names[reading.span.window],
            period=reading.span.id,
            scope=scope_of(definition, board),
        )
        number = len(standings)
        dense = await dense_ranks(reading, board, [keys[number]]) if reading.options.dense else []
        ordinal = [places[number] - first + 1] if places else []
        label(definition, board, [standing], standing.total, ordinal, dense)
        standings.append(standing)
    set_profiles(standings, await reading.profiles([player]) * len(standings))
    return standings


async def rank_changes(router: Router, name: str, player: bytes, changes: Sequence[Change]) -> None:
    """Gives each entry the rank that it would have among everyone else, as they are now."""
    definition = await router.definition(name)
    by_period: dict[bytes, list[Change]] = {}
    for change in changes:
        by_period.setdefault(definition.schedule.of(change._board).prefix, []).append(change)
    unwrap(await settle([_rank(router, definition, player, c) for c in by_period.values()]))


async def _rank(
    router: Router, definition: Definition, player: bytes, changes: list[Change]
) -> None:
    span = definition.schedule.of(changes[0]._board)
    reading = await start_reading(router, Target(definition, span, span.prefix))
    keys, _ = await reading.look_up_boards(player)
    present = {board_of(definition, key): key for key in keys}
    entries = [(c._board, entry) for c in changes for entry in (c.old, c.new) if entry]
    probes = [board + entry._mark + player for board, entry in entries]
    before = (await reading.count([*(board for board, _ in entries), *probes])).before
    for (board, entry), probe, first, place in zip(
        entries, probes, before[: len(probes)], before[len(probes) :], strict=True
    ):
        if reading.protocol.exact:
            entry.rank = place - first + 1 - (present.get(board, probe) < probe)
