"""Archives that are stale, foreign, lost, hung or not writable."""

import asyncio
import json
import shutil
import threading
from datetime import timedelta

import pytest

from rankband import Unavailable, limits
from rankband_coordinator.reconciler import pause_seconds
from rankband_node.archives import names
from rankband_node.archives.manifest import read_manifest
from rankband_node.archives.store import ArchiveStore, ArchiveUnavailable, BoundedExecutor
from tests.client.reads.test_hot_reads import count_calls
from tests.simulation.cluster import tiny
from tests.support.timed_scene import DAY, fill, rows, scene


async def problem(s, text):
    """Waits until status names it."""
    async with asyncio.timeout(60):
        while text not in str((await s.operator.status())["problems"]):  # noqa: ASYNC110
            await asyncio.sleep(0.5)


async def restart(s, machines, **settings):
    for machine in machines:
        machine.kill()
    await asyncio.sleep(1)
    s.cluster.settings = tiny(row_group_keys=4, **settings)
    s.cluster.start()


@scene()
async def test_a_client_with_an_old_definition_reads_the_right_last_season(s):
    arena = await s.client.create("a", windows=["season"], grace="0s")
    clients = [s.cluster.client().leaderboard("a") for _ in range(3)]
    for season in (1, 2):
        await arena.submit("ana", season)
        await arena.end_season(season)
        await s.advance(seconds=1)
        page, rank, standings = clients
        assert await rows(page.board(periods_ago=1)) == [("ana", season)]
        assert (await rank.board(periods_ago=1).rank("ana")).score == season
        assert [e.score for e in await standings.standings("ana", periods_ago=1)] == [season]


@scene()
async def test_a_scan_of_an_archive_outlives_every_change_but_one_to_its_period(s):
    arena = await s.client.create("a", windows=["daily"])
    await fill(arena, 6)
    await s.advance(days=1)
    await arena.submit("cheat", 1)
    await s.advance(days=1)
    scans = [arena.board(periods_ago=2).scan(size=1) for _ in range(3)]
    whole, rewritten, expired = scans
    assert [(await anext(scan))[0].player for scan in scans] == ["p5"] * 3
    await arena.update(grace="1m")
    await s.client.erase("cheat", wait=True)
    assert [page[0].player async for page in whole] == ["p4", "p3", "p2", "p1", "p0"]
    await s.client.erase("p3", wait=True)
    with pytest.raises(Unavailable, match=r"^the archive was rewritten during the scan"):
        await anext(rewritten)
    await arena.update(retain="0s")
    await s.advance(days=1, seconds=1)
    with pytest.raises(Unavailable, match=r"^the period has expired during the scan"):
        await anext(expired)


def test_a_store_that_hangs_takes_few_callers_and_threads_and_can_be_left(monkeypatch):
    monkeypatch.setattr(limits, "ARCHIVE_WAIT_SECONDS", 0.05)
    thaw, begun = threading.Event(), []

    def hang():
        begun.append(1)
        thaw.wait(60)
        raise ArchiveUnavailable("nobody hears this")

    async def scenario():
        turns = BoundedExecutor(ArchiveStore("/archive"), 2)
        calls = [asyncio.create_task(turns.take(hang)) for _ in range(limits.ARCHIVE_WAITING + 5)]
        await asyncio.sleep(0)
        assert sum(call.done() for call in calls) == 3
        for error in await asyncio.gather(*calls[2:], return_exceptions=True):
            assert str(error) == "the archive /archive is slow or overloaded"
        for call in calls[:2]:
            call.cancel()
        await asyncio.wait(calls)
        with pytest.raises(ArchiveUnavailable, match="slow"):
            await turns.take(hang)
        thaw.set()
        monkeypatch.undo()
        assert (await turns.take(lambda: "read"), len(begun)) == ("read", 2)

    try:
        asyncio.run(scenario())
    finally:
        thaw.set()


async def written_but_not_in_force(s, monkeypatch):
    """Ends a day, and stops archiving it just after its manifest, for as long as it is patched."""

    def refuse(*_):
        raise ArchiveUnavailable("not yet")

    monkeypatch.setattr("rankband_coordinator.catalog.period_lifecycle.archived", refuse)
    s.jump(days=1)
    await problem(s, "not yet")
    (folder,) = s.archive.glob("*/1-a/daily/*")
    return folder


@pytest.mark.parametrize("change", [None, ("late", 1), ("p3", 99)])
def test_a_copy_of_a_cluster_trusts_the_original_s_archive_only_if_they_agree(change, tmp_path):
    """Both use one folder, as a restored data directory has the original's cluster id."""

    async def play(s, is_copy):
        await restart(s, s.cluster.machines, archive=str(tmp_path))
        arena = await s.client.create("a", windows=["daily"])
        await fill(arena, 9, at=s.now.replace(hour=1, minute=0, second=0, microsecond=0))
        if is_copy and change:
            await arena.submit(*change)
        expected = await rows(arena.board())
        files = {path: path.read_bytes() for path in tmp_path.glob("*/*/*/*/*")}
        assert len(files) == 3 * is_copy
        s.jump(days=1)
        if is_copy and change:
            await problem(s, f"daily/2030-01-01 differ from the ledger's {len(expected)}")
            assert not (await arena.board(periods_ago=1).period()).archived
            assert {path: path.read_bytes() for path in files} == files
            shutil.rmtree(next(iter(files)).parent)
        await s.settled()
        assert (await arena.board(periods_ago=1).period()).archived
        assert await rows(arena.board(periods_ago=1)) == expected

    with pytest.MonkeyPatch.context() as patch:
        folder = names.leaderboard_folder
        patch.setattr(names, "leaderboard_folder", lambda _, definition: folder("id", definition))
        scene(nodes=1)(lambda s: play(s, False))()
        scene(nodes=1)(lambda s: play(s, True))()


def test_a_folder_that_was_damaged_before_it_came_into_force_is_not_trusted(monkeypatch):
    async def scenario(s):
        arena = await s.client.create("a", windows=["daily"])
        await fill(arena, 9)
        folder = await written_but_not_in_force(s, monkeypatch)
        (folder / "index-00000.parquet").write_bytes(b"PAR1")
        await restart(s, s.cluster.machines, archive=str(s.archive))
        monkeypatch.undo()
        await problem(s, "index-00000.parquet: ")
        assert (await arena.board(periods_ago=1).rank("p8")).rank == 1

    scene(nodes=1)(scenario)()


def test_moderation_between_writing_a_period_and_resuming_is_no_mismatch(monkeypatch):
    async def scenario(s):
        arena, played = await s.client.create("a", windows=["daily"]), s.now
        await fill(arena, 5)
        await written_but_not_in_force(s, monkeypatch)
        await s.client.erase("p1")
        times = {"since": played - timedelta(hours=1), "until": played + DAY / 2}
        amending = asyncio.create_task(arena.rollback(**times, players=["p4"], amend=True))
        await asyncio.sleep(5)
        expected = [("p3", 3), ("p2", 2), ("p0", 0)]
        assert await rows(arena.board(periods_ago=1)) == expected
        await restart(s, s.cluster.machines, archive=str(s.archive))
        monkeypatch.undo()
        await s.settled()
        await amending
        assert (await arena.board(periods_ago=1).period()).archived
        assert await rows(arena.board(periods_ago=1)) == expected

    scene()(scenario)()


@scene()
async def test_status_names_an_archive_that_is_wrong_lost_or_not_given(s):
    right, wrong = str(s.archive), str(s.archive / "wrong")
    await fill(await s.client.create("a", windows=["daily"]), 3)
    await restart(s, s.cluster.machines[1:])
    await problem(s, f"the same --archive, but node n1 has {right}, node n2 has none")
    await restart(s, s.cluster.machines[1:], archive=right)
    await s.advance(days=1)
    await restart(s, s.cluster.machines)
    await problem(s, "'a' has archived periods, but no node has --archive")
    await restart(s, s.cluster.machines, archive=wrong)
    await problem(s, f"the archive {wrong} lacks ")
    await s.advance(days=1)
    await asyncio.sleep(15)
    await problem(s, "1-a/daily/2030-01-01; is it the right --archive?")
    shutil.copytree(wrong, right, dirs_exist_ok=True)
    await restart(s, s.cluster.machines, archive=right)
    await asyncio.sleep(15)
    assert (await s.operator.status())["problems"] == []
    shutil.rmtree(next(s.archive.glob("*/1-a/daily/2030-01-02")))
    await problem(s, "1-a/daily/2030-01-02; is it the right --archive?")


@scene(nodes=1)
async def test_an_archive_that_takes_no_write_is_named_at_once_and_costs_no_export(s):
    (blocker := s.archive / "file").touch()
    await restart(s, s.cluster.machines, archive=str(blocker / "archive"))
    await problem(s, f"node n1: cannot use {blocker}/archive/")
    blocker.unlink()
    await s.cluster.healthy()
    arena = await s.client.create("a", windows=["daily"], dump_every="1d")
    await fill(arena, 3)
    await asyncio.sleep(2)
    exports, tries = [], []

    def full(store, name, data):
        tries.append(name)
        raise ArchiveUnavailable("the disk is full")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ArchiveStore, "put", full)
        patch.setattr("rankband_node.archives.archivist.fetch", lambda *a, **_: exports.append(a))
        s.jump(days=1)
        await asyncio.sleep(20)
        for _ in range(20):
            assert "the disk is full" in (await s.operator.status())["problems"][0]
            await asyncio.sleep(1)
    assert exports == []
    assert 4 <= sum("/dumps/" in name for name in tries) <= 8
    assert 4 <= sum("/dumps/" not in name for name in tries) <= 8
    await s.settled()
    assert await arena.board(periods_ago=1).count() == 3


def test_a_period_that_waits_to_come_into_force_is_exported_once(monkeypatch):
    async def scenario(s):
        await fill(await s.client.create("a", windows=["daily"]), 3)
        await written_but_not_in_force(s, monkeypatch)
        calls = count_calls(s)
        await asyncio.sleep(10)
        assert (calls["export"], calls["open_archive"] > 1) == (0, True)

    scene()(scenario)()


def test_the_pause_after_a_failure_grows_with_failures_and_cost_up_to_a_bound():
    assert [pause_seconds(n, 0.01) for n in (1, 2, 3, 4, 10**6)] == [1, 2, 4, 8, 8]
    assert [pause_seconds(n, 60) for n in (1, 2, 3, 4)] == [60, 120, 240, 300]


@scene(nodes=1)
async def test_an_expired_period_leaves_the_dumps_even_once_no_more_are_made(s):
    options = {"dump_every": "1d", "retain": "1d"}
    both = await s.client.create("a", windows=["all", "daily"], **options)
    daily = await s.client.create("b", windows=["daily"], **options)

    async def dumps_after(**duration):
        await s.advance(**duration)
        await asyncio.sleep(3)
        paths = sorted(s.archive.glob("*/*/dumps/*/*/"))
        assert {path.parent for path in paths} == set(s.archive.glob("*/*/dumps/*"))
        return [f"{p.parts[-4][-1]} {p.parts[-2][6:8]} {p.name}" for p in paths if p.is_dir()]

    assert await dumps_after(seconds=1) == ["a 01 all", "a 01 daily", "b 01 daily"]
    assert len(await dumps_after(days=1)) == 6
    for leaderboard in (both, daily):
        await leaderboard.update(dump_every=None)
    assert await dumps_after(days=1) == ["a 01 all", "a 02 all", "a 02 daily", "b 02 daily"]
    assert await dumps_after(days=1) == ["a 01 all", "a 02 all"]


@scene(nodes=1)
async def test_a_manifest_of_any_wrong_shape_is_named(s):
    arena = await s.client.create("a", windows=["daily"])
    await fill(arena, 3)
    await s.advance(days=1)
    (path,) = s.archive.rglob("manifest.json")
    good, store = json.loads(path.read_text()), ArchiveStore(str(path.parent.parent))
    assert (good["entries"], len(good["digest"])) == (3, 16)
    files = [{"name": "../x", "groups": [["01", 3]]}, {"name": "ranks-0.parquet", "groups": [[1]]}]
    values = [None, "x", [[]], {"a": 1}, *({"last": "01", "files": [file]} for file in files)]
    wrong = [
        json.dumps(good | {field: value})
        for field in ("format", "entries", "digest", "cut", "ranks", "index")
        for value in values
    ]
    for text in (*wrong, "", "\xff", "[" * 10**5, "{}", "null", "1", '{"format": 1}', "[1]"):
        path.write_text(text)
        with pytest.raises(ArchiveUnavailable, match=r"2030-01-01/manifest\.json: it is damaged"):
            read_manifest(store, path.parent.name)
    with pytest.raises(Unavailable, match=r"manifest\.json: it is damaged"):
        await arena.board(periods_ago=1).top()
