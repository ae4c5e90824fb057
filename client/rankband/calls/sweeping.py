"""Taking a rollback through every partition, for real or as a dry run."""

import asyncio
from dataclasses import dataclass, field, replace
from typing import Any

from rankband import limits
from rankband.boards import scope_of
from rankband.calls.gather import settle, unwrap
from rankband.calls.partitioned import ask_partition
from rankband.calls.ranks import RankQuery
from rankband.calls.session import Session
from rankband.calls.target import Target
from rankband.definition import Definition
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
    # For a dry run: each board, and the marks that players would have on it.
    marks: dict[bytes, dict[bytes, bytes]] = field(default_factory=dict)


async def sweep(session: Session, name: str, job: RollbackJob, timeout: float) -> Swept:
    """Done again, it changes nothing and gives the same counts. `timeout` is for each step."""
    router, turns = session.router, asyncio.Semaphore(_PARTITIONS_AT_ONCE)
    swept, submits, refused, moves, oldest_us = Swept(job), 0, 0, 0, job.until_us

    async def step(partition: int, cursor: str) -> Any:
        definition = await router.definition(name)
        if definition.id != job.leaderboard:
            raise NotFound("the leaderboard was deleted")
        arguments = {"job": job.to_json(), "cursor": cursor}
        return await ask_partition(router, definition, partition, methods.SWEEP, **arguments)

    async def through(partition: int) -> None:
        nonlocal submits, refused, moves, oldest_us
        reply: Any = {"cursor": ""}
        async with turns:
            while (cursor := reply["cursor"]) is not None:
                reply = await router.retrying(timeout, lambda: step(partition, cursor))
                submits, refused = submits + reply["submits"], refused + reply["refused"]
                oldest_us = min(oldest_us, reply["oldest_us"])
                swept.final_periods.update(map(bytes.fromhex, reply["final_periods"]))
                for move in reply["moves"][: limits.LISTED - moves]:
                    board, player, mark = map(bytes.fromhex, move)
                    swept.marks.setdefault(board, {})[player] = mark
                    moves += 1

    partitions = (await router.retrying(timeout, router.map)).partitions
    unwrap(await settle([through(partition.number) for partition in partitions]))
    definition = await router.retrying(timeout, lambda: router.definition(name))
    spans = sorted(map(definition.schedule.of, swept.final_periods), key=lambda span: span.order)
    names = [f"{definition.windows[span.window]}/{span.id}" for span in spans][-limits.LISTED :]
    swept.job = replace(
        job, submits=submits, refused=refused, oldest_us=oldest_us, final_periods=names
    )
    return swept


async def moves_of(session: Session, definition: Definition, swept: Swept) -> list[Move]:
    """One attempt."""
    moves, decode = [], Marks(definition).decode
    for board, marks in sorted(swept.marks.items()):
        span = definition.schedule.of(board)
        query = RankQuery(Target(definition, span, board), "ordinal", False, None)
        standings = zip(await session.ranks.read(query, list(marks)), marks.values(), strict=True)
        where = definition.windows[span.window], span.id, scope_of(definition, board)
        found = [
            Move(now.player, *where, now.rank, now.score, new[0][0] if mark else None)
            for now, mark in standings
            if now and (new := decode(mark)) != ([now.score], [now.subscores], [now.at])
        ]
        moves += sorted(found, key=lambda move: move.rank)
    return moves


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
