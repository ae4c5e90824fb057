"""A fault of the code in a background job is reported and tried again, and ends nothing."""

import asyncio
from datetime import timedelta

import pytest

from rankband_coordinator.catalog import period_lifecycle
from rankband_node.archives.store import ArchiveStore
from rankband_node.archives.writer import Writer
from rankband_node.storage.disk import SyncFailed
from tests.node.archives.test_archive_faults import problem
from tests.support.timed_scene import fill, rows, scene


def break_for_one(monkeypatch, owner, name, error):
    """Returns the calls that have failed."""
    working, failed = getattr(owner, name), []

    def broken(first, *arguments, **options):
        if getattr(first, "definition", first).name == "bad":
            failed.append(1)
            raise error
        return working(first, *arguments, **options)

    monkeypatch.setattr(owner, name, broken)
    return failed


async def three_dailies(s):
    arenas = [await s.client.create(name, windows=["daily"]) for name in ("a", "bad", "c")]
    for arena in arenas:
        await fill(arena, 2)
    return arenas


async def archived(arenas):
    return [(await arena.board(periods_ago=1).period()).archived for arena in arenas]


@pytest.mark.parametrize(
    ("owner", "name", "what"),
    [
        (Writer, "write", "archive"),
        (period_lifecycle, "_frozen", "move on the periods of"),
        (period_lifecycle, "_seals_us", "move on the periods of"),
    ],
)
def test_one_leaderboard_s_failing_job_stops_no_other(owner, name, what, monkeypatch, caplog):
    async def scenario(s):
        arenas = await three_dailies(s)
        failed = break_for_one(monkeypatch, owner, name, ZeroDivisionError("planted"))
        s.jump(days=1)
        await asyncio.sleep(30)
        assert not s.cluster.failures
        assert 3 < len(failed) < 30
        assert await archived(arenas) == [True, False, True]
        trouble = f"cannot {what} 'bad': unexpected ZeroDivisionError('planted')"
        (logged,) = [record for record in caplog.records if trouble in record.message]
        assert logged.exc_info
        assert (await s.operator.status())["problems"] == [trouble]
        monkeypatch.undo()
        await s.settled()
        assert await archived(arenas) == [True] * 3
        assert await rows(arenas[1].board(periods_ago=1)) == [("p1", 1), ("p0", 0)]
        assert (await s.operator.status())["problems"] == []

    scene()(scenario)()


@pytest.mark.parametrize("broken", ["SweepRequest", "Job"])
def test_a_rollback_outlasts_a_fault_in_its_job_or_in_the_look_for_jobs(broken, monkeypatch):
    async def scenario(s):
        await fill(arena := await s.client.create("a"), 3)
        monkeypatch.setattr(f"rankband_node.moderation.rollback.job.{broken}", None)
        hour = timedelta(hours=1)
        rolling = asyncio.create_task(arena.rollback(since=s.now - hour, until=s.now + hour))
        await problem(s, "unexpected TypeError")
        monkeypatch.undo()
        assert (await rolling).submits == 3

    scene()(scenario)()


def test_a_fault_in_the_look_at_the_archive_is_reported(monkeypatch):
    async def scenario(s):
        monkeypatch.setattr(ArchiveStore, "names", None)
        await problem(s, "cannot look at the archive: unexpected TypeError")
        monkeypatch.undo()
        await s.cluster.healthy()

    scene(nodes=1)(scenario)()


def test_a_failed_fsync_in_a_job_still_ends_the_node(monkeypatch):
    async def scenario(s):
        await three_dailies(s)
        break_for_one(monkeypatch, Writer, "write", SyncFailed("the disk has failed"))
        s.jump(days=1)
        assert str(await s.cluster.failure()) == "the disk has failed"

    scene(nodes=1)(scenario)()
