"""How committed changes reach the bands."""

import asyncio
import collections

from rankband_node.bands.feed import Feed, Stretch
from rankband_node.storage.position import epoch_of, position_of
from rankband_node.storage.run_store import RunStore, Storage
from rankband_node.storage.sorted_set import Level
from rankband_protos.internal import methods
from tests.simulation.cluster import tiny
from tests.simulation.disk import ROOT, FakeDisk
from tests.simulation.loop import simulate
from tests.support.failover_scene import clock, scene


def holders(s):
    (band,) = s.cluster.state().bands
    return [s.machine(node).node.bands.replicas[band.id] for node in band.nodes]


@scene(nodes=5, feed_bytes=10**5)
async def test_changes_go_out_every_20_ms_and_only_to_nodes_with_bands(s):
    await asyncio.sleep(1)
    calls, end = collections.Counter(), clock() + 2
    s.cluster.wires.watch = lambda address, method, _: calls.update([(method, address)])
    while clock() < end:
        await s.submit()
    state = s.cluster.state()
    others = {s.machine(node).name for node in state.bands[0].nodes} - {s.primary.name}
    pushes = {
        address: count for (method, address), count in calls.items() if method is methods.PUSH
    }
    assert s.acknowledged > 300
    assert pushes.keys() == others
    assert all(80 <= count <= 111 for count in pushes.values())
    assert calls[methods.PULL, s.primary.name] <= 3 * len(others)


@scene()
async def test_a_lost_push_is_made_good_by_the_next_or_within_a_second(s):
    peers, ledger = s.primary.node.peers, s.primary.node.partitions.serving(0).ledger

    def lagging():
        return [each for each in holders(s) if each.undo.positions != [ledger.position]]

    for made_good, seconds in ((s.submit, 0.05), (lambda: asyncio.sleep(0), 1.05)):
        await asyncio.sleep(0.1)
        peers.tell = lambda *_: None
        await s.submit()
        await asyncio.sleep(0.03)
        assert lagging()
        del peers.tell
        await made_good()
        await asyncio.sleep(seconds)
        assert not lagging()


@scene()
async def test_a_band_takes_nothing_twice_and_nothing_that_does_not_follow_its_position(s):
    await asyncio.sleep(0.1)
    replica = holders(s)[0]
    (own,), band = replica.undo.positions, replica.band.id
    size, later = replica.now()[0].size, position_of(epoch_of(own) + 1, 1_000)

    def take(after, *positions):
        changes = {band: [(at, Level.of([b"\1key%d" % at])) for at in positions]}
        stretch = Stretch(0, after, positions[-1], positions[-1], changes)
        return replica.take(Feed([band], [stretch]), clock()), replica.now()[0].size - size

    assert take(own + 1, own + 2) == ([0], 0)
    # The band's position may be a record that the new primary's log has lost.
    assert take(own - 1, later) == ([0], 0)
    assert take(own - 2, own - 1, own, own + 1) == ([], 1)
    assert take(own, own + 1) == ([], 1)
    assert take(own + 1, later) == ([], 2)


def test_two_bands_that_take_one_large_change_each_keep_it_in_their_own_folder():
    async def scenario():
        storage = Storage(FakeDisk(), tiny())
        first, second = (RunStore(storage, ROOT / name, ["keys"]) for name in "ab")
        second.apply("keys", Level.of([b"old%d" % n for n in range(200)]))
        assert await second.snapshot(dict)
        change = Level.of([b"new%d" % n for n in range(300)])
        for run_store in (first, second):
            run_store.apply("keys", change)
            assert await run_store.snapshot(dict)
        reopened = [RunStore(storage, ROOT / name, ["keys"]).sets["keys"].view() for name in "ab"]
        assert [view.size for view in reopened] == [300, 500]

    simulate(scenario)
