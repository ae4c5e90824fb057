import asyncio

from rankband_node.concurrency.timers import Watchdog
from tests.simulation.loop import simulate


def test_it_goes_off_once_and_only_a_whole_timeout_after_its_last_start():
    async def scenario():
        clock, late = asyncio.get_running_loop().time, []
        watchdog = Watchdog(1, lambda: late.append(round(clock(), 3)))
        for _ in range(5):
            watchdog.start()
            await asyncio.sleep(0.4)
            assert watchdog.stop()
        await asyncio.sleep(3)
        for _ in range(2):
            watchdog.start()
            await asyncio.sleep(0.5)
        await asyncio.sleep(3)
        assert (late, watchdog.stop()) == ([6.5], False)

    simulate(scenario)
