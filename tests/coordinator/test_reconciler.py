"""The reconciler and the commit function, on real nodes in simulated time."""

import asyncio
from datetime import timedelta

import pytest

from rankband.errors import Outdated
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.store import Transaction
from rankband_node.moderation.rollback.job import Driver
from tests.support.timed_scene import scene


@scene(nodes=3)
async def test_only_the_elected_node_can_commit_as_the_leader(s):
    elected = s.cluster.state().coordinator.node
    for node in (machine.node for machine in s.cluster.machines):
        change = Transaction(put={records.JOURNAL: records.encode(records.Journal())})
        if node.id == elected:
            assert await node.metadata.commit(change, leader=node.id)
        else:
            with pytest.raises(Outdated, match="no longer the coordinator"):
                await node.metadata.commit(change, leader=node.id)


@scene(nodes=3)
async def test_a_coordinator_that_has_not_heard_of_its_successor_commits_nothing(s):
    state = s.cluster.state()
    (node,) = (m.node for m in s.cluster.machines if m.node.id == state.coordinator.node)
    stale = node.metadata.state
    await node.metadata.commit(Transaction(delete=(records.COORDINATOR,)))
    deposed = type(node.metadata)(node.metadata.store)
    deposed.state = stale
    change = Transaction(put={records.JOURNAL: records.encode(records.Journal())})
    assert not await deposed.commit(change, leader=node.id)


def test_the_status_shows_how_far_a_job_has_come(monkeypatch):
    sweep = Driver._sweep

    async def slow(self, partition):
        await asyncio.sleep(60 * partition)
        await sweep(self, partition)

    @scene(nodes=1, partitions=2)
    async def run(s):
        arena = await s.client.create("arena")
        await arena.submit("ana", 1)
        hour = timedelta(hours=1)
        rolling = asyncio.create_task(arena.rollback(since=s.now - hour, until=s.now + hour))
        await asyncio.sleep(5)
        (job,), (id_,) = map((await s.operator.status()).get, ("jobs", "rollbacks"))
        assert job == f"finish rollback {id_}: 1 of 2 partitions done"
        assert (await rolling).submits == 1

    monkeypatch.setattr(Driver, "_sweep", slow)
    run()
