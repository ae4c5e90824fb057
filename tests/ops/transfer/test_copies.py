"""On a `sum` leaderboard the same rows count once, however they were saved."""

import base64
import gzip
import hashlib
import json
from functools import partial
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rankband
from rankband import Submit
from rankband.model.definition import Definition
from rankband.transport.messages import to_message
from rankband_coordinator.catalog import imports
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.import_records import (
    MOST_IMPORTS,
    MOST_SKETCHED,
    Fingerprint,
    Imports,
    encode_sketch,
    overlap,
)
from rankband_protos.internal import imports_pb2, methods
from tests.ops.backups import simulated as backups
from tests.ops.transfer import simulated
from tests.ops.transfer.simulated import SIZES, entries, table
from tests.support.timed_scene import scene

ROWS = [(f"p{number}", 1_000 + number) for number in range(50)]
TEXT = table(ROWS)
NAMED = r"repeats .*the import of 'scores.csv' on 20\d\d-"
OFFER = r".*Nothing was imported.*--again.*--match-id"


def scores(board):
    return {entry.player: entry.score for page in board.scan() for entry in page}


@pytest.fixture
def arena(server, name):
    return server.client.create(name, keep="sum")


@pytest.fixture
def load(load, server):
    return partial(load, address=server.address)


def test_copies_count_once_within_history_and_after_it(server, arena, save, load, tmp_path):
    parquet = tmp_path / "a.parquet"
    pq.write_table(pa.Table.from_pylist([{"player": p, "score": s} for p, s in ROWS]), parquet)
    copies = [
        save(TEXT),
        save(gzip.compress(TEXT.encode()), "a.csv.gz"),
        save("\ufeff" + TEXT.replace("\n", "\r\n"), "windows.csv"),
        save(
            "Cup\n\n" + TEXT.replace(",", ";").replace(";1", ";1 ").title().replace("P", "p"),
            "b.csv",
        ),
        save(table(ROWS[::-1]), "sorted.csv"),
        save("\n".join(json.dumps({"score": s, "player": p}) for p, s in ROWS), "a.jsonl"),
        parquet,
    ]
    assert load(copies[0]) == (
        {"rows": 50, "applied": 50, "duplicates": 0, "skipped": 0, "missed": 0},
        [],
    )
    for wait in ("1h", "8d"):
        server.advance(wait)
        for copy in copies:
            summary, notes = load(copy)
            assert (summary["applied"], summary["duplicates"]) == (0, 50)
            assert ["import of 'scores.csv'" in note for note in notes] == [True]
    assert scores(arena.board()) == dict(ROWS)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (ROWS, [*ROWS, ("new", 1)]),
        (ROWS, [("p0", 7), *ROWS[1:]]),
        (ROWS, ROWS[:10]),
        (ROWS[:2], ROWS[:3]),
        ([("ana", 1)] * 3, [("ana", 1)] * 4),
        (big := [(f"p{n}", n) for n in range(3_000)], [*big[::-1], ("new", 1)]),
    ],
    ids=["added", "mended", "part", "tiny", "equal rows", "large"],
)
def test_overlapping_copy_stops_before_writing(server, arena, save, load, first, second):
    load(save(table(first)))
    before = scores(arena.board())
    for wait in ("1s", "8d"):
        server.advance(wait)
        with pytest.raises(rankband.Conflict, match=NAMED + OFFER):
            load(save(table(second), "copy.csv"))
    assert scores(arena.board()) == before


def test_best_of_several_takes_no_copy_either(server, name, save, load):
    arena = server.client.create(name, keep="best 3", subscores=["low"])
    load(save(TEXT))
    server.advance("8d")
    assert load(save(table(ROWS[::-1])))[0]["duplicates"] == 50
    with pytest.raises(rankband.Conflict, match=NAMED + OFFER):
        load(save(table(ROWS[1:])))
    assert scores(arena.board()) == dict(ROWS)


def test_again_counts_every_row_each_time(arena, save, load):
    load(save(TEXT))
    for times in (2, 3):
        assert load(save(TEXT), again=True)[0]["applied"] == 50
        assert load(save(TEXT))[0]["duplicates"] == 50
        assert scores(arena.board()) == {player: times * score for player, score in ROWS}


def test_other_file_that_shares_a_few_rows_goes_through(arena, save, load):
    load(save(TEXT))
    others = [(player, 2) for player, _ in ROWS[8:]]
    for rows in ([*ROWS[:8], *others], [*ROWS[20:22], ("ana", 1)], ROWS[30:31]):
        assert load(save(table(rows), "other.csv"))[0]["applied"] == len(rows)
    with pytest.raises(rankband.Conflict, match=NAMED + OFFER):
        load(save(table(ROWS[40:43]), "part.csv"))


def test_on_latest_a_copy_leaves_newer_scores_and_another_file_sets_them(server, name, save, load):
    arena = server.client.create(name, keep="latest")
    load(save(TEXT))
    arena.submit("p0", 7)
    summary, (note,) = load(save(TEXT.replace(",", ";"), "copy.csv"))
    assert (summary["duplicates"], scores(arena.board())["p0"]) == (50, 7)
    assert "--again" in note
    assert load(save(table(ROWS[:-1]), "other.csv"))[0]["applied"] == 49
    assert scores(arena.board()) == dict(ROWS)


def test_same_scores_on_another_day_are_never_dropped_in_silence(arena, save, load):
    def day(number, seconds=":59"):
        lines = (f"{p},{s},2025-03-0{number}T18:30{seconds}Z,m{number}\n" for p, s in ROWS)
        return save("player,score,at,match\n" + "".join(lines))

    load(day(1))
    with pytest.raises(rankband.Conflict, match=NAMED + OFFER):
        load(day(2))
    load(day(2), at="at", again=True)
    load(day(3), at="at")
    with pytest.raises(rankband.Conflict, match=NAMED + OFFER):
        load(day(3, seconds=""), at="at")  # As a spreadsheet saves it.
    assert scores(arena.board()) == {player: 3 * score for player, score in ROWS}


def test_file_with_match_ids_may_grow_while_history_has_them(server, arena, save, load):
    def grown(count, match="m"):
        lines = (f"{player},{score},{match}\n" for player, score in ROWS[:count])
        return load(save("player,score,match\n" + "".join(lines)), match_id="match")[0]

    assert grown(20)["applied"] == 20
    server.advance("5d")
    assert grown(30)["applied"] == 10
    server.advance("3d")
    assert grown(30)["duplicates"] == 30
    with pytest.raises(rankband.Conflict, match=NAMED + ".*older than history"):
        grown(40)
    assert scores(arena.board()) == dict(ROWS[:30])
    assert grown(30, "next week")["applied"] == 30


def test_match_ids_cannot_vouch_for_rows_that_counted_without(arena, save, load):
    path = save("player,score,match\n" + "".join(f"{p},{s},m\n" for p, s in ROWS))
    load(path)
    with pytest.raises(rankband.Conflict, match=NAMED + ".*which had no --match-id"):
        load(path, match_id="match")


def test_copy_counts_once_in_each_window(server, name, save, load):
    windows = ["all", "season", "0 0 1 1 *"]
    arena = server.client.create(name, keep="sum", windows=windows)
    for rows, count in [(ROWS, 1), (ROWS[::-1], 2), (ROWS, 2), (ROWS, 3), (ROWS[::-1], 3)]:
        load(save(table(rows)), window=windows[:count])
        expected = [dict(ROWS)] * count + [{}] * (3 - count)
        assert [scores(arena.board(window)) for window in windows] == expected


def test_rows_that_the_cluster_refused_can_follow(server, arena, save, load):
    arena.ban("p0")
    with pytest.raises(rankband.Rejected):
        load(save(table(ROWS[:1])))  # Nothing counts, so nothing is remembered.
    assert load(save(TEXT), skip_bad_rows=True)[0]["skipped"] == 1
    arena.unban("p0")
    assert load(save(gzip.compress(TEXT.encode()), "a.csv.gz"))[0]["applied"] == 1
    assert scores(arena.board()) == dict(ROWS)


def test_import_by_the_first_release_is_found_in_history(server, arena, save, load):
    identity = hashlib.sha256(TEXT.encode()).digest() + b"('player', 'score')"
    file_id = base64.urlsafe_b64encode(hashlib.sha256(identity).digest()[:9]).decode()
    arena.submit_many(Submit(*row, match_id=f"{file_id}:{n}") for n, row in enumerate(ROWS[:45], 2))
    server.advance("6d")
    with pytest.raises(rankband.Conflict, match=f"an import on .* {file_id}{OFFER}"):
        load(save(table(ROWS[::-1])))
    assert load(save(TEXT))[0]["applied"] == 5
    server.advance("2d")
    assert load(save(TEXT))[0]["applied"] == 0
    assert scores(arena.board()) == dict(ROWS)


LONG = [(f"p{number % 100}", 1 + number // 100) for number in range(800)]
TOTAL = sum(range(1, 9))


async def totals(s):
    await s.operator.verify()
    return {score for _, score in await entries(s.client.leaderboard("arena").board())}


@scene(nodes=1, partitions=2, **SIZES)
async def test_interrupted_import_resumes_only_where_no_row_can_count_twice(s):
    arena, text = await s.client.create("arena", keep="sum"), table(LONG)
    await simulated.load(s, text, on_batch=lambda: True)
    with pytest.raises(rankband.Conflict, match="only that file, in its order, can finish it"):
        await simulated.load(s, table(LONG[::-1]))
    await simulated.load(s, text.replace(",", ";"))
    assert await totals(s) == {TOTAL}

    await simulated.load(s, text, again=True, on_batch=lambda: True)
    await simulated.load(s, text, again=True)
    assert await totals(s) == {2 * TOTAL}

    await simulated.load(s, text, again=True, on_batch=lambda: True)
    await s.advance(days=8)
    await arena.update(history="30d")
    with pytest.raises(rankband.Conflict, match="history no longer tells which"):
        await simulated.load(s, text)


def remembered(s):
    items = s.cluster.etcd.items
    return [item.value for key, item in items.items() if key.startswith(records.IMPORTS)]


@scene(nodes=3, partitions=2, replicas=3, **SIZES)
async def test_memory_outlives_a_node_and_a_restore_but_not_the_leaderboard(s):
    await s.client.create("arena", keep="sum")
    await simulated.load(s, TEXT)
    assert [b'"p1' in value or len(value) > 1_000 for value in remembered(s)] == [False]
    s.cluster.machines[0].kill()
    await s.advance(days=8)
    assert (await simulated.load(s, table(ROWS[::-1])))[0].duplicates == 50

    await backups.save(s)
    async with backups.new_cluster(s, **SIZES) as target:
        await backups.restore(target, backups.place(s))
        assert (await simulated.load(target, table(ROWS[::-1])))[0].duplicates == 50
        with pytest.raises(rankband.Conflict):
            await simulated.load(target, table(ROWS[1:]))
        await target.client.delete("arena")
        assert not remembered(target)
        await target.client.create("arena", keep="sum")
        assert (await simulated.load(target, TEXT))[0].applied == 50


def run_of(number, random):
    sketch = encode_sketch(random.getrandbits(32) for _ in range(200))
    digest, parts = f"{number:012}", "subscores scope time id"
    source = Fingerprint("n" * 64, digest, digest, True, digest, digest, parts, sketch, sketch)
    return imports.Start(source, 1, False, "new", 2 * 10**15 + number)


def test_record_of_a_leaderboard_is_bounded():
    known, definition, random = Imports(), Definition("arena", keep="sum"), Random(0)
    for number in range(MOST_IMPORTS + 5):
        known, _ = imports.start(known, definition, run_of(number, random))
    assert [each.id for each in known.items] == [f"{5 + n:012}" for n in range(MOST_IMPORTS)]
    assert sum(bool(each.source.plain) for each in known.items) == MOST_SKETCHED
    assert len(records.encode(known)) < 80_000


def test_cluster_forgets_first_where_it_remembers_most(monkeypatch):
    monkeypatch.setattr(imports, "MOST_IN_CLUSTER", 3)

    @scene(nodes=1, partitions=1)
    async def run(s):
        random = Random(0)
        for number, name in enumerate("abbab"):
            await s.client.create(name, keep="sum")
            start = to_message(imports_pb2.Start, run_of(number, random))
            await s.client._router.ask(
                methods.START_IMPORT, imports_pb2.StartImportRequest(leaderboard=name, start=start)
            )
        kept = [s.cluster.state().imports_of(id_).items for id_ in (1, 2)]
        assert [[int(each.id) for each in items] for items in kept] == [[3], [2, 4]]

    run()


@pytest.mark.parametrize(("share", "is_copy"), [(0.2, False), (0.8, True)])
def test_sketches_tell_a_copy_from_chance(share, is_copy):
    for seed in range(100):
        random, shared = Random(seed), int(1_000 * share)
        hashes = [random.getrandbits(32) for _ in range(2_000 - shared)]
        old, new = encode_sketch(hashes[:1_000]), encode_sketch(hashes[-1_000:])
        assert overlap(old, new).is_copy == is_copy
