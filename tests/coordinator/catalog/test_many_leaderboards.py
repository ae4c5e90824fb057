"""What one leaderboard costs must not depend on the others. Work is counted, never timed."""

import asyncio
import statistics
import sys
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from rankband import Definition
from rankband.model.periods import Timeline
from rankband.model.times import to_us
from rankband_coordinator.catalog import leaderboards
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.store import Transaction
from rankband_node.ledger.record import Record
from tests.client.reads.test_hot_reads import ROOMY, count_calls
from tests.support.timed_scene import DAY, fill, rows, scene

QUIET = ROOMY | {"snapshot_log_bytes": 2**26}


def plant(s, count, **options):
    """Creates many leaderboards with one write to the map."""
    first, put = s.cluster.state().catalog.next_id, {}
    model = replace(Definition.of("model", options), timeline=Timeline(opened_us=(to_us(s.now),)))
    for id_ in range(first, first + count):
        put |= leaderboards.record_of(replace(model, name=f"b{id_}", id=id_))
    put[records.CATALOG] = records.encode(records.Counter(first + count))
    s.cluster.etcd.commit(Transaction(put=put))


async def calls_in(change):
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        await change
        await asyncio.sleep(0.1)
    finally:
        sys.setprofile(None)
    return calls


@scene(nodes=2, partitions=2, replicas=2, **QUIET)
async def test_a_change_costs_as_much_beside_a_thousand_leaderboards_as_beside_thirty(s):
    async def costs():
        await asyncio.sleep(11)
        changes = s.client.create, lambda name: s.client.update(name, grace="1m"), s.client.delete
        return [statistics.median([await calls_in(do(n)) for n in "abcde"]) for do in changes]

    await fill(await s.client.create("played"), 9)
    plant(s, 30, windows=["daily"])
    few = await costs()
    plant(s, 970, windows=["daily"])
    assert max(np.divide(await costs(), few)) < 1.5


def test_a_node_parses_a_saved_definition_once_for_all_its_partitions(monkeypatch):
    async def scenario(s):
        plant(s, 120)
        await fill(s.client.leaderboard("b120"), 20)
        (machine,) = s.cluster.machines
        for local in machine.node.partitions.local.values():
            assert await local.replica.snapshot()
        machine.kill()
        await asyncio.sleep(1)
        parsed, parse = [], Definition.from_json
        monkeypatch.setattr(Definition, "from_json", lambda v: parsed.append(1) or parse(v))
        machine.start()
        await s.cluster.healthy()
        assert len(parsed) < 2 * 120
        assert await s.client.leaderboard("b120").board().count() == 20

    scene(nodes=1, partitions=4, **QUIET)(scenario)()


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_a_large_change_of_the_catalog_is_logged_in_pieces(is_interrupted):
    async def scenario(s):
        arena, edits = await s.client.create("a"), {}
        await fill(arena, 3)
        name = s.cluster.state().nodes[s.cluster.state().partitions[0].primary].address
        (primary,) = [machine for machine in s.cluster.machines if machine.name == name]

        def watch(address, method, request):
            for logged in request.records if method.name == "append" else ():
                if edit := Record.decode(logged.payload).catalog:
                    edits[logged.position] = edit
            if is_interrupted and len(edits) == 2 and primary.up:
                asyncio.get_running_loop().call_soon(primary.kill)

        s.cluster.wires.watch = watch
        plant(s, 400)
        await fill(s.client.leaderboard("b401"), 2)
        *pieces, last = edits.values()
        assert max(len(edit.defined) for edit in edits.values()) <= 128
        assert {piece.revision for piece in pieces} == {(await arena.definition()).revision}
        assert (last.revision, last.next_id) == (s.cluster.state().catalog.revision, 402)
        assert (await arena.board().count(), primary.up) == (3, not is_interrupted)

    scene(nodes=3, partitions=1, replicas=3, **QUIET)(scenario)()


@scene(nodes=1, partitions=2, **QUIET)
async def test_a_flood_of_creates_shares_records_and_holds_up_no_submit(s):
    async def logged():
        return (await s.operator.status())["partitions"][0]["records"]

    before = await logged()
    for number in range(100):
        arena = await s.client.create(f"b{number}")
    assert await logged() - before < 30
    await arena.submit("ana", 1, timeout=0.1)
    await s.client.create("last")
    await asyncio.sleep(1)
    batches = s.client.events(follow=False)
    defined = [e.leaderboard async for batch in batches for e in batch.events if e.kind == "define"]
    assert defined.count("last") == 2


@scene(**QUIET)
async def test_midnight_takes_one_export_and_a_few_writes_for_many_leaderboards(s):
    plant(s, 30, windows=["daily"], dump_every="1d")
    for count in (1, 2, 3):
        await fill(s.client.leaderboard(f"b{count}"), count, data=b"replay")
    await asyncio.sleep(5)
    calls, revision = count_calls(s), s.cluster.etcd.revision
    await s.advance(days=1)
    await asyncio.sleep(5)
    assert s.cluster.etcd.revision - revision < 10
    assert calls["export"] <= 4
    assert len(list(s.archive.glob("*/*/dumps/20300102*/manifest.json"))) == 30
    for count in (1, 2, 3, 4):
        board = s.client.leaderboard(f"b{count}").board(periods_ago=1)
        assert (await board.period()).archived
        found = [(e.player, e.data) for e in await board.top(with_data=True)]
        assert found == [(f"p{n}", b"replay") for n in reversed(range(count % 4))]


def test_archiving_dumping_and_amending_read_no_other_leaderboard_s_rows(monkeypatch):
    async def scenario(s):
        await fill(await s.client.create("large"), 6_000)
        arena = await s.client.create("small", windows=["daily"], dump_every="1d")
        times = {"since": s.now - timedelta(hours=1), "until": s.now + DAY / 4}
        await asyncio.sleep(10)
        await fill(arena, 3)
        read, find = [], np.strings.find
        monkeypatch.setattr(np.strings, "find", lambda a, *b: read.append(len(a)) or find(a, *b))
        await s.advance(days=1)
        await arena.rollback(**times, players=["p1"], amend=True)
        await s.settled()
        assert await rows(arena.board(periods_ago=1)) == [("p2", 2), ("p0", 0)]
        assert len(list(s.archive.glob("*/*/dumps/*"))) == 2
        assert 0 < sum(read) < 100

    def without_purging(*_):
        return False

    monkeypatch.setattr("rankband_node.ledger.replica.is_worth_purging", without_purging)
    scene(nodes=1, partitions=1, **QUIET)(scenario)()
