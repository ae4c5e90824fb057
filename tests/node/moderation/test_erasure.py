"""An erased player is looked for in every file, and in etcd's keys."""

import asyncio
import base64
from datetime import timedelta

import grpc
import pyarrow.parquet as pq
import pytest
from aetcd import rpc

import rankband
from rankband import Submit
from rankband.transport.grpc_network import CHANNEL_OPTIONS
from rankband_ops.local.cluster import LocalCluster
from rankband_ops.local.processes import NodeProcess
from tests.support.timed_scene import fill, rows, scene

HER, DATA = "forget-me-7f3a", b"her-own-data-91c2"
TRACES = [
    HER.encode(),
    DATA,
    HER.encode().hex().encode(),
    *(base64.b64encode(b"xx"[:shift] + HER.encode())[4:-4] for shift in range(3)),
]


def content(path):
    """Parquet is compressed, so its values are looked at as well."""
    values = repr(pq.read_table(path).to_pylist()).encode() if path.suffix == ".parquet" else b""
    return path.read_bytes() + values


def traces(contents):
    return {name for name, data in contents.items() if any(trace in data for trace in TRACES)}


def in_files(*folders):
    return traces({p: content(p) for f in folders for p in f.rglob("*") if p.is_file()})


def in_scene(s):
    disks = [(machine.name, machine.disk) for machine in s.cluster.machines]
    contents = {(name, p): bytes(disk.read(p)) for name, disk in disks for p in disk.files()}
    contents["etcd"] = repr(s.cluster.etcd.items).encode()
    return traces(contents) | in_files(s.archive)


async def played(s):
    """She is on archived and open boards, in a dump, a boundary, a rollback, a ban and held."""
    options = {"windows": ["all", "daily"], "scopes": ["region"], "max_attempts": 50}
    rules = {"odd": "hold score > 100", "spam": "reject rate > 99/1d"}
    arena = await s.client.create("arena", dump_every="12h", rules=rules, **options)
    other = await s.client.create("other")
    for _ in range(2):
        await fill(arena, 8)
        await arena.submit(HER, 3, data=DATA, scope={"region": "eu"})
        await s.advance(hours=13)
    await arena.submit(HER, 500, data=DATA)
    await other.submit_many([Submit("a", 3), Submit(HER, 2), Submit("c", 1)])
    await other.board().split(into=3)
    await other.rollback(
        since=s.now - timedelta(hours=2), until=s.now - timedelta(hours=1), players=[HER]
    )
    await other.ban(HER)
    return arena, other


async def check_hidden(arena):
    others = [(f"p{n}", n) for n in range(7, -1, -1)]
    for board in (arena.board(), arena.board("daily", period="2030-01-01")):
        assert (await rows(board), await board.rank(HER)) == (others, None)
        last = await board.rank("p0")
        assert (last.rank, last.total) == (8, 8)
    assert await rows(arena.board("daily", period="2030-01-01", scope={"region": "eu"})) == []
    assert (await arena.history(HER), await arena.held()) == ([], [])


@scene(nodes=3, replicas=3)
async def test_she_is_hidden_at_once_and_out_of_the_files_after_an_hour(s):
    arena, other = await played(s)
    await s.client.erase(HER, reason="her request")
    await check_hidden(arena)
    with pytest.raises(rankband.Rejected, match="erased"):
        await other.submit(HER, 1)
    assert "etcd" in in_scene(s)
    assert len(in_scene(s)) > 5

    s.jump(hours=1)
    await s.until(lambda: is_over(s))
    assert in_scene(s) == set()
    await check_hidden(arena)
    assert await rows(other.board()) == [("a", 3), ("c", 1)]
    assert (await other.submit(HER, 1)).status == "applied"


async def is_over(s):
    return not (await s.operator.status())["erasures"]


@scene(nodes=3, replicas=3)
async def test_an_erasure_waits_for_a_node_that_is_away(s):
    arena, _ = await played(s)
    away = s.cluster.machines[0]
    away.kill()
    await s.client.erase(HER)
    await check_hidden(arena)
    with pytest.raises(rankband.Unavailable, match="erasure"):
        await s.client.erase(HER, wait=True, timeout=20)
    away.start()
    await s.until(lambda: is_over(s))
    assert in_scene(s) == set()


@scene(partitions=1)
async def test_a_batch_of_many_records_does_not_bring_her_back(s):
    windows, keys = ["all", "hourly", "daily", "weekly", "monthly", "season"], "abcdefgh"
    arena = await s.client.create("arena", windows=windows, scopes=[*keys, "+".join(keys)])
    await arena.submit(HER, 1)
    batch = asyncio.ensure_future(arena.submit_many([*[Submit("a", 1)] * 1990, Submit(HER, 5)]))
    await s.client.erase(HER)
    assert ((await batch)[-1].rule, await rows(arena.board())) == ("erase", [("a", 1)])


def erase_for_real(addresses, *folders):
    with rankband.connect(addresses) as client:
        arena = client.create("arena", windows=["all", "season"], grace="0s")
        arena.submit_many([Submit("a", 3), Submit(HER, 2, data=DATA), Submit("c", 1)])
        arena.end_season(1)
        next(arena.finals())
        assert in_files(*folders)
        client.erase(HER, wait=True)
    assert not in_files(*folders)


def test_a_real_node_keeps_no_trace_of_her(tmp_path):
    with NodeProcess(tmp_path / "data").wait_ready() as node:
        erase_for_real(node.address, tmp_path)


def test_a_real_cluster_and_its_etcd_keep_no_trace_of_her(tmp_path):
    async def in_etcd(address):
        async with grpc.aio.insecure_channel(address, CHANNEL_OPTIONS) as channel:
            request = rpc.RangeRequest(key=b"\0", range_end=b"\0")
            return traces({"etcd": (await rpc.KVStub(channel).Range(request)).SerializeToString()})

    with LocalCluster(2, tmp_path, partitions=2) as cluster:
        folders = [node.data for node in cluster.nodes]
        erase_for_real(cluster.addresses, *folders, tmp_path / "archive")
        assert (tmp_path / "archive").exists()
        assert not asyncio.run(in_etcd(cluster.etcd.address))


@scene(partitions=4)
async def test_nothing_is_left_of_a_player_with_a_profile_a_team_a_seat_and_merges(s):
    options = {"keep": "best 2", "scopes": ["clan"], "follow": ["clan"], "inactive_after": "9d"}
    xp = await s.client.create("xp", windows=["daily"], leagues=rankband.Leagues(3), **options)
    clans = await s.client.create("clans", teams=rankband.Teams("xp", "clan"))
    await s.client.set_profile(HER, name=HER.upper(), data=DATA)
    for _ in range(2):
        await s.advance(days=1)
        await fill(xp, 6, scope={"clan": "w"})
        await xp.submit(HER, 100, scope={"clan": "w"})
        await xp.merge_players("p1", into=HER)
    await xp.merge_players(HER, into="p2")
    assert in_scene(s)
    await s.client.erase(HER, wait=True)
    await clans.catch_up()
    assert in_scene(s) == set()
    assert [await rows(clans.board(periods_ago=n)) for n in (0, 1)] == [[("w", 114)], [("w", 14)]]
