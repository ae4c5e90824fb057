"""Taking a rollback through every partition, for real or as a dry run."""

import asyncio
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from rankband import limits
from rankband.boards import scope_of
from rankband.calls.gather import settle, unwrap
from rankband.calls.partitioned import ask_partition
from rankband.calls.ranks import RankQuery
from rankband.calls.session import Session
from rankband.calls.target import Target
from rankband.errors import NotFound
from rankband.keys import Marks
from rankband.rollbacks import Move, Rollback, RollbackJob
from rankband.times import from_us
from rankband.wire import methods

_PARTITIONS_AT_ONCE = 4


@dataclass
class Swept:
    job: RollbackJob  # With its counts.
    final_periods: set[bytes] = field(default_factory=set)
    moves: list[Move] = field(default_factory=list)  # For a dry run.


async def sweep(session: Session, name: str, job: RollbackJob, timeout: float) -> Swept:
    """Done again, it changes nothing and gives the same counts. `timeout` is for each step."""
    router, turns = session.router, asyncio.Semaphore(_PARTITIONS_AT_ONCE)
    swept, submits, refused, oldest_us = Swept(job), 0, 0, job.until_us
    preview = _Preview(session, name, timeout)

    async def step(partition: int, cursor: str) -> Any:
        definition = await router.definition(name)
        if definition.id != job.leaderboard:
            raise NotFound("the leaderboard was deleted")
        arguments = {"job": job.to_json(), "cursor": cursor}
        return await ask_partition(router, definition, partition, methods.SWEEP, **arguments)

    async def through(partition: int) -> None:
        nonlocal submits, refused, oldest_us
        reply: Any = {"cursor": ""}
        async with turns:
            while (cursor := reply["cursor"]) is not None:
                reply = await router.retrying(timeout, lambda: step(partition, cursor))
                submits, refused = submits + reply["submits"], refused + reply["refused"]
                oldest_us = min(oldest_us, reply["oldest_us"])
                swept.final_periods.update(map(bytes.fromhex, reply["final_periods"]))
                await preview.add(reply["moves"])

    partitions = (await router.retrying(timeout, router.map)).partitions
    unwrap(await settle([through(partition.number) for partition in partitions]))
    definition = await router.retrying(timeout, lambda: router.definition(name))
    spans = sorted(map(definition.schedule.of, swept.final_periods), key=lambda span: span.order)
    names = [f"{definition.windows[span.window]}/{span.id}" for span in spans][-limits.LISTED :]
    swept.job = replace(
        job, submits=submits, refused=refused, oldest_us=oldest_us, final_periods=names
    )
    swept.moves = await preview.moves()
    return swept


class _Preview:
    """The moves of a dry run.

    A partition no longer has an archived entry, so it also reports those that would stay as they
    are. Only what differs from the board counts towards the limit.
    """

    def __init__(self, session: Session, name: str, timeout: float) -> None:
        self._session = session
        self._name = name
        self._timeout = timeout
        self._unchecked: list[list[str]] = []
        self._found: list[tuple[bytes, Move]] = []  # Each with its board.

    async def add(self, reported: list[list[str]]) -> None:
        """Each is a board, a player and the mark that she would have, in hex."""
        if len(self._found) < limits.LISTED:
            self._unchecked += reported
        if len(self._unchecked) >= limits.LISTED:
            await self._check()

    async def moves(self) -> list[Move]:
        await self._check()
        found = sorted(self._found[: limits.LISTED], key=lambda each: (each[0], each[1].rank))
        return [move for _, move in found]

    async def _check(self) -> None:
        boards: dict[bytes, dict[bytes, bytes]] = {}
        for reported in self._unchecked:
            board, player, mark = map(bytes.fromhex, reported)
            boards.setdefault(board, {})[player] = mark
        self._unchecked = []
        for board, marks in boards.items():
            read = partial(self._moves_on, board, marks)
            moves = await self._session.router.retrying(self._timeout, read)
            self._found += [(board, move) for move in moves]

    async def _moves_on(self, board: bytes, marks: dict[bytes, bytes]) -> list[Move]:
        definition = await self._session.router.definition(self._name)
        span, decode = definition.schedule.of(board), Marks(definition).decode
        query = RankQuery(Target(definition, span, board), "ordinal", False, None)
        standings = await self._session.ranks.read(query, list(marks))
        where = definition.windows[span.window], span.id, scope_of(definition, board)
        return [
            Move(now.player, *where, now.rank, now.score, new[0][0] if mark else None)
            for now, mark in zip(standings, marks.values(), strict=True)
            if now and (new := decode(mark)) != ([now.score], [now.subscores], [now.at])
        ]


def describe(job: RollbackJob, moves: list[Move] | None = None) -> Rollback:
    return Rollback(
        "" if job.state == "dry run" else job.id,
        job.state,
        from_us(job.since_us),
        from_us(job.until_us),
        job.amend,
        job.by,
        job.reason,
        job.submits,
        job.refused,
        list(job.final_periods),
        moves or [],
    )
