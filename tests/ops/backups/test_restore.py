"""What a restore gives, what it refuses, and running it again."""

import asyncio
import json
from dataclasses import replace

import pytest

import rankband
from rankband import Submit, limits
from rankband.model.checks import parse_json
from rankband.model.definition import Definition
from rankband_coordinator.metadata.records import RollbackJob
from rankband_node.backups.saved_catalog import SavedCatalog
from rankband_node.ledger.rows import Table
from rankband_protos.internal import backup_pb2 as pb
from rankband_protos.internal import methods
from tests.ops.audit.streams import every_board
from tests.ops.backups.game import check_the_ledger_goes_on, check_the_map_goes_on, everything
from tests.ops.backups.simulated import (
    SIZES,
    new_cluster,
    place,
    played,
    restore,
    save,
    when_called,
)
from tests.support.timed_scene import fill, rows, scene


async def cut_short(target, path, method, times=1):
    running = asyncio.create_task(restore(target, path))
    when_called(target, method, running.cancel, times)
    await asyncio.wait([running])
    assert running.cancelled()


@scene(nodes=2, partitions=3, **SIZES)
async def test_a_cluster_of_another_shape_has_everything_and_goes_on(s):
    old = await s.client.create(
        "old", windows=["all", "daily"], history="1h", timezone="Asia/Tokyo"
    )
    await old.submit("ana", 5, data=b"first")
    for _ in range(2):  # History forgets that submit.
        await s.advance(hours=8)
        await asyncio.sleep(3)
    await old.submit("ana", 7, match_id="better")
    await played(s)
    contents = await save(s)
    of_moderation = {Table.UNFINISHED, Table.WITHHELD, Table.WITHHELD_EXTRAS}
    of_players = {Table.PROFILES, Table.HOMES, Table.ACTIVITY, Table.SEATS, Table.COUNTERS}
    tested_apart = of_moderation | of_players | {Table.MEMBERS, Table.FEEDS}
    assert {file.table for file in contents.files} == {None, *Table} - tested_apart
    expected = await everything(s.client)

    async with new_cluster(s, nodes=3, partitions=5, replicas=2) as target:
        await restore(target, place(s))
        assert await everything(target.client) == expected
        assert (await target.operator.status())["healthy"]
        assert f"restored backup {contents.id}" in dict(await target.operator.log()).values()
        await save(target)

        async with new_cluster(s, partitions=1) as third:
            await restore(third, place(target))
            assert await everything(third.client) == expected

        old = target.client.leaderboard("old")
        await old.retract("ana", "better")
        assert (await old.board().rank("ana", with_data=True)).data == b"first"
        await check_the_map_goes_on(target.client, target.now)
        await check_the_ledger_goes_on(target.client)


@scene(nodes=1, archive=False, **SIZES)
async def test_periods_go_on_from_where_they_were(s):
    options = {"windows": ["daily"], "rules": {"leap": "hold score > 900"}, "retain": "4d"}
    arena = await s.client.create("arena", **options)
    for day in range(3):
        await arena.submit_many(
            [Submit("ana", day), Submit("bo", 900 + day % 2, match_id=str(day))]
        )
        await s.advance(days=day < 2)
    await save(s)
    s.jump(days=1)

    async with new_cluster(s) as target:
        await restore(target, place(s))
        arena = target.client.leaderboard("arena")

        async def stages():
            await target.settled()
            return [(period.final, period.archived) for period in await arena.periods()]

        assert await stages() == [(False, False), (True, True), (False, False), (True, True)]
        await arena.approve("bo", "1")
        assert await stages() == [(False, False), *[(True, True)] * 3]
        assert await rows(arena.board(periods_ago=2)) == [("bo", 901), ("ana", 1)]
        async for final in arena.finals(follow=False):
            assert await arena.board(period=final.period.id).count(min_cut=final.cut) == 2


@scene(nodes=1, **SIZES)
async def test_a_tie_goes_to_the_backup_even_if_the_new_clock_is_behind(s):
    await (await s.client.create("arena")).submit("zed", 1)
    await save(s)
    async with new_cluster(s) as target:
        target.jump(hours=-1)
        await restore(target, place(s))
        arena = target.client.leaderboard("arena")
        await arena.submit("ana", 1)
        assert await rows(arena.board()) == [("zed", 1), ("ana", 1)]


@scene(nodes=1, **SIZES)
async def test_a_restore_that_is_cut_short_anywhere_can_be_run_again(s):
    await played(s)
    contents, expected = await save(s), await everything(s.client)
    await save(s, "other")

    async with new_cluster(s, nodes=3, replicas=3) as target:
        client = target.client
        await cut_short(target, place(s), methods.LOAD_FILE, 2)
        await cut_short(target, place(s), methods.LOAD_ROWS, 20)
        for call in (client.create("mine"), client.leaderboards(), client.erase("ana")):
            with pytest.raises(rankband.Unavailable, match="run `rankband restore` again"):
                await call
        assert contents.id in str((await target.operator.status())["problems"])
        with pytest.raises(rankband.Conflict, match=f"holds a part of backup {contents.id}"):
            await restore(target, place(s, "other"))
        with pytest.raises(rankband.Conflict, match=f"only a part of backup {contents.id}"):
            await save(target)

        for machine in target.cluster.machines:
            machine.lose_power()
        target.cluster.start()
        await cut_short_once_defined(target, place(s), "arena")
        await client.leaderboard("arena").retract("ana", "m4")
        await s.client.leaderboard("arena").retract("ana", "m4")
        await restore(target, place(s))
        assert await every_board(client) == await every_board(s.client)
        assert await client.leaderboard("arena").held() == expected["arena", "held"]
        assert (await target.operator.verify())["differences"] == []


async def has(target, name):
    return name in target.cluster.state().catalog.by_name


async def cut_short_once_defined(target, path, name):
    running, cluster = asyncio.create_task(restore(target, path)), target.cluster
    assert await cluster.etcd.changed.until(lambda: name in cluster.state().catalog.by_name, 120)
    running.cancel()
    await asyncio.wait([running])
    assert running.cancelled()


@scene(nodes=1, **SIZES)
async def test_a_restore_sits_out_a_failover_and_splits(s):
    await fill(await s.client.create("arena"), 300)
    await save(s)
    async with new_cluster(s, nodes=3, partitions=3, replicas=3) as target:
        await target.operator.settings(most_entries=50, period_seconds=1)
        await cut_short(target, place(s), methods.LOAD_ROWS, 12)

        async def is_split():
            return len(target.cluster.state().bands) > 1

        await target.until(is_split)
        when_called(target, methods.LOAD_ROWS, target.cluster.machines[1].kill, 15)
        await restore(target, place(s))
        assert not target.cluster.machines[1].up
        assert await every_board(target.cluster.client()) == await every_board(s.client)


@scene(nodes=1, **SIZES)
async def test_no_leaderboard_appears_before_its_bands_are_whole(s):
    await fill(await s.client.create("arena"), 30)
    await save(s)
    async with new_cluster(s, nodes=2) as target:
        cuts = target.cluster.wires.cuts
        cuts |= {("n1", "n2"), ("n2", "n1")}
        running = asyncio.create_task(restore(target, place(s)))
        await asyncio.sleep(20)
        assert not await has(target, "arena")
        cuts.clear()
        await running
        assert await target.cluster.client().leaderboard("arena").board().count() == 30


@scene(nodes=1, **SIZES)
async def test_nodes_that_do_not_share_their_archive_are_noticed(s):
    await fill(await s.client.create("arena", windows=["daily"]), 3)
    await s.advance(days=1)
    await save(s)
    async with new_cluster(s, nodes=2) as target:
        cluster = target.cluster
        await cluster.machines[1].stop()
        cluster.settings = replace(cluster.settings, archive=str(place(s, "its own")))
        cluster.start()
        await asyncio.sleep(5)
        with pytest.raises(rankband.Conflict, match="all nodes must share one archive"):
            await restore(target, place(s))


@scene(nodes=1, **SIZES)
async def test_a_target_that_cannot_take_the_backup_is_left_as_it_was(s):
    arena = await s.client.create("arena", windows=["daily"])
    await arena.submit("ana", 1)
    await s.advance(days=1)
    await save(s)

    async def refused(target, why):
        before = target.cluster.etcd.read("").items
        with pytest.raises(rankband.Conflict, match=why):
            await restore(target, place(s))
        assert target.cluster.etcd.read("").items == before

    await refused(s, "not empty: it has leaderboards")
    await s.client.delete("arena")
    await refused(s, "not empty: it has had leaderboards")
    async with new_cluster(s, archive=False) as target:
        await refused(target, "the backup has archives, but node n1 has no --archive")
    async with new_cluster(s) as target:
        await target.client.erase("ana")
        await refused(target, "a player is being erased")


@scene(nodes=1, partitions=1, **SIZES)
async def test_a_node_takes_rows_and_files_only_for_a_restore_and_only_if_well_formed(s):
    router = s.client._router
    map = await router.map()

    async def call(method, request):
        return await router.call_primary(map, 0, method, request)

    def load(packed, table="entries"):
        pieces = [{"width": 4, "packed": packed}]
        return methods.LOAD_ROWS, pb.LoadRowsRequest(table=table, pieces=pieces)

    def define(**changes):
        part = SavedCatalog(2, [Definition("arena", id=1)]).to_json()
        part["definitions"][0]["timeline"] |= changes
        return methods.LOAD_CATALOG, pb.LoadCatalogRequest(backup="b", catalog=json.dumps(part))

    file = pb.ArchiveFile(name="1-arena/season/1/manifest.json")
    for request in (load(b"a\x01xy"), (methods.LOAD_FILE, file), define()):
        with pytest.raises(rankband.Conflict, match="not being restored"):
            await call(*request)
    await router.ask(methods.BEGIN_RESTORE, pb.BeginRestoreRequest(backup="b"))
    outside = pb.ArchiveFile(name="../other/season/manifest.json")
    for request in (
        *(load(packed) for packed in (b"", b"b\x01xya\x01xy", b"a\x01xy" * 2, b"abcd", b"abc")),
        load(b"a\x01xy", "nothing"),
        (methods.LOAD_FILE, outside),
        (methods.READ_FILE, outside),
        define(final_us="soon"),
        define(late=[["zz"]]),
        (methods.LOAD_CATALOG, pb.LoadCatalogRequest(backup="b", catalog="{}")),
        (methods.FINISH_RESTORE, pb.FinishRestoreRequest(backup="b", next_id=0)),
    ):
        with pytest.raises(rankband.InvalidArgument):
            await call(*request)


@scene(nodes=1, partitions=1, **SIZES)
async def test_more_definitions_than_fit_in_a_request_or_a_transaction(s):
    names = [f"board-{number:03d}" for number in range(210)]
    for name in names:
        await s.client.create(name)
    await s.client.leaderboard(names[-1]).submit("ana", 1)
    assert len(list((await save(s)).catalog.parts())) == 2
    async with new_cluster(s, partitions=1) as target:
        await cut_short_once_defined(target, place(s), names[0])
        await asyncio.sleep(15)  # Long enough to purge the rows of a deleted leaderboard.
        await restore(target, place(s))
        assert [each.name for each in await target.client.leaderboards()] == names
        assert await rows(target.client.leaderboard(names[-1]).board()) == [("ana", 1)]


def test_each_part_of_a_large_catalog_fits_in_a_request():
    players = ["," * limits.TEXT_BYTES] * limits.ROLLBACK_PLAYERS
    job = RollbackJob("", 1, 0, 1, players, final_periods=[], later_states=[])
    jobs = [replace(job, id=str(number)) for number in range(3)]
    whole = SavedCatalog(2, [Definition("arena", id=1)], {"arena": {"k1": "secret"}}, jobs)
    with pytest.raises(rankband.InvalidArgument):
        parse_json(json.dumps(whole.to_json()))
    parts = [SavedCatalog.from_json(parse_json(json.dumps(p.to_json()))) for p in whole.parts()]
    assert [job for part in parts for job in part.rollbacks] == jobs
    assert (parts[0].definitions, parts[0].secrets) == (whole.definitions, whole.secrets)
