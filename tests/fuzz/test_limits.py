"""The manual's page of limits has the code's numbers, and each limit is where it is said to be."""

import asyncio
import contextlib
import dataclasses
import re
from datetime import timedelta
from pathlib import Path

import grpc
import pytest

import rankband
from rankband import InvalidArgument, Leagues, Rejected, Unavailable, limits
from rankband.transport import grpc_network, outbox
from rankband_node.api.public import Capacity
from rankband_node.api.streams import add_streams
from rankband_node.auth.keyring import Gate
from rankband_node.settings import Settings
from tests.support.dispatchers import ECHO, echo_dispatcher, echo_request
from tests.support.timed_scene import scene

NOT_LIMITS = {"EXACT_RANKS", "DEFAULT_TIMEOUT_SECONDS", "LONG_TIMEOUT_SECONDS"}
VALUES = {
    **{name: v for name, v in vars(limits).items() if name.isupper() and name not in NOT_LIMITS},
    **dataclasses.asdict(Capacity()),
    **{
        name: getattr(Settings, name)
        for name in ("queue_entries", "most_retained", "retain_seconds")
    },
    "MOST_BODY_BYTES": outbox.MOST_BODY_BYTES,
}


def numbers_in(text):
    found = re.findall(r"([0-9][0-9,]*(?:\.[0-9]+)?)( MiB)?", text)
    return {float(digits.replace(",", "")) * (2**20 if mib else 1) for digits, mib in found}


def test_the_table_has_every_limit_with_its_value():
    page = (Path(__file__).parents[2] / "docs/reference/limits.md").read_text()
    cells = [line.split("|")[1:-1] for line in page.splitlines() if line.startswith("|")]
    said = {name: limit for _, limit, _, names in cells for name in re.findall(r"`(\w+)`", names)}
    assert said.keys() == VALUES.keys()
    for name, value in VALUES.items():
        assert set(value if isinstance(value, tuple) else [value]) <= numbers_in(said[name]), name
    assert f"at most {limits.WINDOWS * (limits.SCOPES + 1)} entries" in page


def names(count):
    return [f"n{number}" for number in range(count)]


@scene(nodes=1, partitions=1)
async def test_a_size_is_taken_at_its_limit_and_refused_at_once_past_it(scene):
    client, fresh = scene.client, iter(names(100))
    arena = await client.create("arena", windows=["all", "hourly"])
    board, span = arena.board(), {"since": scene.now, "until": scene.now + timedelta(hours=1)}
    pairs = [f"n{a}+n{b}" for a in range(7) for b in range(a)]

    def create(**options):
        return client.create(next(fresh), **options)

    def leagues(*options):
        return create(windows=["season"], leagues=Leagues(*options))

    for limit, call in [
        (limits.TEXT_BYTES, lambda n: arena.submit("x" * n, 1)),
        (limits.TEXT_BYTES, lambda n: client.set_profile("ana", name="x" * n)),
        (limits.DATA_BYTES, lambda n: client.set_profile("ana", data=bytes(n))),
        (limits.BEST_COUNT, lambda n: create(keep=f"best {n}")),
        (limits.LEAGUE_SEATS, leagues),
        (limits.DIVISIONS, lambda n: leagues(2, names(n))),
        (limits.DIVISION_BYTES, lambda n: leagues(2, ["x" * n])),
        (limits.TEXT_BYTES, lambda n: create(rules={"r": "hold score >".ljust(n - 1) + "1"})),
        (
            limits.TEXT_BYTES,
            lambda n: create(tiers={"t": "score 1".ljust(n, "0").replace("10", "0.")}),
        ),
        (limits.DATA_BYTES, lambda n: arena.submit("ana", 1, data=bytes(n))),
        (limits.PAGE_ENTRIES, board.top),
        (limits.READ_PLAYERS, lambda n: board.friends(names(n))),
        (limits.LISTED, lambda n: arena.boards(size=n)),
        (limits.LISTED, lambda n: arena.held(size=n)),
        (limits.LISTED, lambda n: arena.history("ana", size=n)),
        (limits.SCOPES, lambda n: create(scopes=pairs[:n])),
        (limits.SCOPE_KEYS, lambda n: create(scopes=names(n))),
        (limits.WINDOWS, lambda n: create(windows=[f"{m} 0 * * *" for m in range(n)])),
        (limits.DECIMALS, lambda n: create(decimals=n)),
        (limits.SUBSCORES, lambda n: create(subscores=["low"] * n)),
        (limits.DURATION_DAYS, lambda n: create(history=f"{n}d")),
        (limits.ATTEMPTS, lambda n: create(max_attempts=n)),
        (limits.TIERS, lambda n: create(tiers=dict.fromkeys(names(n), "top 1"))),
        (limits.RULES, lambda n: create(rules=dict.fromkeys(names(n), "hold score > 1"))),
        (limits.RATE_SUBMITS, lambda n: create(rules={"r": f"hold rate > {n}/1m"})),
        (limits.SECRET_CHARACTERS[1], lambda n: arena.add_signing_key("k", "s" * n)),
        (limits.REASON_BYTES, lambda n: arena.ban("bo", reason="x" * n)),
        (limits.ROLLBACK_PLAYERS, lambda n: arena.rollback(**span, players=names(n), dry_run=True)),
        (
            limits.TOKEN_LEADERBOARDS,
            lambda n: scene.operator.create_token(next(fresh), "read", leaderboards=names(n)),
        ),
    ]:
        await call(limit)
        with pytest.raises(InvalidArgument, match=f"{limit}|{limit:,}"):
            async with asyncio.timeout(0.1):
                await call(limit + 1)

    for limit, call in [
        (limits.PERIODS_AGO, lambda n: arena.board("hourly", periods_ago=n).top()),
        (limits.SPLIT_BANDS, lambda n: board.split(into=n)),
        (limits.PARTITIONS, lambda n: scene.operator.init(partitions=n)),
        (limits.REPLICAS, lambda n: scene.operator.init(replicas=n)),
    ]:
        with pytest.raises(InvalidArgument, match=f"{limit:,}"):
            await call(limit + 1)


def test_things_that_add_up_are_refused_past_their_count(monkeypatch):
    @scene(nodes=1, partitions=1)
    async def run(scene):
        client, operator = scene.client, scene.operator
        arena = await client.create(
            "arena", windows=["season"], scopes=["team"], rules={"r": "hold score > 9"}
        )

        async def join(n):
            await arena.submit("ana", 1, scope={"team": f"t{n}"} if n > 1 else None)
            await arena.standings("ana")

        for name, refusal, add in [
            ("LEADERBOARDS", InvalidArgument, lambda n: client.create(f"l{n}" if n > 1 else "l2")),
            ("PLAYER_BOARDS", InvalidArgument, join),
            (
                "SEASONS",
                InvalidArgument,
                lambda n: arena.end_season(n, at=scene.now + timedelta(n)),
            ),
            ("HELD_SUBMITS", Rejected, lambda n: arena.submit(f"p{n}", 10)),
            ("SIGNING_KEYS", InvalidArgument, lambda n: arena.add_signing_key(f"k{n}", "s" * 16)),
            ("ACCESS_TOKENS", InvalidArgument, lambda n: operator.create_token(f"t{n}", "read")),
            ("ERASURES", Unavailable, lambda n: client.erase(f"e{n}", timeout=5)),
        ]:
            monkeypatch.setattr(limits, name, 3)
            for number in (1, 2, 3):
                await add(number)
            with pytest.raises(
                refusal, match=r"\b3 (leaderb|boards|seasons|already|sign|tokens|eras)"
            ):
                await add(4)

        monkeypatch.setattr(limits, "ROLLBACKS", 2)
        span = {"since": scene.now, "until": scene.now + timedelta(hours=1)}
        made = [(await arena.rollback(**span)).id for _ in range(3)]
        assert [rollback.id for rollback in await arena.rollbacks()] == made[:0:-1]

    run()


@contextlib.asynccontextmanager
async def echoing():
    """A real stream's server, and a way to ask it for a reply of some size."""

    dispatcher, server, networks = echo_dispatcher(lambda: asyncio.sleep(0)), grpc.aio.server(), []
    add_streams(server, dispatcher, Gate(None), asyncio.Event())
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    await server.start()

    def connect():
        networks.append(network := grpc_network.GrpcNetwork())

        async def ask(padding=0, size=1):
            return (
                await network.call(address, "", ECHO, echo_request(size, padding))
            ).data.decode()

        return network, ask

    try:
        yield connect
    finally:
        for network in networks:
            await network.close()
        await server.stop(None)


def test_a_request_or_reply_that_is_too_large_fails_no_other_call_on_its_stream():
    async def scenario():
        async with echoing() as connect:
            _, ask = connect()
            calls = ask(padding=limits.MESSAGE_BYTES), ask(size=limits.MESSAGE_BYTES), ask()
            request, reply, other = await asyncio.gather(*calls, return_exceptions=True)
            assert repr(request) == "InvalidArgument('a request is at most 65,011,712 bytes')"
            assert repr(reply) == "Unreachable('the reply would be over 65,011,712 bytes')"
            assert other == await ask() == "x"

    asyncio.run(scenario())


def test_a_stream_past_the_limit_is_refused_until_another_closes(monkeypatch):
    monkeypatch.setattr(limits, "STREAMS", 1)

    async def scenario():
        async with echoing() as connect, asyncio.timeout(30):
            (first, ask_first), (_, ask_second) = connect(), connect()
            await ask_first()
            with pytest.raises(rankband.Unavailable, match="at most 1 streams"):
                await ask_second()
            assert await ask_first() == "x"
            await first.close()
            while await asyncio.gather(ask_second(), return_exceptions=True) != ["x"]:
                pass

    asyncio.run(scenario())
