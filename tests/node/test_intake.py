import asyncio
import contextlib

from rankband_node.ledger.intake import Intake
from tests.simulation.loop import simulate


def test_the_event_loop_gets_a_rest_after_each_large_batch_and_small_ones_do_not_wait():
    async def scenario():
        intake, clock, times = Intake(), asyncio.get_running_loop().time, []
        began = clock()

        async def judge(entries):
            async with intake.turn(entries) or contextlib.nullcontext():
                times.append((entries, round((clock() - began) * 1000)))

        await asyncio.gather(*map(judge, [8_000, 8_000, 8_000, 4]))
        assert times == [(8_000, 0), (4, 0), (8_000, 4), (8_000, 8)]

    simulate(scenario)
