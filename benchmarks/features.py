"""`make bench-features`: what profiles, teams and leagues cost."""

import asyncio
import random
import statistics
import time
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Annotated

import typer

from benchmarks import machine
from benchmarks.closed_loop import call_each, fill, in_batches, latency, submit_all
from rankband import Error, Leagues, Profile, Submit, Teams, aio
from rankband_ops.loadtest.population import player_id
from rankband_ops.local.processes import NodeProcess, on_loopback

_TOPS, _ROUNDS = 300, 5
_MEMBERS = 5  # Of a team.
_RATE, _TICK_SECONDS = 5_000, 0.1
_LEAGUES = Leagues(30, ["bronze", "silver", "gold"], promote=6, relegate=6)
_LONG_SECONDS = 600


async def _profiles(client: aio.Client, nodes: list[NodeProcess], players: int) -> None:
    arena = await client.create("named")
    await fill(arena, players, lambda: random.getrandbits(24))
    await client.set_profiles(
        {player_id(n): Profile(f"Name {n}", b"avatar-7") for n in range(players)}
    )
    await machine.until_quiet(nodes)
    board, p50s = arena.board(), dict[bool, list[float]]({False: [], True: []})
    if not all(entry.profile for entry in await board.top(100, with_profile=True)):
        raise Error("a profile is missing")
    for asked in [False, True] * _ROUNDS:
        timed = await latency(lambda a: board.top(100, with_profile=a), [asked] * _TOPS)
        p50s[asked].append(timed.p50_ms)
    plain, named = map(statistics.median, p50s.values())
    print(f"Top 100: {plain:.2f} ms, and {named:.2f} ms with profiles: {named / plain:.2f} times")
    await client.delete("named")


def _member(number: int, teams: int) -> Submit:
    return Submit(
        player_id(number), random.randint(1, 99), scope={"clan": f"clan-{number % teams}"}
    )


async def _teams(client: aio.Client, nodes: list[NodeProcess], teams: int, seconds: int) -> None:
    xp = await client.create("xp", keep="sum", scopes=["clan"], follow=["clan"])
    await _submit(xp, (_member(number, teams) for number in range(teams * _MEMBERS)))
    began = time.perf_counter()
    clans = await client.create("clans", teams=Teams("xp", "clan"))
    await clans.catch_up()
    print(f"Making {teams:,} teams of {_MEMBERS}: {time.perf_counter() - began:.0f} s")
    await machine.until_quiet(nodes)
    lags: list[float] = []

    async def probe(number: int) -> None:
        """From a submit's receipt until a read of its team shows it."""
        await xp.submit(name := f"probe-{number}", 1, scope={"clan": name})
        acknowledged = time.perf_counter()
        while not await clans.board().rank(name):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        lags.append(time.perf_counter() - acknowledged)

    began, size, sent = time.perf_counter(), round(_RATE * _TICK_SECONDS), []
    async with asyncio.TaskGroup() as tasks:
        for tick in range(round(seconds / _TICK_SECONDS)):
            await asyncio.sleep(began + tick * _TICK_SECONDS - time.perf_counter())
            members = random.choices(range(teams * _MEMBERS), k=size)
            sent.append(tasks.create_task(submit_all(xp, [_member(n, teams) for n in members])))
            if tick % 7 == 0:
                tasks.create_task(probe(tick))
        await asyncio.wait(sent)
        rate = _RATE * seconds / max(seconds, time.perf_counter() - began)
    await clans.catch_up()
    if await _total(clans) != await _total(xp):
        raise Error("the teams do not add up to their members")
    print(
        f"Teams at {rate:,.0f} submits/s: they trail by {statistics.median(lags):.2f} s, "
        f"and at most by {max(lags):.2f} s"
    )
    for name in ("clans", "xp"):
        await client.delete(name)


async def _total(leaderboard: aio.Leaderboard) -> int:
    return sum([int(entry.score) async for page in leaderboard.board().scan() for entry in page])


async def _submit(arena: aio.Leaderboard, submits: Iterable[Submit]) -> None:
    await call_each(lambda batch: submit_all(arena, batch), in_batches(submits))


async def _rate(count: int, work: Callable[[], Awaitable[None]]) -> float:
    began = time.perf_counter()
    await work()
    return count / (time.perf_counter() - began)


async def _leagues(client: aio.Client, nodes: list[NodeProcess], players: int) -> None:
    """A season that is ended stands in for a week. Each rate is for one submit of every player."""
    xp = await client.create("xp", keep="sum", windows=["season"], leagues=_LEAGUES)

    plain = await client.create("plain", keep="sum", windows=["season"], scopes=["region"])

    async def play(arena: aio.Leaderboard = xp, scope: dict[str, str] | None = None) -> None:
        numbers = random.sample(range(players), players)
        await _submit(
            arena, (Submit(player_id(n), random.randint(1, 999), scope=scope) for n in numbers)
        )

    async def begin_anew() -> None:
        await xp.end_season(1)
        await play()

    rates, without = [], partial(play, plain, {"region": "eu"})
    for work in (without, without, play, play, begin_anew):
        await machine.until_quiet(nodes)
        rates.append(await _rate(players, work))
    sizes, after = [], None
    while boards := await xp.boards(after=after):
        sizes += [board.total for board in boards if board.scope]
        if not (after := boards.next):
            break
    if sum(sizes) != players or max(sizes) > _LEAGUES.size:
        raise Error("the leagues do not hold every player once")
    _, unseated, first, usual, anew = rates
    print(
        f"Leagues of {players:,} players: {usual:,.0f} submits/s with seats, {first:,.0f} for new "
        f"players, and {anew:,.0f} at a period's start: {anew / usual:.2f} times the usual rate. "
        f"{sum(size < _LEAGUES.size for size in sizes)} of {len(sizes):,} leagues are not full."
    )
    print(f"With a region for a league: {unseated:,.0f} submits/s, so {anew / unseated:.2f} times")
    await client.delete("plain", timeout=_LONG_SECONDS)
    await client.delete("xp", timeout=_LONG_SECONDS)


async def _measure(nodes: list[NodeProcess], parts: list[str], players: int, seconds: int) -> None:
    async with aio.connect(**on_loopback(nodes)) as client:
        if "profiles" in parts:
            await _profiles(client, nodes, players)
        if "teams" in parts:
            await _teams(client, nodes, players // 10, seconds)
        if "leagues" in parts:
            await _leagues(client, nodes, players)


def main(
    nodes: Annotated[list[int] | None, typer.Option(min=1, help="Repeatable. [1, 3]")] = None,
    part: Annotated[
        list[str] | None, typer.Option(help="profiles, teams or leagues. [all]")
    ] = None,
    players: Annotated[
        int, typer.Option(min=1_000, help="There are a tenth as many teams.")
    ] = 1_000_000,
    seconds: Annotated[int, typer.Option(min=1, help="Of submits that the teams follow.")] = 30,
) -> None:
    """Measures each feature on one node and on a cluster, under the current folder."""
    random.seed(1)
    for count in nodes or [1, 3]:
        print(f"Nodes: {count}", flush=True)
        with machine.serving(count) as running:
            asyncio.run(
                _measure(running, part or ["profiles", "teams", "leagues"], players, seconds)
            )


if __name__ == "__main__":
    machine.run(main)
