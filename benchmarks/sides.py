"""One job, done by rankband and by Valkey.

The job: keep each player's best score, the earlier first among equals, on four boards (all-time and
daily, everyone and a region). A match id counts once, and a submit is on disk before its answer.
"""

import asyncio
import csv
import itertools
import subprocess
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import redis
import redis.asyncio
from redis.utils import HIREDIS_AVAILABLE

from benchmarks import closed_loop, machine
from rankband import Error, Submit, aio
from rankband_ops.loadtest.population import REGIONS
from rankband_ops.local.processes import Child, NodeProcess, find_program, free_ports

SCORE_BITS = 24
WINDOWS = ("all", "daily")
TASKS = 1_000

_TIME_BITS = 53 - SCORE_BITS  # Valkey's score is a double, which must hold both.
_START_SECONDS = 30.0
_SCRIPT = """
if not redis.call('SET', KEYS[1], '1', 'NX', 'EX', '604800') then return -1 end
local changed = 0
for board = 2, 5 do
  changed = changed + redis.call('ZADD', KEYS[board], 'GT', 'CH', ARGV[1], ARGV[2])
end
return changed
"""
_BOARDS = {r: [f"{w}:{scope}" for w in WINDOWS for scope in ("", r)] for r in REGIONS}


class Row(NamedTuple):
    player: str
    score: int
    match_id: str
    region: str


class Place(NamedTuple):
    score: int
    rank: int
    shared_rank: int
    total: int


class Rankband:
    name = "rankband"

    def __init__(self, node: NodeProcess, client: aio.Client) -> None:
        self.server = node
        self._client = client
        self._arena = client.leaderboard("benchmark")
        self._board = self._arena.board()
        self._scopes = {region: {"region": region} for region in REGIONS}
        self._empty_bytes = 0

    async def prepare(self) -> None:
        far_off = f"{datetime.now(UTC) + timedelta(hours=12):%H:%M}"  # No day ends in a run.
        await self._client.create("benchmark", windows=WINDOWS, scopes=["region"], reset_at=far_off)
        self._empty_bytes = machine.memory_bytes(self.server)

    async def submit_many(self, rows: list[Row]) -> None:
        scopes = self._scopes
        submits = [Submit(p, score, match_id=m, scope=scopes[r]) for p, score, m, r in rows]
        await closed_loop.submit_all(self._arena, submits)

    async def rank_many(self, players: list[str]) -> None:
        await closed_loop.rank_all(self._board, players)

    async def submit(self, row: Row) -> None:
        scope = self._scopes[row.region]
        receipt = await self._arena.submit(
            row.player, row.score, match_id=row.match_id, scope=scope
        )
        _require(receipt.status == "applied")

    async def rank(self, player: str) -> None:
        standing = await self._board.rank(player)
        _require(standing and standing.exact)

    submit_alone, rank_alone = submit, rank

    async def top(self, count: int) -> None:
        _require(len([(e.player, e.score) for e in await self._board.top(count)]) == count)

    top_alone = top

    async def catch_up(self) -> None:
        """A submit's work is not done until a band has it."""
        await self._board.count()

    async def place(self, player: str, window: str, region: str) -> Place | None:
        board = self._arena.board(window, scope=self._scopes.get(region))
        own, shared = await board.rank(player), await board.rank(player, ties="shared")
        return Place(int(own.score), own.rank, shared.rank, own.total) if own and shared else None

    def sizes(self) -> tuple[int, int]:
        """The bytes of the boards, and of history, which is on disk."""
        history = machine.disk_bytes(self.server.data / "partitions", "history-*")
        return machine.memory_bytes(self.server) - self._empty_bytes, history


class ValkeyProcess(Child):
    """It syncs before each answer, and is spared snapshots and rewrites of its log."""

    def __init__(self, data: Path) -> None:
        data.mkdir()
        (self.port,) = free_ports(1)
        log = data.with_suffix(".log")
        options = {
            "bind": "127.0.0.1",
            "port": self.port,
            "dir": data,
            "logfile": log,
            "appendonly": "yes",
            "appendfsync": "always",
            "auto-aof-rewrite-percentage": 0,
            "save": "",
        }
        flags = (each for name, value in options.items() for each in (f"--{name}", str(value)))
        super().__init__([find_program("valkey-server", "make valkey"), *flags], log)


class Valkey:
    """Through the blocking client, which is the faster, wherever the job allows it."""

    name = "Valkey"

    def __init__(self, server: ValkeyProcess) -> None:
        if not HIREDIS_AVAILABLE:
            raise Error("Valkey is not at its best without hiredis: install rankband[redis]")
        self.server = server
        options: dict[str, Any] = {"host": "127.0.0.1", "port": server.port, "socket_timeout": None}
        self._blocking: Any = redis.Redis(**options)
        self._alone: Any = None
        self._asyncio: Any = redis.asyncio.Redis(max_connections=TASKS, **options)
        self._idle: list[Any] = []  # A connection for each task, which is faster than any pool.
        self._clock = itertools.count(2**_TIME_BITS - 1, -1)  # The earlier, the higher.
        self._script = self.version = ""
        self._empty_bytes = 0

    async def prepare(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not self._script:
            try:
                self._script = self._blocking.script_load(_SCRIPT)
            except redis.ConnectionError:
                if self.server.process.poll() is not None or time.monotonic() > deadline:
                    raise Error(f"Valkey did not start: {self.server.last_words()}") from None
                await asyncio.sleep(0.05)
        self._alone = self._blocking.client()  # It keeps one connection, and skips the pool.
        info = self._blocking.info()
        self.version, self._empty_bytes = info["valkey_version"], info["used_memory"]

    async def connect_tasks(self) -> None:
        """Only once memory has been read, as each connection has buffers."""
        self._idle = [await self._asyncio.client() for _ in range(TASKS)]

    async def aclose(self) -> None:
        for client in (*self._idle, self._asyncio):
            await client.aclose()
        self._blocking.close()

    def _command(self, row: Row) -> tuple[object, ...]:
        player, score, match_id, region = row
        keys = f"m:{player}:{match_id}", *_BOARDS[region]
        return "EVALSHA", self._script, 5, *keys, score << _TIME_BITS | next(self._clock), player

    def _pipelined(self, commands: Sequence[tuple[object, ...]]) -> Any:
        pipeline = self._blocking.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        return pipeline.execute()

    async def _in_task(self, *command: object, **options: object) -> Any:
        client = self._idle.pop()
        try:
            return await client.execute_command(*command, **options)
        finally:
            self._idle.append(client)

    async def submit_many(self, rows: list[Row]) -> None:
        _require(-1 not in await asyncio.to_thread(self._pipelined, list(map(self._command, rows))))

    async def rank_many(self, players: list[str]) -> None:
        commands = [("ZREVRANK", "all:", player) for player in players]
        _require(None not in await asyncio.to_thread(self._pipelined, commands))

    async def submit(self, row: Row) -> None:
        _require(await self._in_task(*self._command(row)) >= 0)

    async def rank(self, player: str) -> None:
        _require(await self._in_task("ZREVRANK", "all:", player) is not None)

    async def submit_alone(self, row: Row) -> None:
        _require(self._alone.execute_command(*self._command(row)) >= 0)

    async def rank_alone(self, player: str) -> None:
        _require(self._alone.zrevrank("all:", player) is not None)

    async def top(self, count: int) -> None:
        command = "ZREVRANGE", "all:", 0, count - 1, "WITHSCORES"
        _decode_top(await self._in_task(*command, withscores=True, score_cast_func=float), count)

    async def top_alone(self, count: int) -> None:
        _decode_top(self._alone.zrevrange("all:", 0, count - 1, withscores=True), count)

    async def catch_up(self) -> None:
        """Valkey has done all the work of a submit when it answers."""

    async def place(self, player: str, window: str, region: str) -> Place | None:
        board, client = f"{window}:{region}", self._alone
        if (packed := client.zscore(board, player)) is None:
            return None
        score = int(packed) >> _TIME_BITS
        better = client.zcount(board, score + 1 << _TIME_BITS, "+inf")
        return Place(score, client.zrevrank(board, player) + 1, better + 1, client.zcard(board))

    def sizes(self) -> tuple[int, int]:
        """The bytes of the boards, without fragmentation, and of match ids, which are in memory."""
        keys = set(itertools.chain(*_BOARDS.values()))
        boards = sum(self._alone.memory_usage(key, samples=0) for key in keys)
        return boards, self._alone.info()["used_memory"] - self._empty_bytes - boards

    def fill_for_ceiling(self, scores: Sequence[int]) -> None:
        """With ids of the only shape that the C benchmark can make: a prefix and 12 digits."""
        self._alone.flushall()
        for number, region in enumerate(REGIONS):
            for batch in closed_loop.in_batches(enumerate(scores[number :: len(REGIONS)])):
                entries = {f"p{number}{index:012d}": score for index, score in batch}
                for board in _BOARDS[region]:
                    self._alone.zadd(board, entries)

    def ceiling(self, work: str, players: int, calls: int) -> float:
        """Submits or ranks a second under valkey-benchmark, for one region after another."""
        program = Path(find_program("valkey-server", "make valkey")).resolve()
        rates = []
        for number, region in enumerate(REGIONS):
            player = f"p{number}__rand_1st__"
            keys = f"m:{player}:__rand_2nd__", *_BOARDS[region]
            command = {
                "submits": ["EVALSHA", self._script, "5", *keys, "__rand_3rd__", player],
                "ranks": ["ZREVRANK", "all:", player],
            }[work]
            flags = f"-h 127.0.0.1 -p {self.server.port} --csv -c 8 -P 500 "
            flags += f"-r {players // len(REGIONS)} -n {calls // len(REGIONS)}"
            done = subprocess.run(
                [program.with_name("valkey-benchmark"), *flags.split(), *command],
                capture_output=True,
                text=True,
            )
            if done.returncode:
                raise Error(f"valkey-benchmark failed: {done.stderr.strip()}")
            rates.append(float(next(csv.DictReader(done.stdout.splitlines()))["rps"]))
        return len(rates) / sum(1 / rate for rate in rates)


Side = Rankband | Valkey


def _decode_top(page: list[tuple[bytes, float]], count: int) -> None:
    _require(len([(p.decode(), int(score) >> _TIME_BITS) for p, score in page]) == count)


def _require(right: object) -> None:
    if not right:
        raise Error("a submit was not applied, or an answer was missing or inexact")
