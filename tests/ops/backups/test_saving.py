"""What may happen in a cluster while it is being backed up."""

import asyncio
import contextlib
import json
from datetime import timedelta
from functools import partial
from unittest import mock

import pyarrow.parquet as pq
import pytest

import rankband
from rankband import Submit
from rankband_node.ledger.rows import Table
from rankband_ops.backups.folder import BackupFolder
from rankband_ops.backups.online import frozen_cluster
from rankband_ops.backups.saving import back_up
from rankband_protos.internal import methods
from tests.ops.audit.streams import every_board
from tests.ops.backups.simulated import (
    SIZES,
    all_bytes,
    new_cluster,
    place,
    played,
    quiet,
    restore,
    save,
    when_called,
)
from tests.support.timed_scene import fill, rows, scene


async def yesterday(s, **options):
    arena = await s.client.create("arena", windows=["daily", "all"], scopes=["region"], **options)
    await fill(arena, 10, scope={"region": "eu"})
    await arena.submit("forget-me", 7, scope={"region": "eu"}, data=b"her replay")
    await s.advance(days=1)
    return arena


async def save_around(s, step, change):
    """`change` happens just before the first use of that step of the source."""

    @contextlib.asynccontextmanager
    async def source(backup):
        async with frozen_cluster(s.cluster.client()._router, backup) as pinned:
            plain = getattr(pinned, step)

            async def delayed(*arguments):
                setattr(pinned, step, plain)
                await change()
                return await plain(*arguments)

            setattr(pinned, step, delayed)
            yield pinned

    return await back_up(source, BackupFolder(str(place(s))), quiet)


@scene(**SIZES)
async def test_a_slow_backup_has_nothing_from_after_its_cut(s):
    arena = await yesterday(s)
    expected = await every_board(s.client)

    @contextlib.asynccontextmanager
    async def slow(backup):
        async with frozen_cluster(s.cluster.client()._router, backup) as pinned:
            await fill(arena, 50)
            await arena.remove("p3")
            await s.client.create("later")
            await asyncio.sleep(2 * s.cluster.settings.retain_seconds)
            yield pinned

    await back_up(slow, BackupFolder(str(place(s))), quiet)
    async with new_cluster(s) as target:
        await restore(target, place(s))
        assert await every_board(target.client) == expected


@scene(**SIZES)
async def test_a_player_who_is_being_erased_is_left_out(s):
    arena = await yesterday(s)
    await save(s, "before")
    await arena.rollback(since=s.now, until=s.now + timedelta(1), players=["forget-me", "p1"])
    await s.client.erase("forget-me")
    await save(s)
    for trace in ("forget-me", b"forget-me".hex(), "her replay"):
        assert trace not in all_bytes(place(s))
    assert "forget-me" in all_bytes(place(s, "before"))
    (ranks,) = place(s).rglob("ranks-*.parquet")
    assert pq.read_table(ranks)["rank"].to_pylist() == [*range(1, 11)] * 2

    await s.client.erase("forget-me", wait=True)
    (revised,) = s.archive.glob("[!.]*/*/daily/*/manifest*.json")
    summaries = [json.loads(path.read_text()) for path in (revised, ranks.parent / "manifest.json")]
    assert len({(each["entries"], each["digest"]) for each in summaries}) == 1
    for name in ("backup", "before"):
        async with new_cluster(s) as target:
            await restore(target, place(s, name))
            if name == "before":
                assert await target.client.leaderboard("arena").board("all").rank("forget-me")
                await target.client.erase("forget-me", wait=True)
            assert await every_board(target.client) == await every_board(s.client)
            assert "forget-me" not in all_bytes(target.archive)


@scene(**SIZES)
async def test_an_archive_that_is_rewritten_meanwhile_is_read_again(s):
    arena = await yesterday(s)
    await save_around(s, "file", partial(s.client.erase, "forget-me", wait=True))
    async with new_cluster(s) as target:
        await restore(target, place(s))
        restored = target.client.leaderboard("arena").board(periods_ago=1)
        assert await rows(restored) == await rows(arena.board(periods_ago=1))


@scene(**SIZES)
async def test_a_period_that_expires_meanwhile_is_expired_in_the_backup(s):
    arena = await yesterday(s, retain="1h")

    async def expire():
        s.jump(hours=1)
        await asyncio.sleep(5)

    assert not (await save_around(s, "file", expire)).archive_files
    async with new_cluster(s) as target:
        await restore(target, place(s))
        assert await target.client.leaderboard("arena").periods() == await arena.periods()


@scene(nodes=2, replicas=2, **SIZES)
async def test_a_backup_that_cannot_be_whole_fails_and_leaves_nothing(s):
    arena = await yesterday(s)

    async def fails(saving, why):
        with pytest.raises(rankband.Error, match=why):
            await saving
        assert list(place(s).iterdir()) == []

    amend = partial(
        arena.rollback, since=s.now - timedelta(2), until=s.now, min_score=9, amend=True
    )
    await fails(save_around(s, "manifest", amend), "was amended during the backup")

    def restart():
        for machine in s.cluster.machines:
            machine.kill()
        s.cluster.start()

    when_called(s, methods.READ_ROWS, restart, 12)
    await fails(save(s), "a node restarted")

    (file,) = s.archive.glob("[!.]*/*/daily/*/ranks-*.parquet")
    data = file.read_bytes()
    file.write_bytes(data[:40] + bytes([data[40] ^ 1]) + data[41:])
    await fails(save(s), f"{file.name} is damaged")
    file.unlink()
    await fails(save(s), f"the archive has no file .*{file.name}")
    await fails(save_around(s, "manifest", partial(s.client.delete, "arena")), "was deleted")


@scene(nodes=3, replicas=3, **SIZES)
async def test_a_backup_needs_neither_every_node_nor_etcd(s):
    await yesterday(s)
    rows = (await save(s)).rows
    s.cluster.machines[0].kill()
    assert (await save(s, "two nodes")).rows == rows
    await asyncio.sleep(5)
    s.cluster.wires.cuts |= {(machine.name, "etcd") for machine in s.cluster.machines}
    assert (await save(s, "no etcd")).rows == rows


@scene(nodes=1, **SIZES)
async def test_the_definitions_are_read_in_parts(s):
    await played(s)
    whole, called = (await save(s, "whole")).catalog, []
    s.cluster.wires.watch = lambda _, method, request: called.append(method.name)
    with mock.patch("rankband_node.backups.saved_catalog._PART_CHARACTERS", 1_000):
        await s.client.create("another")
        in_parts = (await save(s)).catalog
    assert called.count("read_catalog") > 3
    assert in_parts.definitions[:-1] == whole.definitions
    assert (in_parts.rollbacks, in_parts.secrets) == (whole.rollbacks, whole.secrets)


@scene(nodes=1, partitions=1, edit_rows=2, **SIZES)
async def test_a_ban_that_the_cut_divides_is_finished_after_the_restore(s):
    arena = await s.client.create("arena", scopes=["track"])
    await arena.submit_many(Submit("bot", 1, scope={"track": f"t{n}"}) for n in range(200))
    banning = asyncio.create_task(arena.ban("bot"))
    await asyncio.sleep(0.01)
    assert Table.UNFINISHED in {file.table for file in (await save(s)).files}
    await banning
    async with new_cluster(s) as target:
        await restore(target, place(s))
        await asyncio.sleep(10)
        restored = target.client.leaderboard("arena")
        assert not await restored.boards()
        assert await restored.unban("bot")
        assert len(await restored.boards(size=1_000)) == 201
