"""`make bench`: one node beside Valkey. They take turns at the same calls from one process."""

import asyncio
import contextlib
import enum
import gc
import itertools
import random
import statistics
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Annotated, Any

import typer
import uvloop

from benchmarks import machine
from benchmarks.closed_loop import call_each, in_batches, latency
from benchmarks.sides import SCORE_BITS, TASKS, WINDOWS, Rankband, Row, Side, Valkey, ValkeyProcess
from rankband import Error, aio
from rankband_ops.loadtest.population import REGIONS, player_id, region_of
from rankband_ops.local.processes import NodeProcess

_BOARDS = 4
_SAMPLE = 100
_TIED = 10

Figures = dict[str, float]  # The first is the one that is compared.


class Measure(enum.StrEnum):
    MEMORY = "memory"
    SUBMITS = "submits"
    RANKS = "ranks"
    TASK_SUBMITS = "task-submits"
    TASK_RANKS = "task-ranks"
    TOP = "top"
    TASK_TOP = "task-top"
    LONE_SUBMIT = "lone-submit"
    LONE_RANK = "lone-rank"
    CEILING = "ceiling"


_SHOWN = {
    "per_second": "{:,.0f}/s",
    "server_cpu_us": "server {:.1f} µs",
    "client_cpu_us": "client {:.1f} µs",
    "p50_ms": "p50 {:.2f} ms",
    "p99_ms": "p99 {:.2f} ms",
    "entry_bytes": "{:.1f} bytes an entry",
    "history_bytes": "history {:.0f} bytes a submit",
}


class Contest:
    def __init__(self, ours: Rankband, theirs: Valkey, players: int, rounds: int) -> None:
        self.rows: dict[str, dict[str, Any]] = {}
        self._sides: tuple[Side, Side] = ours, theirs
        self._valkey = theirs
        self._players = players
        self._rounds = rounds
        self._random = random.Random(1)
        self._matches = itertools.count()

    def _submits(self, numbers: Iterable[int]) -> list[Row]:
        bits, matches = self._random.getrandbits, self._matches
        return [
            Row(player_id(n), bits(SCORE_BITS), f"m-{next(matches)}", region_of(n)) for n in numbers
        ]

    def _known(self, count: int) -> list[Row]:
        return self._submits(self._random.choices(range(self._players), k=count))

    async def fill(self) -> None:
        rows = self._submits(range(self._players))
        await self._take_turns("Submits of new players, in batches", [rows], _submits)

    async def memory(self, settle_seconds: float) -> None:
        await asyncio.sleep(settle_seconds)
        figures = {}
        for side in self._sides:
            boards, history = side.sizes()
            entry, submit = boards / self._players / _BOARDS, history / self._players
            figures[side.name] = [{"entry_bytes": entry, "history_bytes": submit}]
        self._note("Memory", figures)

    async def measure(self, measure: Measure, calls: int) -> None:
        title, fewer, work = _WORK[measure]
        rounds = (self._known(calls // fewer) for _ in range(self._rounds))
        await self._take_turns(title, rounds, work)

    async def _take_turns(
        self,
        title: str,
        rounds: Iterable[list[Row]],
        work: Callable[[Side, list[Row]], Awaitable[Figures]],
    ) -> None:
        figures: dict[str, list[Figures]] = {side.name: [] for side in self._sides}
        for number, rows in enumerate(rounds):
            gc.collect()
            gc.freeze()  # Neither side pays for collections that walk the prepared rows.
            for side in self._sides[:: -1 if number % 2 else 1]:
                await machine.until_quiet([each.server for each in self._sides])
                figures[side.name].append(await work(side, rows))
        self._note(title, figures)

    async def check(self) -> None:
        """Raises unless both rank a sample alike on every board.

        Equal scores that were in flight together may have arrived in either order. So the order of
        ties is checked on players who reach one score one after another.
        """
        newcomers = range(self._players, self._players + _TIED)
        tied = [row._replace(score=2**SCORE_BITS - 1) for row in self._submits(newcomers)]
        for side, row in itertools.product(self._sides, tied):
            await side.submit_alone(row)
        for row in [*tied, *self._known(_SAMPLE)]:
            for window, region in itertools.product(WINDOWS, ("", row.region)):
                places = [await side.place(row.player, window, region) for side in self._sides]
                if row not in tied:
                    places = [place and place._replace(rank=0) for place in places]
                if places[0] is None or places[0] != places[1]:
                    raise Error(f"the sides differ on {row.player} in {window}:{region}: {places}")
        print(f"Both rank {_SAMPLE + _TIED} players alike, each on {_BOARDS} boards.")

    def ceiling(self, calls: int) -> None:
        """Replaces Valkey's data, so it comes last."""
        players, valkey = self._players, self._valkey
        # The C benchmark draws scores from the range that it draws players from.
        valkey.fill_for_ceiling(self._random.choices(range(players // len(REGIONS)), k=players))
        for work in (Measure.SUBMITS, Measure.RANKS):
            ours = self.rows.get(_WORK[work][0], {}).get(Rankband.name)
            figures = {Rankband.name: ours["rounds"]} if ours else {}
            rates = (valkey.ceiling(work, players, calls) for _ in range(self._rounds))
            figures[valkey.name] = [{"per_second": rate} for rate in rates]
            self._note(f"Ceiling for {work}, with Valkey driven from C", figures)

    def _note(self, title: str, figures: dict[str, list[Figures]]) -> None:
        row: dict[str, Any] = {}
        lines, leading = [], []
        for side, rounds in figures.items():
            median = {key: statistics.median(each[key] for each in rounds) for key in rounds[0]}
            row[side] = {**median, "rounds": rounds}
            first = next(iter(median))
            leading.append(median[first])
            shown = [_SHOWN[key].format(value) for key, value in median.items()]
            if len(rounds) > 1:
                low, *_, high = sorted(each[first] for each in rounds)
                shown[0] += f" ({low / median[first] - 1:+.0%} to {high / median[first] - 1:+.0%})"
            lines.append(f"  {side:9}{', '.join(shown)}")
        if len(leading) == 2:
            row["ratio"] = leading[0] / leading[1]
        self.rows[title] = row
        ratio = f": {row['ratio']:.2f} times Valkey's" if "ratio" in row else ""
        print(title + ratio, *lines, sep="\n", flush=True)


async def _rate(side: Side, count: int, calls: Awaitable[None]) -> Figures:
    began, client = time.perf_counter(), time.process_time()
    server = machine.cpu_seconds([side.server])
    await calls
    await side.catch_up()
    return {
        "per_second": count / (time.perf_counter() - began),
        "server_cpu_us": (machine.cpu_seconds([side.server]) - server) / count * 1e6,
        "client_cpu_us": (time.process_time() - client) / count * 1e6,
    }


def _players(rows: Sequence[Row]) -> list[str]:
    return [row.player for row in rows]


async def _submits(side: Side, rows: list[Row]) -> Figures:
    return await _rate(side, len(rows), call_each(side.submit_many, in_batches(rows)))


async def _ranks(side: Side, rows: list[Row]) -> Figures:
    return await _rate(side, len(rows), call_each(side.rank_many, in_batches(_players(rows))))


async def _task_submits(side: Side, rows: list[Row]) -> Figures:
    return await _rate(side, len(rows), call_each(side.submit, rows, TASKS))


async def _task_ranks(side: Side, rows: list[Row]) -> Figures:
    return await _rate(side, len(rows), call_each(side.rank, _players(rows), TASKS))


async def _top(side: Side, rows: list[Row]) -> Figures:
    return await _rate(side, len(rows), call_each(side.top_alone, [100] * len(rows), tasks=1))


async def _task_top(side: Side, rows: list[Row]) -> Figures:
    return await _rate(side, len(rows), call_each(side.top, [100] * len(rows), TASKS))


async def _lone_submit(side: Side, rows: list[Row]) -> Figures:
    return (await latency(side.submit_alone, rows))._asdict()


async def _lone_rank(side: Side, rows: list[Row]) -> Figures:
    return (await latency(side.rank_alone, _players(rows)))._asdict()


# A title, by how much a round is smaller than `--calls`, and the work.
_WORK = {
    Measure.SUBMITS: ("Durable submits to four boards, in batches", 1, _submits),
    Measure.RANKS: ("Exact ranks, in batches", 1, _ranks),
    Measure.TASK_SUBMITS: ("Single submits from 1,000 tasks", 5, _task_submits),
    Measure.TASK_RANKS: ("Single ranks from 1,000 tasks", 5, _task_ranks),
    Measure.TOP: ("Top 100, not cached, one at a time", 100, _top),
    Measure.TASK_TOP: ("Top 100, not cached, from 1,000 tasks", 20, _task_top),
    Measure.LONE_SUBMIT: ("Latency of a lone submit", 100, _lone_submit),
    Measure.LONE_RANK: ("Latency of a lone rank", 100, _lone_rank),
}


def main(
    only: Annotated[list[Measure] | None, typer.Option(help="Repeatable. By default, all.")] = None,
    players: Annotated[int, typer.Option(min=1_000, help="Each is on four boards.")] = 1_000_000,
    calls: Annotated[int, typer.Option(min=1_000, help="Rows in a round of batches.")] = 200_000,
    rounds: Annotated[int, typer.Option(min=1, help="The median is reported.")] = 3,
    settle: Annotated[float, typer.Option(min=0, help="Seconds before memory is read.")] = 15,
    json_file: machine.JsonFile = None,
) -> None:
    """Compares one node with Valkey, both syncing every write, under the current folder."""
    measures = only or list(Measure)

    async def compare(node: NodeProcess, server: ValkeyProcess) -> None:
        async with (
            aio.connect(node.address, tls=False, token="") as client,
            contextlib.aclosing(Valkey(server)) as theirs,
        ):
            ours = Rankband(node, client)
            await ours.prepare()
            await theirs.prepare()
            print(f"{players:,} players, Valkey {theirs.version}. CPU time is for one operation.")
            contest = Contest(ours, theirs, players, rounds)
            await contest.fill()
            if Measure.MEMORY in measures:
                await contest.memory(settle)
            await theirs.connect_tasks()
            for measure in filter(measures.__contains__, _WORK):
                await contest.measure(measure, calls)
            await contest.check()
            if Measure.CEILING in measures:
                contest.ceiling(calls)
        sizes = {"players": players, "calls": calls, "valkey": theirs.version}
        headline = {
            f"{t}, over Valkey's": r["ratio"] for t, r in contest.rows.items() if "ratio" in r
        }
        machine.write_json(json_file, {**sizes, "headline": headline, "rows": contest.rows})

    with (
        machine.scratch_folder() as folder,
        NodeProcess(folder / "node").wait_ready() as node,
        ValkeyProcess(folder / "valkey") as server,
    ):
        uvloop.run(compare(node, server))


if __name__ == "__main__":
    machine.run(main)
