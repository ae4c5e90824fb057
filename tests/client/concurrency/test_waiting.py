import asyncio
import contextvars

import pytest

from rankband.concurrency.waiting import in_own_task, start

NAME = contextvars.ContextVar("name", default="")


def test_an_answer_that_is_ready_takes_no_task():
    async def divide(by):
        return 6 / by

    async def scenario():
        assert start(divide(2)).result() == 3
        assert isinstance(start(divide(0)).exception(), ZeroDivisionError)
        assert len(asyncio.all_tasks()) == 1

    asyncio.run(scenario())


def test_a_coroutine_that_waits_keeps_its_own_context_and_gets_a_task():
    async def work(name):
        NAME.set(name)
        await in_own_task()
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0):
                await asyncio.Future()
        return NAME.get()

    async def scenario():
        assert await asyncio.gather(start(work("a")), start(work("b"))) == ["a", "b"]
        assert NAME.get() == ""

    asyncio.run(scenario())


@pytest.mark.parametrize("turns", [0, 2])
def test_a_cancellation_reaches_what_it_waits_for(turns):
    async def scenario():
        awaited, ends = asyncio.Future(), []

        async def work():
            try:
                await awaited
            finally:
                ends.append("ended")

        task = start(work())
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        assert (task.cancelled(), awaited.cancelled(), ends) == (True, True, ["ended"])

    asyncio.run(scenario())
