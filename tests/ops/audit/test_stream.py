"""The audit stream, on real nodes in simulated time."""

import asyncio
import json
from collections import Counter
from decimal import Decimal

import pytest

from rankband import Event, InvalidArgument, Submit, Unavailable, sign
from rankband_node.audit.decoding import Decoder
from rankband_protos.internal.record_pb2 import Record
from tests.ops.audit.streams import (
    WHOLE_LOG,
    batches,
    by_player,
    empty_cluster,
    stream,
    through_json,
)
from tests.support.timed_scene import DAY, fill, scene


def submits(events):
    return [(event.player, event.score) for event in events if event.kind == "submit"]


@scene(**WHOLE_LOG)
async def test_a_submit_is_told_with_every_field_and_then_its_entries(s):
    arena = await s.client.create(
        "a", decimals=2, subscores=["low"], windows=["all", "daily"], scopes=["region"]
    )
    at, eu, data = s.now, {"region": "eu"}, b"\x00\x01\xff\x00"
    await arena.submit("zoë", "12.5", match_id="m", at=at, scope=eu, subscores=[-7], data=data)
    await arena.submit("zoë", 1, subscores=[0])
    events = await stream(s.client)
    submit, *entries, worse = by_player(events)["zoë"]
    assert submit.to_json() | {"id": "", "time": ""} == {
        "format": 1,
        "id": "",
        "kind": "submit",
        "time": "",
        "leaderboard": "a",
        "leaderboard_id": 1,
        "player": "zoë",
        "match_id": "m",
        "score": "12.50",
        "subscores": ["-7"],
        "at": at.isoformat(timespec="microseconds"),
        "scope": eu,
        "periods": {"all": "all", "daily": "2030-01-01"},
        "data": "AAH/AA==",
        "status": "applied",
        "improved": True,
    }
    assert at <= submit.time < worse.time <= s.now
    assert [(e.periods, e.scope) for e in entries] == [
        (period, scope)
        for period in ({"all": "all"}, {"daily": "2030-01-01"})
        for scope in ({}, eu)
    ]
    assert {(e.kind, e.score, e.subscores, e.at, e.data) for e in entries} == {
        ("entry", Decimal("12.5"), (-7,), at, data)
    }
    assert (worse.kind, worse.improved) == ("submit", False)
    assert through_json(events) == events


@scene(**WHOLE_LOG)
async def test_moderation_is_told_in_order_and_what_was_refused_is_not(s):
    rules = {"high": "hold score > 100", "absurd": "reject score > 999"}
    arena, began = await s.client.create("a", rules=rules), s.now
    scores = {"m1": 50, "m2": 200, "m3": 300, "m4": 5000}
    for _ in range(2):
        await arena.submit_many([Submit("ana", n, match_id=m) for m, n in scores.items()])
    await arena.approve("ana", "m2", reason="seen")
    await arena.reject("ana", "m3")
    await arena.retract("ana", "m2")
    await arena.ban("ana")
    await arena.unban("ana")
    rollback = await arena.rollback(since=began, until=s.now)
    await arena.undo_rollback(rollback.id)
    await arena.remove("ana")
    await s.client.erase("ana", reason="asked")
    hers = by_player(await stream(s.client))["ana"]
    assert [(e.kind, e.match_id or e.score) for e in hers] == [
        *[("submit", "m1"), ("submit", "m2"), ("submit", "m3"), ("entry", 50)],
        *[("approve", "m2"), ("entry", 200), ("reject", "m3"), ("retract", "m2"), ("entry", 50)],
        *[("ban", None), ("entry", None), ("unban", None), ("entry", 50)],
        *[("retract", "m1"), ("entry", None), ("restore", "m1"), ("entry", 50)],
        *[("remove", None), ("entry", None), ("erase", None)],
    ]
    assert (hers[1].status, hers[1].rule) == ("held", "high")
    assert [e.reason for e in hers if e.reason] == ["seen", "asked"]
    assert [e.rollback for e in hers if e.rollback] == [rollback.id] * 2


@scene(kept_log_bytes=2**30)
async def test_every_cursor_gives_exactly_the_rest_even_of_a_deleted_leaderboard(s):
    doomed = await s.client.create("doomed", decimals=1)
    await fill(doomed, 6)
    await doomed.update(windows=["daily"], scopes=["region"])
    await fill(doomed, 6, scope={"region": "eu"})
    await s.client.delete("doomed")
    await fill(await s.client.create("doomed", subscores=["low"]), 6, subscores=[1])
    whole = await batches(s.client)
    assert len(whole) > 4
    assert len(submits(e for batch in whole for e in batch.events)) == 18
    for place, batch in enumerate(whole, 1):
        rest = await stream(s.cluster.client(), batch.cursor)
        assert {e.id: e for e in rest} == {e.id: e for b in whole[place:] for e in b.events}
    catalog = [(e.kind, e.leaderboard, e.leaderboard_id) for b in whole for e in b.events]
    assert catalog.count(("delete", "doomed", 1)) == 2


@scene(**WHOLE_LOG)
async def test_the_cut_of_a_receipt_is_a_cursor_and_a_foreign_one_is_refused(s):
    arena = await s.client.create("a")
    receipt = await arena.submit("ana", 1)
    await arena.submit("ana", 2)
    assert submits(await stream(s.client, receipt.cut)) == [("ana", 2)]
    with pytest.raises(InvalidArgument, match="'soon' is not a cut"):
        await stream(s.client, "soon")
    async with empty_cluster(s, partitions=2) as other:
        with pytest.raises(InvalidArgument, match="the cursor comes from another cluster"):
            await stream(other, receipt.cut)


@scene(**WHOLE_LOG)
async def test_forgetting_history_moves_the_cursor_and_tells_nothing(s):
    arena = await s.client.create("a", history="1h")
    await fill(arena, 8, match_id="m")
    cursor = (await batches(s.client))[-1].cursor
    await asyncio.sleep(2)
    s.jump(hours=2)
    await asyncio.sleep(3)
    later = await batches(s.client, cursor)
    assert later
    assert [event for batch in later for event in batch.events] == []
    assert await batches(s.client, later[-1].cursor) == []


@pytest.mark.parametrize("fault", ["kill", "lose_power"])
def test_a_follower_gets_each_submit_once_and_in_order_across_failovers(fault):
    @scene(nodes=3, partitions=3, replicas=3, seed=len(fault), **WHOLE_LOG)
    async def run(s):
        arena, seen = await s.client.create("a", keep="sum"), []

        async def follow():
            async for batch in s.cluster.client().events(timeout=60):
                seen.extend(batch.events)
                if len(submits(seen)) >= 6 * 20:
                    return

        async def play(player):
            for number in range(20):
                await arena.submit(player, number, timeout=60)
                await asyncio.sleep(0.5)

        tasks = asyncio.gather(follow(), *(play(f"p{n}") for n in range(6)))
        for machine in s.cluster.machines[:2]:
            await asyncio.sleep(1.51)
            getattr(machine, fault)()
            await asyncio.sleep(5)
            machine.start()
            await s.cluster.healthy()
        await asyncio.wait_for(tasks, 120)
        assert max(p.epoch for p in s.cluster.state().partitions.values()) > 1
        assert len({event.id for event in seen}) == len(seen)
        for player, hers in by_player(seen).items():
            assert submits(hers) == [(player, number) for number in range(20)]
            assert (hers[-1].kind, hers[-1].score) == ("entry", 190)
        assert by_player(await stream(s.client)) == by_player(seen)

    run()


@scene(**WHOLE_LOG)
async def test_a_partition_that_is_down_holds_up_no_other_and_then_fails_the_stream(s):
    await fill(await s.client.create("a"), 20)
    everything, seen = submits(await stream(s.client)), []
    s.cluster.machines[1].kill()

    async def read():
        async for batch in s.client.events(follow=False, timeout=5):
            seen.extend(submits(batch.events))

    with pytest.raises(Unavailable):
        await read()
    assert set() < set(seen) < set(everything)


@scene(partitions=1)
async def test_a_reader_behind_the_kept_log_is_told_of_the_gap_and_goes_on(s):
    await s.client.create("idle")
    reader = s.client.events()
    first = await anext(reader)
    arena = await s.client.create("a", windows=["daily"])  # Its definition falls in the gap.
    for number in range(100):
        await arena.submit("ana", number)
    await asyncio.sleep(2)
    followed = []
    while ("ana", 99) not in submits(followed):
        followed += (await anext(reader)).events
    for gap, *rest in (followed, await stream(s.client, first.cursor), await stream(s.client)):
        assert (gap.kind, gap.reason[:27]) == ("gap", "partition 0 no longer keeps")
        assert 0 < rest[0].score < 99
        assert submits(rest) == [("ana", number) for number in range(rest[0].score, 100)]
        assert Counter(event.kind for event in rest).keys() == {"submit", "entry"}


@scene(**WHOLE_LOG)
async def test_scrubbing_takes_a_player_out_of_the_stream_and_leaves_a_gap(s):
    arena = await s.client.create("a")
    await arena.submit("gone-for-good", 1)
    await s.client.erase("gone-for-good")
    cursor = (await batches(s.client))[-1].cursor
    await s.client.erase("gone-for-good", wait=True)
    events = await stream(s.client)
    assert "gap" in {event.kind for event in events}
    assert "gone-for-good" not in repr(events)
    assert await stream(s.client, cursor) == []


@scene(**WHOLE_LOG)
async def test_no_event_has_a_signing_secret_or_a_signature(s):
    arena, secret = await s.client.create("a", signed=True, windows=["daily"]), "hush" * 8
    await arena.add_signing_key("k1", secret)
    signed = sign("a", Submit("ana", 1, match_id="m", at=s.now), "k1", secret)
    await arena.submit_many([signed])
    await s.advance(seconds=DAY.total_seconds())
    await arena.remove_signing_key("k1")
    events = await stream(s.client)
    text = json.dumps([event.to_json() for event in events])
    assert submits(events) == [("ana", 1)]
    assert "hush" not in text
    assert signed.signature[3:] not in text


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"format": 2}, "has format 2; this release reads up to 1"),
        ({"format": None}, "is not an event"),
        ({"kind": None}, "kind cannot be None"),
        ({"leaderboard_id": [1]}, "leaderboard_id cannot be"),
        ({"score": 1.5}, "score cannot be"),
        ({"score": "NaN."}, "score cannot be"),
        ({"subscores": "12"}, "subscores cannot be"),
        ({"at": "2030-01-01T00:00:00"}, "at cannot be"),
        ({"periods": {"all": 1}}, "periods cannot be"),
        ({"data": "é"}, "data cannot be"),
    ],
)
def test_malformed_json_is_refused_by_the_name_of_its_field(change, error):
    good = {"format": 1, "id": "0-1-0", "kind": "entry", "from a later release": 1}
    assert Event.from_json(good) == Event(id="0-1-0", kind="entry")
    with pytest.raises(InvalidArgument, match=error):
        Event.from_json(good | change)


def test_a_record_without_a_time_is_not_told_as_of_1970():
    (event,) = Decoder().events(0, 1, Record(erased='{"player": "ana"}'))
    assert (event.kind, event.time) == ("erase", None)
