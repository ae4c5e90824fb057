"""P1 and P2 on one node: power is lost after every single change to the disk."""

import asyncio
import random

import pytest

from rankband import Submit
from tests.simulation.cluster import SimulatedCluster, tiny
from tests.simulation.loop import simulate

PLAYERS = 5


def submit(number):
    """Each submit adds a bit of its own, so a score says exactly which ones counted."""
    return Submit(
        f"p{number % PLAYERS}", 1 << number, match_id=f"m{number}", scope={"region": "eu"}
    )


async def counted(arena):
    everyone, eu = [await arena.board(scope=scope).top() for scope in (None, {"region": "eu"})]
    assert everyone.exact
    assert [(e.player, e.score) for e in everyone] == [(e.player, e.score) for e in eu]
    return sum(entry.score for entry in everyone)


def crashes(seed, honours_sync=True):
    """What survives at each point of a run, with the bits acknowledged and sent by then."""
    pick, states = random.Random(seed), []
    acknowledged = sent = 0

    async def scenario():
        nonlocal acknowledged, sent
        cluster = SimulatedCluster(settings=tiny(snapshot_log_bytes=1_200, kept_log_bytes=1_000))
        disk = cluster.machines[0].disk
        disk.honours_sync = honours_sync

        def lose_power():
            survivor = disk.after_power_loss(pick if seed else None)
            states.append((survivor, cluster.etcd.copy(), acknowledged, sent))

        disk.after_change = lose_power
        async with cluster:
            arena = await cluster.client().create("arena", keep="sum", scopes=["region"])
            for first in range(0, 18, 2):
                sent |= 0b11 << first
                await arena.submit_many([submit(first), submit(first + 1)])
                acknowledged = sent
                lose_power()
                if first == 8:
                    await arena.board().split(into=2)
                await asyncio.sleep(0.2)
            disk.after_change = lambda: None

    simulate(scenario, seed)
    return states


def recover(disk, etcd, acknowledged, sent):
    async def scenario():
        cluster = SimulatedCluster()
        cluster.machines[0].disk, cluster.etcd = disk, etcd
        async with cluster:
            arena = await cluster.client().create("arena", keep="sum", scopes=["region"])
            found = await counted(arena)
            assert found & acknowledged == acknowledged, "an acknowledged submit was lost"
            assert found | sent == sent
            receipts = await arena.submit_many(map(submit, range(sent.bit_length())))
            duplicates = sum(1 << n for n, r in enumerate(receipts) if r.status == "duplicate")
            assert (duplicates, await counted(arena)) == (found, sent)

    simulate(scenario)


@pytest.mark.parametrize("seed", [0, 1], ids=["nothing unsynced survives", "any part survives"])
def test_no_acknowledged_submit_is_lost_or_doubled(seed):
    states = crashes(seed)
    assert len(states) > 200
    for state in states:
        recover(*state)


def test_the_check_fails_on_a_disk_that_ignores_sync():
    with pytest.raises(AssertionError, match=r"missing|was lost"):
        recover(*crashes(0, honours_sync=False)[-1])
