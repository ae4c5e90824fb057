"""Large data that counts on many boards is stored once for each period."""

import asyncio

from rankband import Submit
from rankband_node.ledger.rows import Table
from tests.support.timed_scene import scene

KEYS = "abcdefgh"
SCOPES = [*KEYS, *(f"a+{key}" for key in KEYS[1:]), "b+c"]
EVERY_KEY = dict.fromkeys(KEYS, "x")
ROOMY = {"head_keys": 512, "segment_bytes": 10**6, "snapshot_log_bytes": 10**7, "chunk_keys": 512}


def stored_bytes(s, table):
    ledger = s.cluster.machines[0].node.partitions.primary(0).ledger
    return sum(map(len, ledger.view(table).walk(b"", b"\xff" * 4, 10**6).tolist()))


async def data_on_boards(arena, player, **period):
    return [each.data for each in await arena.standings(player, with_data=True, **period)]


@scene(nodes=1, partitions=1, **ROOMY)
async def test_data_is_stored_once_and_goes_with_its_last_entry(s):
    arena = await s.client.create("arena", scopes=SCOPES, history="1h")
    first, second = b"\x00" * 1024, b"\x03" * 1024
    await arena.submit("ana", 1, scope=EVERY_KEY, data=first)
    assert stored_bytes(s, Table.EXTRAS) < 2 * 1024
    await arena.submit("ana", 2, scope={"a": "x"}, data=second, match_id="m")
    assert await data_on_boards(arena, "ana") == [second] * 2 + [first] * 15
    await arena.retract("ana", "m")
    assert await data_on_boards(arena, "ana") == [first] * 17
    await asyncio.sleep(2)
    s.jump(hours=2)
    await asyncio.sleep(5)
    assert 1024 < stored_bytes(s, Table.BASE_EXTRAS) == stored_bytes(s, Table.EXTRAS) < 2 * 1024
    await arena.submit("ana", 3, scope=EVERY_KEY)
    assert stored_bytes(s, Table.EXTRAS) == 0


@scene(**ROOMY)
async def test_shared_data_reaches_archives_amendments_and_events(s):
    since, arena = s.now, await s.client.create("arena", windows=["daily"], scopes=SCOPES)
    data = {1: b"fair" * 200, 9: b"forged" * 100}
    await arena.submit_many([Submit("ana", n, scope=EVERY_KEY, data=data[n]) for n in data])
    await s.advance(days=1)
    assert await data_on_boards(arena, "ana", periods_ago=1) == [data[9]] * 17
    await arena.rollback(since=since, until=s.now, min_score=9, amend=True)
    assert await data_on_boards(arena, "ana", periods_ago=1) == [data[1]] * 17
    events = [e async for batch in s.client.events(follow=False) for e in batch.events]
    entries = [(event.score, event.data) for event in events if event.kind == "entry"]
    assert entries == [(9, data[9])] * 17 + [(1, data[1])] * 17
