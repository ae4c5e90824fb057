"""A restore to a moment gives the boards of that moment."""

import asyncio
import contextlib
import itertools
import random
from dataclasses import replace
from functools import partial

import pytest

import rankband
from rankband import Leagues, Submit, Teams
from rankband.model.times import to_us
from rankband_coordinator.metadata.import_records import Fingerprint, Import, Imports
from rankband_ops.backups.continuous import catalog, moment, replay
from rankband_protos.internal import methods
from tests.ops.audit.streams import every_board
from tests.ops.backups.following import KEPT, folder_of, following, mark, restored, saved
from tests.ops.backups.game import (
    HOUR,
    check_the_ledger_goes_on,
    check_the_map_goes_on,
    everything,
)
from tests.ops.backups.simulated import all_bytes, played, when_called
from tests.support.timed_scene import fill, rows, scene

PLAYERS = [f"p{number}" for number in range(8)]


def primary_of(s, partition):
    node = s.cluster.state().partitions[partition].primary
    return next(each for each in s.cluster.machines if each.up and each.node.id == node)


@scene(nodes=3, partitions=3, replicas=3, **KEPT)
async def test_across_a_failover_and_a_deleted_leaderboard(s):
    async with following(s) as heard:
        await played(s)
        await s.settled()
        early, at_first = await mark(s), await everything(s.client)
        primary_of(s, 0).kill()
        await fill(await s.client.create("later"), 20)
        late, at_last = await mark(s), await everything(s.client)
        await s.client.leaderboard("later").remove("p19")
        await s.client.delete("arena")
        await saved(s)
    assert (heard.gaps, len(heard.bases)) == ([], 1)
    for time_us, expected in (early, at_first), (late, at_last):
        async with restored(s, time_us, nodes=2, partitions=5) as target:
            assert await everything(target.client) == expected
            assert (await target.client.leaderboard("arena").periods("season"))[1].archived
            if time_us == early:
                await check_the_ledger_goes_on(target.client)
                await check_the_map_goes_on(target.client, target.now)


async def act(s, chance, number):
    """One random thing that a game, a moderator or the passing of time does."""
    xp, player = s.client.leaderboard("xp"), chance.choice(PLAYERS)
    clan = {"clan": chance.choice("abc")}
    span = {"since": s.now - 30 * HOUR, "until": s.now + HOUR, "players": [player]}
    ago = (await xp.periods())[:3]
    deeds = [
        *[lambda: xp.submit(player, number, scope=clan, data=b"x" * (number % 3))] * 8,
        lambda: xp.move(player, scope=clan),
        lambda: xp.merge_players(player, into=chance.choice([p for p in PLAYERS if p != player])),
        lambda: xp.remove(player),
        lambda: xp.disqualify(player, period=chance.choice(ago).id),
        lambda: xp.rollback(**span, amend=True),
        lambda: s.advance(days=1),
    ]
    with contextlib.suppress(rankband.Conflict, rankband.Rejected):
        await chance.choice(deeds)()


async def at_rest(s):
    await s.client.leaderboard("clans").catch_up()
    await s.settled()


def random_game(seed):
    @scene(partitions=3, seed=seed, **KEPT)
    async def run(s):
        options = {"windows": ["daily"], "scopes": ["clan"], "follow": ["clan"], "retain": "3d"}
        await s.client.create("xp", keep="sum", leagues=Leagues(3, ["b", "a"], 1, 1), **options)
        await s.client.create("clans", teams=Teams("xp", "clan"))
        chance, moments = random.Random(seed), {}
        for number in range(25):
            await act(s, chance, number)
        async with following(s):
            for number in range(25, 85):
                await act(s, chance, number)
                if number % 20 == 0:
                    await at_rest(s)
                    moments[await mark(s)] = await every_board(s.client)
            await saved(s)
        for time_us, expected in moments.items():
            async with restored(s, time_us) as target:
                await at_rest(target)
                assert await every_board(target.client) == expected

    run()


@pytest.mark.parametrize("seed", range(2))
def test_a_random_game_with_teams_leagues_archives_and_amendments(seed):
    random_game(seed)


def test_planted_bugs_are_caught(monkeypatch):
    with monkeypatch.context() as planted, pytest.raises(AssertionError):  # noqa: PT012
        planted.setattr(catalog, "amending", lambda definition, *_: definition)
        test_an_archive_is_as_it_was_before_or_after_its_amendment()
    begin = replay.Replay.__init__
    monkeypatch.setattr(replay.Replay, "__init__", lambda r, b, at: begin(r, b, at + 20_000))
    with pytest.raises(AssertionError):
        test_each_submit_is_on_its_own_side_of_the_moment()


@scene(**KEPT)
async def test_each_submit_is_on_its_own_side_of_the_moment(s):
    total = await s.client.create("total", keep="sum")
    async with following(s):
        moments = []
        for _ in range(3):
            await total.submit_many(Submit(player, 1) for player in PLAYERS)
            moments.append(await mark(s))
        await saved(s)
    for count, time_us in enumerate(moments, 1):
        async with restored(s, time_us) as target:
            found = await rows(target.client.leaderboard("total").board())
            assert dict(found) == dict.fromkeys(PLAYERS, count)


@scene(**KEPT)
async def test_an_archive_is_as_it_was_before_or_after_its_amendment(s):
    daily = await s.client.create("daily", windows=["daily"])
    await fill(daily, 3)
    await s.advance(days=1)
    async with following(s):
        await fill(daily, 4)
        await s.advance(days=1)
        before = await mark(s)
        for period in ("2030-01-01", "2030-01-02"):
            await daily.disqualify("p2", period=period)
        after = await mark(s)
        await s.client.delete("daily")
        await saved(s)
    for time_us, sizes in (before, [4, 3]), (after, [3, 2]):
        async with restored(s, time_us) as target:
            boards = [target.client.leaderboard("daily").board(periods_ago=n) for n in (1, 2)]
            assert [await board.count() for board in boards] == sizes
            assert all([(await board.period()).archived for board in boards])


@scene(**KEPT)
async def test_no_restore_brings_an_erased_player_back(s):
    xp = await s.client.create("xp", keep="sum", windows=["daily"], scopes=["clan"])
    await s.client.create("clans", teams=Teams("xp", "clan"))

    async def play_a_day():
        players = ("ana", "forgotten", "returning")
        await xp.submit_many(Submit(player, 1, scope={"clan": "owls"}) for player in players)
        await s.advance(days=1)

    await play_a_day()
    async with following(s) as heard:
        await play_a_day()
        await s.client.erase("returning", wait=True)
        await play_a_day()
        time_us = await mark(s)
        await s.client.erase("forgotten", wait=True)
        await at_rest(s)
        expected = await every_board(s.client)
        await saved(s)
    assert heard.gaps == []
    async with restored(s, time_us) as target:
        await at_rest(target)
        assert await every_board(target.client) == expected
        assert await target.client.leaderboard("xp").history("forgotten") == []
        assert "forgotten" not in all_bytes(target.archive)


@scene(nodes=3, partitions=4, **KEPT)
async def test_a_merge_that_was_under_way_counts_the_points_once_and_not_for_the_erased(s):
    xp = await s.client.create("xp", keep="sum")
    numbers, moments = itertools.count(), {}

    def note_the_time(method, *players):
        s.jump(seconds=0.02)
        moments[method] = to_us(s.now), *players
        s.jump(seconds=0.02)

    async with following(s):
        for method in (methods.MERGE_INTO, methods.END_MERGE):
            while method not in moments:  # A node's call to itself is not seen.
                guest, heir = (f"p{next(numbers)}" for _ in range(2))
                await xp.submit_many([Submit(guest, 5), Submit(heir, 1)])
                when_called(s, method, partial(note_the_time, method, guest, heir))
                await xp.merge_players(guest, into=heir)
        await saved(s)
    for (time_us, guest, heir), expected in zip(moments.values(), [(5, 1), (None, 6)], strict=True):
        async with restored(s, time_us) as target:
            await asyncio.sleep(5)
            copy = target.client.leaderboard("xp")
            scores = dict(await rows(copy.board()))
            assert (scores.get(guest), scores[heir]) == expected
            assert await copy.merge_players(guest, into=heir) == (guest in scores)
    async with following(s):
        await s.client.erase(heir, wait=True)
        await saved(s)
    async with restored(s, time_us) as target:
        await asyncio.sleep(5)
        assert not await target.client.leaderboard("xp").board().rank(heir)


@scene(**KEPT)
async def test_a_rollback_and_a_key_from_after_the_moment_are_left_out(s):
    arena = await s.client.create("arena")
    await fill(arena, 5)
    async with following(s):
        await arena.add_signing_key("old", "s" * 20)
        await asyncio.sleep(3)
        time_us = await mark(s)
        await arena.rollback(since=s.now - HOUR, until=s.now + HOUR)
        await arena.add_signing_key("new", "t" * 20)
        await saved(s)
    async with restored(s, time_us) as target:
        copy = target.client.leaderboard("arena")
        await asyncio.sleep(5)
        assert (await copy.rollbacks(), await copy.signing_keys()) == ([], ["old"])
        assert await copy.board().count() == 5


@scene(**KEPT)
async def test_a_rollback_has_the_state_of_the_moment_although_the_follower_was_down(s):
    arena = await s.client.create("arena")
    await arena.submit("bot", 9)
    async with following(s):
        pass
    rollback = await arena.rollback(since=s.now - HOUR, until=s.now + HOUR)
    await arena.submit("cy", 7)
    done = await mark(s)
    await arena.undo_rollback(rollback.id)
    undone = await mark(s)
    async with following(s):
        pass
    for time_us, state, players in (done, "done", ["cy"]), (undone, "undone", ["bot", "cy"]):
        async with restored(s, time_us) as target:
            await asyncio.sleep(10)
            copy = target.client.leaderboard("arena")
            assert [each.state for each in await copy.rollbacks()] == [state]
            assert list(dict(await rows(copy.board()))) == players


def test_an_import_is_whole_or_cut_short_or_absent_as_at_the_moment():
    whole = Import("i", Fingerprint("a.csv", "f"), 10, 10, 60, begun=1, whole=1)
    at = partial(catalog._imports_at, imports=Imports([whole], changed_us=20), earlier=Imports())
    assert [list(at(time_us).items) for time_us in (9, 15, 20)] == [
        [],
        [replace(whole, running=True, whole=0)],
        [whole],
    ]


@scene(nodes=2, partitions=2, **KEPT)
async def test_the_logs_after_a_partition_was_lost_are_not_kept_in_memory(s):
    arena = await s.client.create("arena")
    async with following(s) as heard:
        lucky = next(p for p in PLAYERS if s.cluster.state().map.partition_of(p.encode()) == 0)
        primary_of(s, 1).kill()
        for score in range(100):
            await arena.submit(lucky, score)
            await asyncio.sleep(1)
    (trouble,) = heard.troubles
    assert trouble.startswith("falling behind")
    found = moment.Moment.find(folder_of(s), None)
    replaying = replay.Replay(found.contents, found.time_us)
    for number in range(found.base.first_log, found.stretch.last_log + 1):
        list(replaying.take(found.stretch.generation.log(number)))
    assert 0 < sum(map(len, replaying._waiting)) < 20


@scene(**KEPT)
async def test_a_restore_that_is_run_again_has_the_same_id(s):
    async with following(s):
        time_us = await mark(s)
        await saved(s)
        first = moment.Moment.find(folder_of(s), time_us).id
        await fill(await s.client.create("arena"), 5)
        await saved(s)
    assert moment.Moment.find(folder_of(s), time_us).id == first
    assert moment.Moment.find(folder_of(s), time_us + 1).id != first
