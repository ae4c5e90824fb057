"""What operators are told when a node dies under their call, or the coordinator meets a bug."""

import asyncio

import pytest

import rankband
from rankband_coordinator.placement import jobs, planner
from tests.coordinator.placement.test_placement_policy import scene


async def kill_a_builder(s):
    """Kills a node that the running step needs, and that holds nothing else."""
    await s.cluster.etcd.changed.until(lambda: s.cluster.state().steps)
    await asyncio.sleep(1)
    state = s.cluster.state()
    used = {*state.partitions[0].replicas, *state.bands[0].nodes}
    node = next(node for step in state.steps for node in step.nodes if node not in used)
    machine = next(machine for machine in s.cluster.machines if machine.node.id == node)
    machine.kill()
    return machine


@scene(nodes=3, partitions=1)
async def test_a_round_whose_step_is_undone_fails_and_names_the_node(s):
    await s.operator.settings(paused=True, most_entries=100)
    await s.fill(290)
    await asyncio.sleep(1)
    rebalancing = asyncio.create_task(s.operator.rebalance())
    dead = await kill_a_builder(s)
    with pytest.raises(rankband.Conflict, match=f"was undone .node {dead.name} is down"):
        await rebalancing
    assert await s.sizes() == [290]


@scene(nodes=3, partitions=1)
async def test_a_split_whose_step_is_undone_returns_only_when_another_has_finished(s):
    await s.fill(30)
    splitting = asyncio.create_task(s.board.split(into=3))
    await kill_a_builder(s)
    assert [band.entries for band in await splitting] == [10, 10, 10]
    assert "undid step" in await s.log()


@scene(nodes=3, partitions=1)
async def test_a_move_whose_target_dies_fails(s):
    await s.fill(10)
    moving = asyncio.create_task(s.operator.move_band(1, "n2"))
    await kill_a_builder(s)
    with pytest.raises(rankband.Conflict, match="node n2 is down"):
        await moving


@scene(nodes=3, partitions=1, n2={"labels": ("cup",)})
async def test_a_pin_whose_only_node_dies_does_not_return(s):
    await s.fill(10)
    pinning = asyncio.create_task(s.operator.pin("arena", "cup", timeout=40))
    await kill_a_builder(s)
    with pytest.raises(rankband.Unavailable, match="band 1"):
        await pinning


@scene(nodes=3, partitions=1)
async def test_a_drain_whose_step_is_undone_returns_only_when_the_node_is_empty(s):
    await s.fill(100)
    await s.operator.move_band(1, "n2")
    draining = asyncio.create_task(s.operator.drain("n2"))
    await kill_a_builder(s)
    await draining
    assert "undid step" in await s.log()
    assert [band.nodes for band in await s.board.bands()] == [["n1"]]


@scene(nodes=4, partitions=1, replicas=3)
async def test_removing_a_node_that_is_down_returns_only_when_its_successor_is_in_sync(s):
    await s.fill(10)
    state = s.cluster.state()
    backup = state.nodes[state.partitions[0].replicas[1]].address
    (spare,) = (n for n in state.nodes.values() if n.id not in state.partitions[0].replicas)
    machines = {machine.name: machine for machine in s.cluster.machines}
    if backup in (await s.board.bands())[0].nodes:
        (free,) = machines.keys() - set((await s.board.bands())[0].nodes)
        await s.operator.move_band(1, free, source=backup)
    machines[backup].kill()
    await asyncio.sleep(3)
    machines[spare.address].disk.full = True
    removing = asyncio.create_task(s.operator.remove_node(backup))
    await asyncio.sleep(20)
    assert not removing.done()
    machines[spare.address].disk.full = False
    await removing
    assert spare.id in s.cluster.state().partitions[0].in_sync


def planted_bug(*_, **__):
    raise ZeroDivisionError("planted")


@pytest.mark.parametrize(
    ("module", "name"), [(planner, "repair"), (planner, "nodes_to_ask"), (jobs, "balance")]
)
def test_a_bug_in_the_planner_is_reported_and_ends_neither_node_nor_failover(
    module, name, monkeypatch, caplog
):
    async def scenario(s):
        await s.fill(10)
        await s.operator.settings(period_seconds=1)
        monkeypatch.setattr(module, name, planted_bug)
        await s.operator.settings(most_steps=4)
        await asyncio.sleep(10)
        (problem,) = (await s.operator.status())["problems"]
        assert "unexpected ZeroDivisionError('planted')" in problem
        assert caplog.text.count("Traceback") == 1
        primary = s.cluster.state().partitions[0].primary
        next(m for m in s.cluster.machines if m.node.id == primary).kill()
        await s.arena.submit("ana", 1)
        s.cluster.start()
        monkeypatch.undo()
        await s.cluster.healthy()

    scene(nodes=3, partitions=1, replicas=3)(scenario)()
