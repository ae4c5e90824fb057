import asyncio
import contextlib

import pytest

import rankband
from rankband_node.ledger.write_admission import WriteAdmission
from tests.simulation.loop import simulate
from tests.support.failover_scene import scene


def test_the_event_loop_gets_a_rest_after_each_large_batch_and_small_ones_do_not_wait():
    async def scenario():
        write_admission, clock, times = WriteAdmission(), asyncio.get_running_loop().time, []
        began = clock()

        async def judge(entries):
            async with write_admission.turn(entries) or contextlib.nullcontext():
                times.append((entries, round((clock() - began) * 1000)))

        await asyncio.gather(*map(judge, [8_000, 8_000, 8_000, 4]))
        assert times == [(8_000, 0), (4, 0), (8_000, 4), (8_000, 8)]

    simulate(scenario)


@scene()
async def test_a_record_that_cannot_commit_is_not_counted_as_load(s):
    write_admission = s.primary.node._host.write_admission
    for backup in s.backups:
        backup.kill()
    with pytest.raises(rankband.Unavailable):
        await s.arena.submit("ana", 1, timeout=5)
    assert (write_admission.queued_entries, write_admission.taken_entries) == (0, 0)
