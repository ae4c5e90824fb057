"""A game that uses all that a backup must keep, and all that can be seen of it."""

from datetime import UTC, datetime, timedelta

import pytest

import rankband
from rankband import Submit
from rankband.model.signing import sign
from tests.ops.audit.streams import every_board

PLAYERS = ["ana", "bo", "cy", "007", "é" * 64, *(f"p{number}" for number in range(12))]
HOUR = timedelta(hours=1)
SECRET = "only-for-this-test"


def submits(match):
    return [
        Submit(
            player,
            f"{match}{number % 5}.5",
            match_id=f"m{match}",
            scope={"region": ["eu", "us"][number % 2]},
            subscores=[number % 3],
            data=b"\x00replay\x01" * (number % 3),
        )
        for number, player in enumerate(PLAYERS)
    ]


async def play(client, settled, now=lambda: datetime.now(UTC)):
    """It ends with season 1 archived and amended, and season 2 open."""
    await client.create("first")
    arena = await client.create(
        "arena",
        decimals=1,
        subscores=["low"],
        windows=["all", "season"],
        scopes=["region"],
        grace="0s",
        rules={"leap": "hold score > 900", "flood": "reject rate > 50/1h"},
    )
    coins = await client.create("coins", keep="sum", windows=["season"], max_attempts=2)
    signed = await client.create("signed", signed=True)
    await client.create("last")
    await client.delete("first")
    await client.delete("last")

    async def roll_back(**which):
        await arena.rollback(since=now() - HOUR, until=now() + HOUR, **which)

    await signed.add_signing_key("k1", SECRET)
    await arena.submit_many([*submits(1), *submits(2)])
    await arena.submit("forget-me", 1, subscores=[0])
    await arena.end_season(1)
    await settled()
    await roll_back(players=["p0", "p3"], match_id="m2", amend=True)
    await arena.submit_many([*submits(3), *submits(4)])
    await roll_back(players=["p1"], match_id="m4", reason="glitch")
    await arena.submit("bo", 999, match_id="leap", subscores=[0])
    await arena.ban("cy", reason="speed hack")
    await arena.retract("p2", "m4")
    await coins.submit_many(Submit(p, 10, match_id=m) for p in PLAYERS for m in "ab")


async def everything(client):
    found = await every_board(client)
    for definition in await client.leaderboards():
        name, leaderboard = definition.name, client.leaderboard(definition.name)
        found[name, "id"] = definition.id
        found[name, "held"] = await leaderboard.held()
        found[name, "keys"] = await leaderboard.signing_keys()
        found[name, "rollbacks"] = await leaderboard.rollbacks()
        found[name, "finals"] = [final.id async for final in leaderboard.finals(follow=False)]
        found[name, "history"] = [await leaderboard.history(player) for player in PLAYERS]
    return found


async def check_the_ledger_goes_on(client):
    arena, coins = client.leaderboard("arena"), client.leaderboard("coins")

    async def score(player):
        standing = await arena.board().rank(player)
        return standing and str(standing.score)

    again = await arena.submit_many(submit for submit in submits(4) if submit.player != "cy")
    assert {receipt.status for receipt in again} == {"duplicate"}
    with pytest.raises(rankband.Conflict):
        await arena.submit("ana", 1, match_id="m1", subscores=[0])
    with pytest.raises(rankband.Rejected, match="attempts"):
        await coins.submit("ana", 10)
    with pytest.raises(rankband.Rejected, match="banned"):
        await arena.submit("cy", 1, subscores=[0])

    assert [await score(player) for player in ("ana", "bo", "cy")] == ["40.5", "41.5", None]
    assert await arena.retract("ana", "m4")
    assert await arena.approve("bo", "leap")
    assert await arena.unban("cy")
    assert [await score(player) for player in ("ana", "bo", "cy")] == ["30.5", "999.0", "42.5"]
    assert await coins.retract("ana", "a")
    assert (await coins.board().rank("ana")).score == 10
    verified = await client.cluster().verify(timeout=60)
    assert verified["differences"] == []


async def check_the_map_goes_on(client, now=None):
    arena, signed = client.leaderboard("arena"), client.leaderboard("signed")
    submit = sign("signed", Submit("ana", 1, match_id="m", at=now), "k1", SECRET)
    assert [receipt.status for receipt in await signed.submit_many([submit])] == ["applied"]
    for rollback in await arena.rollbacks():
        await arena.undo_rollback(rollback.id)
    assert str((await arena.board().rank("p1")).score) == "41.5"
    assert str((await arena.board("season", period=1).rank("p0")).score) == "20.5"
    deleted = (await signed.definition()).id + 1
    assert (await (await client.create("next")).definition()).id == deleted + 1
