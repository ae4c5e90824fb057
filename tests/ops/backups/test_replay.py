"""The audit stream of a restored cluster has all that was restored."""

import asyncio
from unittest import mock

import pytest

from rankband import Rejected
from rankband_ops.audit.lines import lines_of, replayable
from rankband_protos.internal import methods
from rankband_protos.internal.backup_pb2 import (
    BeginRestoreRequest,
    FinishRestoreRequest,
    LoadRowsRequest,
)
from tests.ops.audit.streams import WHOLE_LOG, batches, empty_cluster, every_board, stream
from tests.ops.audit.test_replay import settled_boards
from tests.ops.backups.game import PLAYERS
from tests.ops.backups.simulated import (
    SIZES,
    new_cluster,
    place,
    played,
    restore,
    save,
    when_called,
)
from tests.support.timed_scene import fill, scene


@scene(nodes=1, **SIZES)
async def test_a_restored_cluster_replays_with_its_archives_data_and_bans(s):
    await played(s)
    await s.client.leaderboard("arena").ban("bo")
    await s.client.leaderboard("arena").unban("bo")
    await s.settled()
    await save(s)
    async with new_cluster(s, partitions=3, **WHOLE_LOG) as target:
        cut = await restore(target, place(s))
        arena = target.client.leaderboard("arena")
        assert (await arena.board("season", period=1).period()).archived
        await arena.update(scopes=["mode"])
        await arena.submit("ana", 77, scope={"mode": "duel"}, subscores=[0])
        await target.settled()
        read = await batches(target.client)
        events = [event for batch in read for event in batch.events]
        by_id = {event.id: event for event in events}
        assert all(by_id[event.id] == event for event in events)
        later = await stream(target.client, cut.token)
        assert {event.player for event in later} == {None, "ana"}

        for player in PLAYERS:
            told = [e for e in events if (e.player, e.leaderboard) == (player, "arena")]
            told = sorted((e for e in told if e.kind != "entry"), key=lambda e: e.time)
            kept = reversed(await arena.history(player))
            assert [(e.kind, e.match_id, e.status, e.data) for e in told] == [
                (e.kind, e.match_id, e.status, e.data) for e in kept
            ]

        (file := s.archive / ".events").write_text("".join(map(lines_of, read)))
        for source in (events, replayable(file, ())):
            async with empty_cluster(target, 2) as copy:
                await copy.replay(source)
                assert await settled_boards(copy) == await every_board(target.client)
                await copy.leaderboard("arena").submit("bo", 1, subscores=[0])
                with pytest.raises(Rejected, match="banned"):
                    await copy.leaderboard("arena").submit("cy", 1, subscores=[0])


@scene(nodes=1, **SIZES)
async def test_a_restore_that_is_run_again_repeats_events_under_their_ids(s):
    await fill(await s.client.create("arena"), 30, data=b"ghost")
    await save(s)
    async with new_cluster(s, **WHOLE_LOG) as target:
        events = []

        async def follow():
            async for batch in target.client.events():
                events.extend(batch.events)

        following = asyncio.create_task(follow())
        await asyncio.sleep(1)
        first = asyncio.create_task(restore(target, place(s)))
        when_called(target, methods.TELL_RESTORED, first.cancel, times=10)
        await asyncio.wait([first])
        assert first.cancelled()
        await asyncio.sleep(1)
        assert any(event.kind == "submit" for event in events)  # No definition is in force yet.
        await restore(target, place(s))
        await asyncio.sleep(5)
        following.cancel()
        assert sum(event.kind == "submit" for event in events) > 30
        kinds = [event.kind for event in {event.id: event for event in events}.values()]
        assert (kinds.count("submit"), kinds.count("entry"), kinds.count("gap")) == (30, 30, 0)


@scene(nodes=1, partitions=1, **SIZES)
async def test_a_log_that_has_lost_only_loaded_rows_has_no_gap(s):
    await fill(await s.client.create("arena"), 200)
    await save(s)
    small = {"segment_bytes": 1_000, "snapshot_log_bytes": 1_000, "kept_log_bytes": 2**30}
    async with new_cluster(s, partitions=1, **small) as target:
        (machine,) = target.cluster.machines
        wal, load = machine.node.partitions.primary(0).replica.wal, []
        when_called(target, methods.TELL_RESTORED, lambda: load.append(wal.last))
        await restore(target, place(s))
        wal.release(load[0] - 1, 0)
        assert wal.earliest > 0
        kinds = [event.kind for event in await stream(target.client)]
        assert (kinds.count("entry"), kinds.count("gap")) == (200, 0)


@scene(nodes=1, partitions=1, **SIZES)
async def test_a_restore_by_the_first_releases_command_is_a_gap(s):
    async with new_cluster(s, partitions=1, **WHOLE_LOG) as target:
        router = target.client._router
        begun = await router.ask(methods.BEGIN_RESTORE, BeginRestoreRequest(backup="old"))
        request = LoadRowsRequest(revision=begun.revision, table="bans")
        request.pieces.add(width=4, packed=b"a\x01bc")
        with mock.patch("rankband_node.backups.rows.Told", return_value=None):  # As in 0.1.0.
            await router.call_primary(await router.map(), 0, methods.LOAD_ROWS, request)
        await router.ask(methods.FINISH_RESTORE, FinishRestoreRequest(backup="old", next_id=2))
        assert [event.kind for event in await stream(target.client)] == ["gap"]


@scene(nodes=1, **SIZES, **{k: v for k, v in WHOLE_LOG.items() if k not in SIZES})
async def test_disqualifications_and_large_data_survive_a_restore_and_a_replay(s):
    cup, data = await s.client.create("cup", windows=["season"], scopes=["region"]), b"r" * 999
    for season in (1, 2):
        await cup.submit("eve", 999, scope={"region": "eu"}, data=data)
        await cup.submit("ana", 5, scope={"region": "eu"}, data=data)
        if season == 1:
            await cup.end_season(1)
            await s.advance(hours=1)
        for order in (cup.disqualify, cup.reinstate):
            await order("ana", period=season)
        await cup.disqualify("eve", period=season)
    await cup.update(history="1d")

    async def check(client):
        copy = client.leaderboard("cup")
        for season in (1, 2):
            board = copy.board(period=season, scope={"region": "eu"})
            assert [(e.player, e.data) for e in await board.top(with_data=True)] == [("ana", data)]
            assert await copy.reinstate("eve", period=season)
            assert [(e.score, e.data) for e in await board.top(1, with_data=True)] == [(999, data)]

    await save(s)
    async with new_cluster(s, partitions=3, **WHOLE_LOG) as target:
        await restore(target, place(s))
        restored = await target.client.leaderboard("cup").definition()
        assert restored.retention == (await cup.definition()).retention
        for source in (s, target):
            async with empty_cluster(source, 2) as copy:
                await copy.replay(await stream(source.client))
                await check(copy)
        await check(target.client)
