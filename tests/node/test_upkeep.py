"""What a primary does by itself goes on after a failure, and says what failed."""

import asyncio
from unittest import mock

from rankband_node.ledger.history_compaction import HistoryCompaction
from rankband_node.ledger.rows import Table
from tests.support.timed_scene import events, scene


def history_rows(s):
    return s.cluster.machines[0].node.partitions.primary(0).ledger.view(Table.HISTORY).size


@scene(nodes=1, partitions=1)
async def test_a_failure_to_forget_is_in_the_status_until_a_retry_succeeds(s):
    arena = await s.client.create("arena", history="1h")
    await arena.submit("ana", 1)
    await asyncio.sleep(2)
    with mock.patch.object(HistoryCompaction, "run", side_effect=KeyError("a bug")):
        s.jump(hours=2)
        await asyncio.sleep(3)
        (problem,) = (await s.operator.status())["problems"]
        assert "the history of 'arena' in partition 0: unexpected KeyError('a bug')" in problem
    await asyncio.sleep(15)
    assert ((await s.operator.status())["problems"], history_rows(s)) == ([], 0)


@scene(nodes=1, partitions=1)
async def test_an_idle_node_closes_periods_once_a_full_disk_has_room(s):
    arena, (machine,) = await s.client.create("arena", windows=["daily"]), s.cluster.machines
    await arena.submit("ana", 1)
    machine.disk.full = True
    s.jump(days=1)
    await asyncio.sleep(10)
    machine.disk.full = False
    await s.settled()
    assert await events(arena) == ["1/daily/2030-01-01"]


@scene(nodes=1, partitions=1)
async def test_a_removal_that_clears_many_bases_is_forgotten_in_order(s):
    arena = await s.client.create("arena", keep="sum", scopes=["track"], history="1h")
    for round_ in range(2):
        for track in range(12):
            await arena.submit("bot", 1 + round_, scope={"track": str(track)})
        if not round_:
            await asyncio.sleep(2)
            s.jump(hours=2)
            await asyncio.sleep(5)
            await arena.remove("bot")
    s.jump(hours=2)
    await asyncio.sleep(5)
    assert history_rows(s) == 1  # The note of the removal.
    await arena.ban("bot")
    await arena.unban("bot")
    assert [each.score for each in await arena.standings("bot")] == [24] + [2] * 12
