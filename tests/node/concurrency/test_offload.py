import asyncio

import pytest

from rankband_coordinator.tasks import contained
from rankband_node.concurrency.threads import offload
from rankband_node.storage.disk import SyncFailed
from tests.simulation.loop import simulate


@pytest.mark.parametrize(
    ("error", "raised"), [(ValueError, asyncio.CancelledError), (SyncFailed, ExceptionGroup)]
)
def test_a_cancellation_outlasts_any_error_of_a_task_group_but_a_failed_fsync(error, raised):
    async def fail_when_cancelled():
        try:
            await asyncio.Event().wait()
        finally:
            raise error

    async def group():
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(fail_when_cancelled())

    async def scenario():
        task = asyncio.create_task(contained(group()))
        await asyncio.sleep(1)
        task.cancel()
        with pytest.raises(raised):
            await task

    simulate(scenario)


def test_work_on_a_thread_is_waited_for_however_often_its_task_is_cancelled():
    async def scenario():
        done = []
        task = asyncio.create_task(offload(lambda: done.append(True)))
        for _ in range(3):
            await asyncio.sleep(0)
            task.cancel()
        await asyncio.wait([task])
        assert (done, task.cancelled()) == ([True], True)

    simulate(scenario)
