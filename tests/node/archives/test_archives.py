"""Final periods as Parquet."""

import asyncio
import dataclasses
import json
import random
from decimal import Decimal

import duckdb
import pytest

from rankband import InvalidArgument, Submit, Unavailable
from rankband_node.archives import reader, writer
from rankband_node.archives.store import ArchiveStore
from tests.simulation.cluster import tiny
from tests.support.timed_scene import fill, rows, scene

SCOPES = [None, {"region": "eu"}, {"region": "é/.."}, {"region": "eu", "mode": "duel"}]


def without_cuts(value):
    if dataclasses.is_dataclass(value):
        fields = (f.name for f in dataclasses.fields(value) if f.name != "cut")
        return {name: without_cuts(getattr(value, name)) for name in fields}
    return list(map(without_cuts, value)) if isinstance(value, list) else value


async def every_read(arena, players):
    when = {"period": "2030-01-01"}
    answers = [await arena.boards(**when, size=2)]
    answers.append(await arena.boards(**when, after=answers[0].next))
    answers += [await arena.standings(p, **when, with_data=True) for p in players[:9]]
    for board, ties in ((arena.board(scope=s, **when), t) for s in SCOPES for t in TIES):
        options = {"ties": ties, "with_data": True}
        page = await board.page(start=3, size=5, **options)
        answers += [
            page,
            await board.page(before=page.previous, size=9, **options),
            await board.page(min_score="-0.02", max_score="0.01", **options),
            await board.ranks(players, **options),
            await board.ranks(players[:3], approximate=True),
            await board.around(players[1], 3, **options),
            await board.friends(players[::3], **options),
            await board.count(min_score=0),
            await board.rank_of_score(0, ties=ties),
            await board.score_at(50),
            [page async for page in board.scan(size=7, ties=ties)],
        ]
    return without_cuts(answers)


TIES = ("ordinal", "shared")


@pytest.mark.parametrize("seed", range(3))
def test_every_read_gives_the_same_from_the_archive(seed, monkeypatch):
    monkeypatch.setattr(writer, "_FILE_BYTES", 3000)

    async def scenario(s):
        pick = random.Random(seed)
        shape = {"decimals": 2, "subscores": ["low"], "scopes": ["region", "region+mode"]}
        arena = await s.client.create("../a b", windows=["daily"], tiers={"gold": "top 3"}, **shape)
        players = [f"p{n}" + pick.choice(["", "", "ü" * 50]) for n in range(40)]
        submits = [
            Submit(
                pick.choice(players),
                Decimal(pick.randint(-3, 3)) / 100,
                subscores=[pick.choice([0, 0, -(2**63)])],
                scope=pick.choice(SCOPES),
                data=pick.choice([None, b"\x00", b"replay\x00\x01"]),
            )
            for _ in range(120)
        ]
        await arena.submit_many(submits)
        await arena.board().split(into=2)
        live = await every_read(arena, [*players, "nobody"])
        await s.advance(days=1)
        await asyncio.sleep(5)
        assert sum(band["entries"] for band in (await s.operator.status())["bands"]) == 0
        assert await every_read(arena, [*players, "nobody"]) == live
        assert len(list(s.archive.glob("*/1-___a_b/daily/2030-01-01/ranks-*"))) > 1
        with pytest.raises(InvalidArgument, match="is archived"):
            await arena.board(periods_ago=1).bands()

        query = f"""SELECT rank, player, score, subscore_1, epoch_us("at"), coalesce(data, '')
            FROM '{s.archive}/*/*/daily/*/ranks-*.parquet'
            WHERE scope = 'region' AND scope_region = 'eu' ORDER BY rank"""
        page = await arena.board(scope=SCOPES[1], periods_ago=1).top(99, with_data=True)
        assert duckdb.sql(query).fetchall() == [
            (e.rank, e.player, e.score, *e.subscores, round(e.at.timestamp() * 1e6), e.data)
            for e in page
        ]

    scene(seed=seed)(scenario)()


@scene()
async def test_scores_above_two_to_the_53_stay_exact(s):
    arena = await s.client.create("a", windows=["daily"])
    expected = [("b", 9007199254740993), ("a", 9007199254740992), ("c", -(2**63))]
    await arena.submit_many([Submit(*row) for row in expected])
    await s.advance(days=1)
    assert await rows(arena.board(periods_ago=1)) == expected
    query = f"SELECT player, score FROM '{s.archive}/*/*/daily/*/ranks-*.parquet'"
    assert duckdb.sql(query).fetchall() == expected


@scene(nodes=1)
async def test_duckdb_tells_leaderboards_apart_and_reads_across_an_added_scope(s):
    for name in ("ranked-arena", "arena"):
        arena = await s.client.create(name, windows=["daily"])
        await arena.submit(name, 1)
    await s.advance(days=1)
    await arena.update(scopes=["region"])
    await arena.submit("ana", 2, scope={"region": "eu"})
    await s.advance(days=1)
    query = f"""SELECT player, scope_region
        FROM read_parquet('{s.archive}/*/*-arena/*/*/ranks-*.parquet', union_by_name=true)
        WHERE leaderboard = 'arena' ORDER BY "at", scope"""
    assert duckdb.sql(query).fetchall() == [("arena", None), ("ana", None), ("ana", "eu")]


def test_a_rank_reads_a_few_row_groups(monkeypatch):
    async def scenario(s):
        arena = await s.client.create("a", windows=["daily"])
        await fill(arena, 200)
        await s.advance(days=1)
        read, groups = reader.Archives.read, []
        monkeypatch.setattr(reader.Archives, "read", lambda *a: groups.append(a) or read(*a))
        assert (await arena.board(periods_ago=1).rank("p77")).rank == 123
        assert 2 <= len(groups) <= 3

    scene()(scenario)()


@pytest.mark.parametrize("after", [False, True], ids=["before", "after"])
@pytest.mark.parametrize("file", ["ranks", "index", "manifest"])
def test_a_crash_at_each_file_loses_nothing(file, after, monkeypatch):
    async def scenario(s):
        arena = await s.client.create("a", windows=["daily"])
        await fill(arena, 20)
        expected, put, crashed = await rows(arena.board()), ArchiveStore.put, asyncio.Event()

        def crashing(store, name, data):
            if f"/{file}" not in name or crashed.is_set():
                return put(store, name, data)
            if after:
                put(store, name, data)
            crashed.set()
            for machine in s.cluster.machines:
                machine.lose_power()
            raise OSError("the power is off")

        monkeypatch.setattr(ArchiveStore, "put", crashing)
        s.jump(days=1)
        await crashed.wait()
        await asyncio.sleep(1)
        s.cluster.start()
        await s.cluster.healthy()
        await s.settled()
        assert (await arena.board(periods_ago=1).period()).archived
        assert await rows(arena.board(periods_ago=1)) == expected

    scene()(scenario)()


@pytest.mark.parametrize("fault", ["a flipped bit", "a lost row"])
def test_nothing_is_dropped_until_the_archive_reads_back_right(fault, monkeypatch):
    put, table = ArchiveStore.put, writer.RankTables.table

    def flipping(store, name, data):
        is_table = name.endswith(".parquet")
        put(store, name, data[:60] + bytes([data[60] ^ 1]) + data[61:] if is_table else data)

    async def scenario(s):
        arena = await s.client.create("a", windows=["daily"])
        await fill(arena, 20)
        if fault == "a flipped bit":
            monkeypatch.setattr(ArchiveStore, "put", flipping)
        else:
            monkeypatch.setattr(writer.RankTables, "table", lambda t, keys: table(t, keys[:3]))
        s.jump(days=1)
        await asyncio.sleep(10)
        period = await arena.board(periods_ago=1).period()
        assert (period.final, period.archived, s.folders()) == (True, False, [])
        assert (await s.operator.status())["problems"][0].startswith("cannot archive 'a': ")
        monkeypatch.undo()
        await s.settled()
        assert await arena.board(periods_ago=1).count() == 20

    scene()(scenario)()


@scene()
async def test_nothing_is_dropped_while_a_node_cannot_see_the_archive(s):
    arena = await s.client.create("a", windows=["daily"])
    await s.cluster.machines[1].stop()
    s.cluster.settings = tiny(archive=str(s.archive / "elsewhere"))
    s.cluster.start()
    s.jump(days=1)
    await asyncio.sleep(10)
    assert not (await arena.board(periods_ago=1).period()).archived
    assert "all nodes must share one archive" in (await s.operator.status())["problems"][-1]


@scene(nodes=1)
async def test_a_damaged_missing_or_newer_archive_is_named(s):
    arena = await s.client.create("a", windows=["daily"])
    for _ in range(3):
        await fill(arena, 3)
        await s.advance(days=1)
    first, second, third = sorted(s.archive.glob("*/*/daily/*"))
    (first / "ranks-00000.parquet").write_bytes(b"PAR1")
    (second / "manifest.json").unlink()
    (third / "manifest.json").write_text(json.dumps({"format": 2}))
    for ago, said in ((3, "ranks-00000.parquet: "), (2, "manifest.json: there is no such file")):
        with pytest.raises(Unavailable, match=said):
            await arena.board(periods_ago=ago).top()
    with pytest.raises(Exception, match="has format 2; this release reads up to 1"):
        await arena.board(periods_ago=1).top()


@scene()
async def test_deleting_a_leaderboard_removes_its_archives_and_no_others(s):
    for name in ("a", "b"):
        await s.client.create(name, windows=["daily"])
    await s.advance(days=1)
    await s.client.delete("a")
    await asyncio.sleep(3)
    assert [path.name for path in s.archive.glob("*/*")] == ["2-b"]


@scene()
async def test_live_boards_are_dumped_at_one_cut_and_the_last_24_are_kept(s):
    arena = await s.client.create("a", keep="sum", windows=["all", "monthly"], dump_every="1h")

    async def play():
        while True:
            await fill(arena, 6)
            await asyncio.sleep(0.3)

    playing = asyncio.create_task(play())
    for _ in range(26):
        s.jump(hours=1)
        await asyncio.sleep(1.5)
    playing.cancel()
    dumps = sorted(s.archive.glob("*/*/dumps/*"))
    assert (len(dumps), dumps[-1].name) == (24, "20300102T140000Z")
    for dump in dumps:
        query = f"""SELECT sum(score) FROM '{dump}/*/ranks-*.parquet' GROUP BY "window" """
        (lifetime,), (monthly,) = duckdb.sql(query).fetchall()
        assert lifetime == monthly > 0
