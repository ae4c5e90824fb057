"""The follower through its own crashes, outages and gaps, and what it drops."""

import asyncio

import pytest

import rankband
from rankband import Submit
from rankband.model.times import SECOND_US
from rankband_ops.backups.continuous import moment
from rankband_ops.backups.continuous.coverage import drop_before, stretches_in
from rankband_ops.backups.continuous.folder import ContinuousFolder
from rankband_ops.backups.continuous.follower import Follower, Policy
from rankband_ops.backups.folder import BackupFolder
from rankband_protos.internal import methods
from tests.ops.backups.following import (
    KEPT,
    YEAR_US,
    Heard,
    folder_of,
    following,
    mark,
    restored,
    saved,
)
from tests.ops.backups.simulated import SIZES, all_bytes, place, quiet, save, when_called
from tests.support.timed_scene import fill, scene

HOUR_US = 3600 * SECOND_US


async def count_at(s, time_us):
    async with restored(s, time_us) as target:
        return await target.client.leaderboard("arena").board().count()


@scene(**KEPT)
async def test_it_resumes_after_its_own_crash_with_no_gap_and_no_new_base(s):
    arena = await s.client.create("arena")
    async with following(s):
        await fill(arena, 2)
    await fill(arena, 4)
    while_down = await mark(s)
    await fill(arena, 6)
    async with following(s) as heard:
        pass
    assert (heard.gaps, heard.bases, len(stretches_in(folder_of(s)))) == ([], [], 1)
    assert await count_at(s, while_down) == 4


@scene(**SIZES, kept_log_bytes=1_000)
async def test_a_gap_is_told_and_no_moment_in_it_is_restored(s):
    arena = await s.client.create("arena")
    async with following(s):
        await fill(arena, 2)
        before = await mark(s)
        await saved(s)
    await asyncio.sleep(5)
    for _ in range(12):
        await arena.submit_many(Submit(f"p{n}", 9, data=b"x" * 900) for n in range(20))
        await asyncio.sleep(1)
    inside = await mark(s)
    async with following(s) as heard:
        after = await mark(s)
        await saved(s)
    (gap,) = heard.gaps
    assert "no longer has the records that follow 2030-01-01T12:00" in gap
    assert (len(heard.bases), await count_at(s, before), await count_at(s, after)) == (1, 2, 20)
    for time_us, why in (inside, "it has a gap after"), (1, "it begins at"), (2**55, "it ends at"):
        with pytest.raises(rankband.NotFound, match=why):
            moment.Moment.find(folder_of(s), time_us)


@scene(**KEPT)
async def test_it_says_how_far_behind_it_is_while_a_partition_is_down(s):
    async with following(s) as heard:
        await asyncio.sleep(11)
        assert (heard.behind[-1] < 3, heard.troubles) == (True, [])
        (machine := s.cluster.machines[0]).kill()
        await asyncio.sleep(40)
        assert heard.behind[-1] > 25
        (trouble,) = heard.troubles
        assert trouble.startswith("falling behind")
        machine.start()
        await saved(s)
        await asyncio.sleep(11)
    assert (heard.behind[-1] < 3, heard.gaps) == (True, [])


@scene(**KEPT)
async def test_old_bases_go_and_an_erased_player_with_them(s):
    arena, moments = await s.client.create("arena"), []
    await arena.submit("forgotten", 1)
    async with following(s, base_every_us=HOUR_US, keep_us=2 * HOUR_US) as heard:
        await s.client.erase("forgotten")
        for hour in range(1, 6):
            await fill(arena, hour)
            moments.append(await mark(s))
            await s.advance(minutes=61)
            await asyncio.sleep(10)
    (stretch,) = stretches_in(folder_of(s))
    assert (len(heard.bases), len(stretch.bases)) == (6, 3)
    assert await count_at(s, moments[3]) == 4
    with pytest.raises(rankband.NotFound, match="it begins at"):
        await count_at(s, moments[2])
    (generation,) = place(s, "followed").glob("0*")
    assert "forgotten" not in all_bytes(generation / "bases").replace("forgotten_us", "")
    assert list(stretch.generation.erasures()) == []
    assert min(int(path.stem) for path in generation.rglob("*.log")) == stretch.bases[0].first_log


@scene(**KEPT)
async def test_a_drop_that_is_cut_short_or_a_damaged_base_spoils_no_later_moment(s):
    arena = await s.client.create("arena")
    async with following(s, base_every_us=HOUR_US):
        for count in (1, 2):
            await fill(arena, count)
            await s.advance(minutes=61)
            await asyncio.sleep(10)
        time_us = await mark(s)
        await saved(s)
    first, _, last = sorted(place(s, "followed").rglob("contents.json"))

    def remove_one_file(name):
        first.unlink()
        raise rankband.Unavailable("the store is away")

    (folder := folder_of(s)).remove = remove_one_file
    with pytest.raises(rankband.Unavailable):
        drop_before(folder, time_us)
    last.write_text("{}")
    assert await count_at(s, time_us) == 2
    with pytest.raises(rankband.Error, match=f"{last} is damaged"):
        moment.restorable(folder_of(s))


@scene(**KEPT)
async def test_told_to_stop_it_first_saves_what_it_is_behind_with(s):
    arena = await s.client.create("arena")
    async with following(s):
        pass
    for number in range(60):
        await arena.submit(f"p{number}", number, data=b"x" * 500)
    time_us = await mark(s)
    follower = Follower(s.cluster.client()._router, folder_of(s), Policy(YEAR_US), Heard())
    when_called(s, methods.LOGS, follower.stop)
    await follower.run()
    assert await count_at(s, time_us) == 60


@scene(**KEPT)
async def test_a_second_follower_takes_over_and_the_first_stops(s):
    with pytest.raises(ExceptionGroup) as raised:  # noqa: PT012
        async with following(s):
            folder_of(s).claim(s.cluster.state().cluster.id)
            await asyncio.sleep(10)
    assert raised.group_contains(rankband.Conflict, match="has taken over")


@scene(**KEPT)
async def test_a_place_that_holds_something_else_is_refused(s):
    await save(s)
    with pytest.raises(rankband.Conflict, match="holds no continuous backup"):
        ContinuousFolder(str(place(s))).claim("any")
    folder_of(s).claim("one")
    with pytest.raises(rankband.Conflict, match="another cluster"):
        folder_of(s).claim("other")
    with pytest.raises(rankband.Conflict, match="go on with it by --follow"):
        BackupFolder(str(place(s, "followed"))).check_empty()
    with pytest.raises(rankband.NotFound, match="no whole base yet"):
        moment.Moment.find(folder_of(s), None)


@scene(**KEPT)
async def test_a_damaged_or_missing_log_is_named_and_never_passed_over(s):
    arena = await s.client.create("arena")
    async with following(s):
        for count in (1, 2, 3):
            await fill(arena, count)
            await saved(s)
        time_us = await mark(s)
        await saved(s)
    (stretch,) = stretches_in(folder_of(s))
    await moment.check(stretch, quiet)
    number = next(
        n for n in range(stretch.bases[0].first_log, 99) if stretch.generation.log(n).logs
    )
    (file,) = place(s, "followed").rglob(f"{number:010d}.log")
    data, first = file.read_bytes(), min(file.parent.iterdir()).read_bytes()
    for spoiled, why in (
        (data[:-1], f"{file} is damaged"),
        (first, "lacks some records"),
        (data.replace(b"log 1", b"log 2", 1), "has format 2"),
        (None, "no such file"),
    ):
        file.write_bytes(spoiled) if spoiled else file.unlink()
        for reading in (lambda: moment.check(stretch, quiet), lambda: count_at(s, time_us)):
            with pytest.raises(rankband.Error, match=why):
                await reading()
