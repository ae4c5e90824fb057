"""One function for each row: it builds what a limit allows, and times the calls that meet it."""

import asyncio
import subprocess
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import timedelta
from typing import Any

import grpc

from benchmarks.limits.bench import PATIENCE_SECONDS, Bench, Figure
from rankband import Error, Submit, aio, limits
from rankband.model.signing import sign
from rankband_node.settings import Settings
from rankband_ops.local.processes import RANKBAND
from rankband_protos.v1 import leaderboard_pb2 as pb

_DAY = timedelta(days=1)
_CHANGES = 50  # Timed one after another, beside all the leaderboards.
_HEAVY_SUBMITS = 100_000
_HEAVY_BOARDS = 50_000
_UNRELATED_ENTRIES = 900_000
_WATCHES = 10_000
_AT_ONCE = 50
_POLL_SECONDS = 0.2
_BRIEF_SECONDS = 30.0


def _expect(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise Error(f"{what}: {found}, not {expected}")


async def _submit(to: aio.Leaderboard, submits: Iterable[Submit], status: str = "applied") -> None:
    receipts = await to.submit_many(submits, timeout=PATIENCE_SECONDS)
    _expect("the submits' statuses", {receipt.status for receipt in receipts}, {status})


def _players(count: int) -> list[str]:
    return [f"player-{number}" for number in range(count)]


def _one_each(count: int) -> list[Submit]:
    return [Submit(player, score) for score, player in enumerate(_players(count))]


async def _each(call: Callable[[str], Awaitable[object]], names: Sequence[str]) -> None:
    for start in range(0, len(names), _AT_ONCE):
        await asyncio.gather(*map(call, names[start : start + _AT_ONCE]))


async def leaderboards(bench: Bench) -> None:
    """Every tenth is daily, and every tenth of those has an entry."""
    client, count, file = bench.client, bench.of(limits.LEADERBOARDS), bench.folder / "all.toml"
    names, few = [f"board-{number}" for number in range(count)], min(_CHANGES, count)
    windows = ('"all"' if number % 10 else '"daily"' for number in range(count))
    file.write_text(
        "".join(f"[{n}]\nwindows = [{w}]\n" for n, w in zip(names, windows, strict=True))
    )
    command = [*RANKBAND, "apply", str(file), "--json", f"--address={bench.cluster.addresses[0]}"]
    for step in ("apply", "apply again"):
        async with bench.step(step, count):
            done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
            _expect("apply's errors", done.stderr, "")
    await _each(lambda name: client.leaderboard(name).submit("ana", 1), names[::100])
    async with bench.step("list", count):
        _expect("leaderboards", len(await client.leaderboards()), count)
    async with bench.step("status", count):
        await client.cluster().status()
    changes: dict[str, Callable[[str], Awaitable[object]]] = {
        "update": lambda name: client.update(name, grace="1m"),
        "delete": client.delete,
        "create": client.create,
    }
    for step, change in changes.items():
        async with bench.step(f"{step} {_CHANGES} of them", count):
            for name in names[-few:]:
                await change(name)
    slowest = Figure("the slowest submit meanwhile", count)
    async with bench.step("midnight for a tenth", count), asyncio.TaskGroup() as tasks:
        midnight = tasks.create_task(bench.advance(_DAY))
        while not (await asyncio.wait([midnight], timeout=_POLL_SECONDS))[0]:
            began = time.perf_counter()
            await client.leaderboard(names[0]).submit("ana", 2)
            slowest.seconds = max(slowest.seconds, time.perf_counter() - began)
    bench.figures.append(slowest)
    async with bench.step("restart", count):
        await asyncio.to_thread(bench.cluster.restart, 0)
        await client.leaderboard(names[0]).submit("bo", 1, timeout=PATIENCE_SECONDS)
        await client.cluster().status()


async def small_period(bench: Bench) -> None:
    count = bench.of(_UNRELATED_ENTRIES)
    await _submit(await bench.client.create("unrelated"), _one_each(count))
    daily = await bench.client.create("small", windows=["daily"])
    await bench.advance(_DAY)
    await daily.submit("ana", 1)
    async with bench.step("archive one entry beside so many", count):
        await bench.advance(_DAY)
        _expect("entries", await daily.board(periods_ago=1).count(), 1)


async def seasons(bench: Bench) -> None:
    count, arena = bench.of(limits.SEASONS), await bench.client.create("s", windows=["season"])
    async with bench.step("set each one's end", count):
        for season in range(1, count + 1):
            await arena.end_season(season, at=bench.now + season * _DAY)
    async with bench.step("a batch of submits", count):
        await _submit(arena, _one_each(limits.SUBMIT_ROWS))
    await bench.client.delete(arena.name)


async def periods(bench: Bench) -> None:
    count, arena = bench.of(limits.PERIODS_AGO), await bench.client.create("p", windows=["hourly"])
    await arena.submit("ana", 1)
    async with bench.step("archive", count):
        await bench.advance(timedelta(hours=count))
    async with bench.step("periods_ago", count):
        _expect("entries", await arena.board(periods_ago=count).count(), 1)
    async with bench.step("list", count):
        _expect("periods", len(await arena.periods(size=count)), count)
    await bench.client.delete(arena.name)


async def batch(bench: Bench) -> None:
    """Each row has the most data, and counts on 136 boards."""
    keys = [f"k{number}" for number in range(limits.SCOPE_KEYS)]
    scopes = [*keys, *(f"{keys[n - 1]}+{key}" for n, key in enumerate(keys))]
    windows = ["all", "season", "hourly", "daily", "weekly", "monthly", "0 6 * * *", "0 9 * * *"]
    arena = await bench.client.create("batch", scopes=scopes, windows=windows)
    count, scope = bench.of(limits.SUBMIT_ROWS), dict.fromkeys(keys, "value")
    submits = [
        Submit(player, 1, scope=scope, data=player.encode().ljust(limits.DATA_BYTES, b"."))
        for player in _players(count)
    ]
    async with bench.step("rows of 136 boards and 1 KiB", count):
        await _submit(arena, submits)


async def reads(bench: Bench) -> None:
    count, arena = bench.of(limits.PAGE_ENTRIES), await bench.client.create("reads")
    players, board = _players(count), arena.board()
    await _submit(arena, (Submit(p, 1, data=bytes(limits.DATA_BYTES)) for p in players))
    async with bench.step("a page, with data", count):
        _expect("entries", len(await board.top(count, with_data=True)), count)
    async with bench.step("friends, with data", count):
        _expect("friends", len(await board.friends(players, with_data=True)), count)
    async with bench.step("ranks, with shared ties", count):
        _expect("ranks", sum(map(bool, await board.ranks(players, ties="shared"))), count)


async def _on_boards(bench: Bench, name: str, count: int) -> aio.Leaderboard:
    arena = await bench.client.create(name, scopes=["map"], everyone=False)
    await _submit(arena, (Submit("ana", 1, scope={"map": str(n)}) for n in range(count)))
    return arena


async def listed(bench: Bench) -> None:
    count, size = bench.of(limits.PLAYER_BOARDS), bench.of(limits.LISTED)
    arena = await _on_boards(bench, "listed", count)
    async with bench.step("a player's standings", count):
        _expect("standings", len(await arena.standings("ana")), count)
    async with bench.step("boards", size):
        _expect("boards", len(await arena.boards(size=size)), size)
    async with bench.step("history", size):
        _expect("events", len(await arena.history("ana", size=size)), size)


async def options(bench: Bench) -> None:
    client, rows = bench.client, limits.SUBMIT_ROWS
    tiers = {f"t{n}": f"top {n + 1}%" for n in range(bench.of(limits.TIERS))}
    arena = await client.create("tiers", tiers=tiers)
    await _submit(arena, _one_each(limits.PAGE_ENTRIES))
    async with bench.step("tiers, in a full page", len(tiers)):
        await arena.board().top(limits.PAGE_ENTRIES)
    tests = [f"rate > {limits.RATE_SUBMITS}/1h", "jump > 100000", "score > 100000", "outlier > 99"]
    rules = {f"r{n}": f"hold {tests[n % len(tests)]}" for n in range(bench.of(limits.RULES))}
    arena = await client.create("rules", rules=rules)
    async with bench.step("rules, for a batch", len(rules)):
        await _submit(arena, _one_each(rows))
    count, arena = bench.of(limits.SIGNING_KEYS), await client.create("signed", signed=True)
    for number in range(count):
        await arena.add_signing_key(key := f"k{number}", secret := f"{number:032d}")
    unsigned = (Submit(player, 1, match_id="m", at=bench.now) for player in _players(rows))
    submits = [sign(arena.name, submit, key, secret) for submit in unsigned]
    async with bench.step("signing keys, for a batch", count):
        await _submit(arena, submits)


async def held(bench: Bench) -> None:
    """The limit is for each partition, so they are all of one player."""
    count = bench.of(limits.HELD_SUBMITS)
    arena = await bench.client.create("held", rules={"all": "hold score > 0"})
    async with bench.step("hold", count):
        await _submit(arena, (Submit("ana", 1, match_id=str(n)) for n in range(count)), "held")
    async with bench.step("list, and status", count):
        await arena.held(size=limits.LISTED)
        await bench.client.cluster().status()
    async with bench.step("approve one", count):
        await arena.approve("ana", "0")
    await bench.client.delete(arena.name)


async def rollbacks(bench: Bench) -> None:
    count, kept = bench.of(limits.ROLLBACK_PLAYERS), bench.of(limits.ROLLBACKS)
    arena, since, until = await bench.client.create("r"), bench.now - _DAY, bench.now + _DAY
    players = [player.ljust(limits.TEXT_BYTES, ".") for player in _players(count)]
    await _submit(arena, (Submit(player, 1) for player in players))
    async with bench.step("one, of so many players", count):
        done = await arena.rollback(since=since, until=until, players=players)
        _expect("retracted", done.submits, count)
    async with bench.step("so many, of one player", kept):
        for _ in range(kept - 1):
            await arena.rollback(since=since, until=until, players=players[:1])
    async with bench.step("list", kept):
        _expect("rollbacks", len(await arena.rollbacks()), kept)
    await bench.client.delete(arena.name)


async def heavy_submits(bench: Bench) -> None:
    count, arena = bench.of(_HEAVY_SUBMITS), await bench.client.create("bot", keep="sum")
    await _submit(arena, (Submit("bot", 1, match_id=str(n)) for n in range(count)))
    async with bench.step("retract", count):
        _expect("retracted", await arena.retract("bot", "0", timeout=PATIENCE_SECONDS), True)
    async with bench.step("rollback", count):
        done = await arena.rollback(since=bench.now - _DAY, until=bench.now + _DAY, players=["bot"])
        _expect("retracted", done.submits, count - 1)
    async with bench.step("undo", count):
        await arena.undo_rollback((await arena.rollbacks())[0].id)
    for decide in (arena.ban, arena.unban):
        async with bench.step(decide.__name__, count):
            _expect("changed", await decide("bot", timeout=PATIENCE_SECONDS), True)


async def heavy_boards(bench: Bench) -> None:
    arena = await _on_boards(bench, "boards", count := bench.of(_HEAVY_BOARDS))
    for decide in (arena.ban, arena.unban, arena.remove):
        async with bench.step(decide.__name__, count):
            _expect("changed", await decide("ana", timeout=PATIENCE_SECONDS), True)


async def erasures(bench: Bench) -> None:
    client, count = bench.client, bench.of(limits.ERASURES)
    await _submit(arena := await client.create("erasures"), _one_each(count))
    async with bench.step("erase", count):
        await _each(client.erase, _players(count))
        _expect("entries", await arena.board().count(), 0)
    async with bench.step("scrub them all", count):
        await bench.advance(timedelta(seconds=limits.SCRUB_SECONDS))
        while (await client.cluster().status())["erasures"]:  # noqa: ASYNC110
            await asyncio.sleep(5 * _POLL_SECONDS)


async def tokens(bench: Bench) -> None:
    count, cluster = bench.of(limits.ACCESS_TOKENS), bench.client.cluster()
    names = _players(limits.TOKEN_LEADERBOARDS)
    async with bench.step("create", count):
        for name in _players(count):
            await cluster.create_token(name, "read", leaderboards=names)
    async with bench.step("list", count):
        _expect("tokens", len(await cluster.tokens()), count)


async def scans(bench: Bench) -> None:
    arena, count = await bench.client.create("open"), bench.of(Settings().most_retained)
    await _submit(arena, _one_each(2))
    pages = {str(number): arena.board().scan(size=1) for number in range(count)}
    async with bench.step("open", count):
        await _each(lambda name: anext(pages[name]), list(pages))


async def watches(bench: Bench) -> None:
    await _submit(arena := await bench.client.create("watched"), _one_each(2))
    request = pb.WatchTopRequest(board=pb.Board(leaderboard=arena.name), size=1)
    direct = [("grpc.enable_http_proxy", 0)]
    async with grpc.aio.insecure_channel(bench.cluster.addresses[0], direct) as channel:
        path = f"/{pb.DESCRIPTOR.services_by_name['LeaderboardService'].full_name}/WatchTop"
        watch: Any = channel.unary_stream(path, pb.WatchTopRequest.SerializeToString)
        calls: list[Any] = []

        async def begin(_: str) -> None:
            await (call := watch(request)).read()
            calls.append(call)

        async with bench.step("open", count := bench.of(_WATCHES), _BRIEF_SECONDS):
            await _each(begin, _players(count))
        async with bench.step("tell them of a change", len(calls), _BRIEF_SECONDS):
            await arena.submit("ana", 9)
            await asyncio.gather(*(call.read() for call in calls))


async def partitions(bench: Bench) -> None:
    count, arena = bench.of(limits.PARTITIONS), await bench.client.create("partitions")
    async with bench.step("a batch of submits", count):
        await _submit(arena, _one_each(limits.SUBMIT_ROWS))
    async with bench.step("a rank", count):
        await arena.board().rank("player-1")
    async with bench.step("status", count):
        await bench.client.cluster().status()


Row = Callable[[Bench], Awaitable[None]]

# The rows of each group share a cluster, as they leave nothing that would slow the next.
GROUPS: Sequence[Sequence[Row]] = (
    (leaderboards,),
    (seasons, periods, reads, listed, options, held, rollbacks, tokens, scans),
    (watches,),
    (small_period,),
    (batch,),
    (heavy_submits, heavy_boards),
    (erasures,),
    (partitions,),
)
