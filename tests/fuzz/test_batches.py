"""Callers who share a client share its batches. One's bad row is hers alone."""

import asyncio
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from random import Random

import pytest

import rankband
from rankband import Submit
from rankband_node.auth.caller import Caller
from rankband_protos.internal import methods
from tests.fuzz.mutations import VALUES, check_clear, seeded
from tests.support.timed_scene import rows, scene

ODD = [
    *VALUES,
    *(b"", b"x" * 1025, Decimal("NaN"), Decimal("1e-999999"), object(), ["daily", "nope"]),
    *({"team": text} for text in ("", "a\x01b", "\ud800", "x" * 128, "x" * 129, 1, None)),
    *(datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)),
    *(datetime.min.replace(tzinfo=timezone(timedelta(hours=1))), datetime(2030, 1, 1)),  # noqa: DTZ001
]
# Those that only the ledger can refuse.
JUDGED = [
    {"player": "banned"},
    {"player": "used", "match_id": "m"},
    {"player": "used", "score": -(2**63)},
    {"score": 10**6},
    {"signature": "k:00"},
    {"at": datetime(2031, 1, 1, tzinfo=UTC)},
    {"at": datetime(2029, 1, 1, tzinfo=UTC), "windows": ["daily"]},
]
FIELDS = ["player", "score", "match_id", "at", "scope", "subscores", "data", "windows", "signature"]


def batch_sizes(scene):
    sizes = []

    def watch(address, method, request):
        if method in (methods.SUBMIT, methods.RANKS):
            sizes.append(request.players.count(b"\x01") + 1)

    scene.cluster.wires.watch = watch
    return sizes


def check_clear_if_error(outcomes):
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            check_clear(outcome)


@seeded
def test_a_bad_row_fails_no_other_in_its_batch(seed):
    @scene(nodes=1, partitions=1, seed=seed, batch_rows=1_000)
    async def run(scene):
        options = {"windows": ["all", "daily"], "scopes": ["team"], "subscores": ["low"]}
        rules = {"high": "reject score > 1000"}
        arena = await scene.client.create("arena", keep="sum", rules=rules, **options)
        await arena.ban("banned")
        await arena.submit("used", -5, match_id="m")
        random, sizes, board = Random(seed), batch_sizes(scene), arena.board(scope={"team": "good"})
        good = [f"g{n}" for n in range(10)]
        for turn in range(1, 16):
            odd = [{random.choice(FIELDS): random.choice(ODD)} for _ in range(40)] + JUDGED
            odd = [{"player": "odd", "score": 1} | fields for fields in odd]
            calls = [arena.submit(**fields) for fields in odd]
            # These share the ledger's record, and the others also the client's message.
            calls += [scene.cluster.client().leaderboard("arena").submit(**f) for f in odd[-9:]]
            calls += [arena.submit(player, 1, scope={"team": "good"}) for player in good]
            random.shuffle(calls)
            check_clear_if_error(await asyncio.gather(*calls, return_exceptions=True))
            assert dict(await rows(board)) == dict.fromkeys(good, turn)

            many = [Submit(**fields) for fields in odd[::4]]
            receipts = await arena.submit_many([*many, Submit("own", 1)])
            check_clear_if_error(receipt.error for receipt in receipts)
            assert receipts[-1].status == "applied"

            reads = [board.rank(random.choice(ODD)) for _ in range(10)] + list(
                map(board.rank, good)
            )
            check_clear_if_error(found := await asyncio.gather(*reads, return_exceptions=True))
            assert [standing.score for standing in found[10:]] == [turn] * len(good)
        assert max(sizes) > len(good) + len(JUDGED)

    run()


def test_a_row_that_the_token_may_not_send_fails_no_other_caller():
    @scene(nodes=1, partitions=1)
    async def run(scene):
        await scene.client.create("arena")
        arena = scene.cluster.client(caller=Caller("game", "submit")).leaderboard("arena")
        (skipping,), plain = await asyncio.gather(
            arena.submit_many([Submit("ana", 1, skip_rules=True)]), arena.submit("bo", 2)
        )
        assert isinstance(skipping.error, rankband.PermissionDenied)
        assert plain.status == "applied"

    run()


@scene(nodes=1, partitions=2)
async def test_a_client_cannot_put_a_player_into_another_partition(scene):
    arena = await scene.client.create("arena")
    await arena.submit("ana", 1)

    def misroute(address, method, request):
        if method is methods.SUBMIT:
            request.partition = 1 - request.partition

    scene.cluster.wires.watch = misroute
    with pytest.raises(rankband.InvalidArgument, match="outside partition"):
        await arena.submit("ana", 2)
    assert await rows(arena.board()) == [("ana", 1)]
