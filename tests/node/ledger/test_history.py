import asyncio
import random
from datetime import timedelta

import pytest

import rankband
from rankband import Submit
from rankband_node.ledger.history import NOTE, HistoryRow
from rankband_node.ledger.rows import Table
from tests.simulation.cluster import START, SimulatedCluster
from tests.simulation.loop import simulate


def rows(cluster, table):
    ledger = cluster.machines[0].node.partitions.primary(0).ledger
    return ledger.view(table).walk(b"", b"\xff", 10**6).tolist()


def test_a_match_id_is_remembered_for_the_history_and_no_longer():
    async def scenario():
        async with SimulatedCluster() as cluster:
            arena = await cluster.client().create("arena", keep="sum", history="1h")
            await arena.submit("ana", 1, match_id="m")
            cluster.machines[0].skew_seconds = 3599
            assert (await arena.submit("ana", 1, match_id="m")).status == "duplicate"
            with pytest.raises(rankband.Conflict, match="'m' of player 'ana'"):
                await arena.submit("ana", 2, match_id="m")
            cluster.machines[0].skew_seconds = 3601
            receipts = await arena.submit_many([Submit("ana", 2, match_id="m")] * 2)
            assert [receipt.status for receipt in receipts] == ["applied", "duplicate"]
            await asyncio.sleep(3)
            assert (await arena.submit("ana", 2, match_id="m")).status == "duplicate"
            assert (await arena.board().rank("ana")).score == 3

    simulate(scenario)


@pytest.mark.parametrize("keep", ["best", "latest", "sum"])
def test_forgotten_submits_fold_into_bases_that_equal_the_entries(keep):
    async def scenario():
        pick = random.Random(1)
        async with SimulatedCluster() as cluster:
            client = cluster.client()
            arena = await client.create("arena", keep=keep, scopes=["region"], history="8s")
            for step in range(200):
                player = f"p{pick.randrange(8)}"
                if pick.random() < 0.1:
                    await arena.remove(player)
                await arena.submit(
                    player,
                    pick.randint(-2, 2),
                    at=START - timedelta(seconds=pick.randrange(3)),
                    scope={"region": pick.choice("ab"), **({"mode": "m"} if step > 100 else {})},
                    data=pick.choice([None, b"%d" % step]),
                )
                if step == 100:
                    await arena.update(scopes=["region+mode"])
                await asyncio.sleep(0.1)
            assert 50 < len(rows(cluster, Table.HISTORY)) < 150
            await asyncio.sleep(11)
            kept = {HistoryRow.parse(row, 16).kind for row in rows(cluster, Table.HISTORY)}
            assert kept == {NOTE}  # What moderators did stays.
            assert rows(cluster, Table.BASES) == rows(cluster, Table.ENTRIES) != []
            assert rows(cluster, Table.BASE_EXTRAS) == rows(cluster, Table.EXTRAS) != []

    simulate(scenario)


def test_times_keep_increasing_when_the_clock_goes_back():
    async def scenario():
        async with SimulatedCluster() as cluster:
            arena, (machine,) = await cluster.client().create("arena"), cluster.machines
            await arena.submit("z", 1)
            machine.lose_power()
            machine.skew_seconds = -3600
            machine.start()
            await arena.submit("a", 1)
            assert [entry.player for entry in await arena.board().top()] == ["z", "a"]

    simulate(scenario)
