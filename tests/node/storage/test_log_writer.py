import asyncio
import errno
from functools import partial

import pytest

from rankband_node.storage.disk import LocalDisk, SyncFailed
from rankband_node.storage.log_writer import LogWriter


class CountingDisk(LocalDisk):
    trips = 0

    def start(self, work):
        self.trips += 1
        super().start(work)


def fail(error):
    raise error


def test_logs_share_a_trip_and_one_that_fails_is_not_synced_and_harms_no_other():
    async def scenario():
        steps, writer = [], LogWriter(disk := CountingDisk())

        def log(name, write=None):
            note = lambda step: partial(steps.append, f"{step} {name}")  # noqa: E731
            return writer.run(write or note("write"), note("sync"), note("told"))

        full = OSError(errno.ENOSPC, "full")
        jobs = log("a"), log("b", partial(fail, full)), log("c")
        assert await asyncio.gather(*jobs, return_exceptions=True) == [None, full, None]
        assert steps[:2] == ["write a", "write c"]
        assert (sorted(steps[2:]), disk.trips) == (["sync a", "sync c", "told a", "told c"], 1)

    asyncio.run(scenario())


@pytest.mark.parametrize("error", [None, SyncFailed("lost")])
def test_a_cancelled_write_is_waited_for_and_a_failed_sync_outlives_the_cancellation(error):
    async def scenario():
        steps = []

        def sync():
            steps.append("sync")
            if error:
                raise error

        task = asyncio.create_task(LogWriter(LocalDisk()).run(lambda: None, sync))
        await asyncio.sleep(0)
        task.cancel()
        with pytest.raises(SyncFailed if error else asyncio.CancelledError):
            await task
        assert steps == ["sync"]

    asyncio.run(scenario())
