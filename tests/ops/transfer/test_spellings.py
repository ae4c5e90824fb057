"""A file as people save it gives the clean file's result, or a message that says what to pass."""

import gzip
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rankband
from rankband_ops.transfer.numbers import Numbers
from rankband_ops.transfer.times import Times

CLEAN = "player,score\nNA,1200.5\n007,900\nJosé,-3.5\n"
JSON_LINES = (
    '{"player": "NA", "score": 1200.5}\n\n{"Score": "900", "Player": "007"}\n'
    '{"player": "Jos\\u00e9", "score": -35e-1, "more": []}'
)
SAVED = {
    "clean.csv": CLEAN,
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "pipes.CSV": CLEAN.replace(",", "|"),
    "decimal-commas.csv": CLEAN.replace(",", ";").replace(".", ","),
    "windows.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old-mac.csv": CLEAN.replace("\n", "\r"),
    "header-case.csv": CLEAN.replace("player,score", " PLAYER , Score"),
    "title.csv": "sep=,\nScores; by player\nplayer,all\n\n" + CLEAN,
    "empty-rows.csv": CLEAN.replace("\n", "\n\n,\n  \n"),
    "trailing-separator.csv": CLEAN.replace("\n", ",\n").replace("score,", "score"),
    "spaces-and-quotes.csv": 'player, score\n"NA", "1,200.5"\n007 , 900\nJosé, \u22123.5',
    "notes.csv": '"a\nnote",score,player\n"b,\nc",1200.5,NA\n,900,007\n,-3.5,José\n',
    "clean.csv.gz": gzip.compress(CLEAN.encode()),
    "lines.jsonl": JSON_LINES,
    "lines.json": JSON_LINES,
    "array.json": "\ufeff[\r\n" + JSON_LINES.replace("}\n", "},\n").replace(": ", ":\n") + "]\n",
    "lines.jsonl.gz": gzip.compress(JSON_LINES.encode()),
}
EVENING = datetime(2025, 3, 24, 18, 30, tzinfo=UTC)


def scores(leaderboard):
    return [(entry.player, str(entry.score)) for entry in leaderboard.board().top()]


@pytest.mark.parametrize("file_name", SAVED)
def test_saved_another_way_gives_the_same_board(client, name, save, load, file_name):
    arena = client.create(name, decimals=1)
    summary, _ = load(save(SAVED[file_name], file_name))
    assert summary == {"rows": 3, "applied": 3, "duplicates": 0, "skipped": 0, "missed": 0}
    assert scores(arena) == [("NA", "1200.5"), ("007", "900.0"), ("José", "-3.5")]


def test_other_encoding_must_be_named(client, name, save, load):
    arena = client.create(name, decimals=1)
    path = save(CLEAN.encode("cp1252"))
    with pytest.raises(rankband.InvalidArgument, match=r"not utf-8 text.*--encoding"):
        load(path)
    load(path, encoding="cp1252")
    assert arena.board().rank("José").rank == 3


def test_json_numbers_do_not_pass_through_a_float(client, name, save, load):
    arena = client.create(name, decimals=1)
    lines = '{"player": 7, "score": 9007199254740993}\n{"player": 8, "score": 9007199254740992.5}'
    load(save(lines, "big.jsonl"))
    assert scores(arena) == [("7", "9007199254740993.0"), ("8", "9007199254740992.5")]


@pytest.mark.parametrize(
    "score", [pa.array([12.3], pa.float32()), [12.3], [Decimal("12.30")], ["12,3"]]
)
def test_parquet_columns_of_any_fitting_type(client, name, tmp_path, load, score):
    arena = client.create(name, decimals=1, scopes=["year"])
    at = pa.array([EVENING], pa.timestamp("ns", "Asia/Tokyo"))
    columns = {"Player": pa.array(["007"]).dictionary_encode(), "score": score, "at": at, "y": [25]}
    pq.write_table(pa.table(columns), tmp_path / "typed.parquet")
    load(tmp_path / "typed.parquet", at="at", scope=["year=y"])
    (entry,) = arena.board(scope={"year": "25"}).top()
    assert (entry.player, entry.score, entry.at) == ("007", Decimal("12.3"), EVENING)


@pytest.mark.parametrize(
    "text", ["1234.5", "1234,5", "1,234.5", "1.234,50", "1\xa0234,5", "1'234.5", "+1.2345E3"]
)
def test_number_spellings(text):
    assert Decimal(Numbers(None).read(text, 1)) == Decimal("1234.5")


def test_times_are_seconds(client, name, save, load):
    arena = client.create(name, decimals=3, subscores=["low"], subscore_decimals=[1])
    load(save("player,score,lap\na,00:23:11,1:02.5\nb,1:23.456,-0:01\n"), subscore=["lap"])
    assert scores(arena) == [("a", "1391.000"), ("b", "83.456")]
    assert [entry.subscores for entry in arena.board().top()] == [(Decimal("62.5"),), (-1,)]


@pytest.mark.parametrize(
    "rows", ["a;59,123\nb;1:23,456", "a;59.123\nb;1:23.456", "b;1:23.456\na;59,1230"]
)
def test_comma_in_a_time_settles_the_mark_and_a_point_does_not(client, name, save, load, rows):
    arena = client.create(name, decimals=3)
    load(save(f"player;score\n{rows}"))
    assert scores(arena) == [("b", "83.456"), ("a", "59.123")]


def test_parquet_times_and_durations_are_seconds(client, name, tmp_path, load):
    arena = client.create(name, decimals=3, subscores=["low"])
    score, lap = pa.array([83_456 * 10**6], pa.duration("ns")), pa.array([1391], pa.time32("s"))
    pq.write_table(pa.table({"player": ["a"], "score": score, "lap": lap}), tmp_path / "a.parquet")
    load(tmp_path / "a.parquet", subscore=["lap"])
    assert [(e.score, e.subscores) for e in arena.board().top()] == [(Decimal("83.456"), (1391,))]


def test_full_width_digits_are_digits():
    assert Numbers(None).read("\uff0d\uff11\uff12\uff0e\uff15", 1) == "-12.5"


@pytest.mark.parametrize(
    "text",
    [
        "NaN",
        "-",
        ".",
        "1,23,4",
        "12 pts",
        "1_000",
        "1 2",
        "(5)",
        "10²",
        "1:60",
        "1:2",
        "1:00:00:00",
        ":30",
    ],
)
def test_what_is_no_number(text):
    with pytest.raises(rankband.InvalidArgument, match="is not a number"):
        Numbers(None).read(text, 1)


@pytest.mark.parametrize(
    "cell",
    [
        "2025-03-24T18:30:00Z",
        "2025-03-25 00:00:00+0530",
        "2025-03-24 18:30:00 UTC",
        "2025/3/24 19:30",
        "24.03.2025 19:30:00,0",
        "3/24/25 7:30 pm",
        "24-Mar-2025 19:30",
        "Monday, March 24th, 2025 at 7:30PM",
        "Mon, 24 Mar 2025 18:30:00 GMT",
        "Mon Mar 24 2025 14:30:00 GMT-0400 (Eastern Daylight Time)",
        "Mon Mar 24 18:30:00 UTC 2025",
        "Mon Mar 24 19:30:00 2025",
        "3/24/2025 7:30:00\u202fp.m.",
        "2025-03-24 20:30 UTC+2",
        "25 Mar 2025 00:00 GMT+5:30",
        "1742841000",
        1742841000000,
        Decimal("1742841000.0"),
    ],
)
def test_time_spellings(cell):
    assert Times(None, "Europe/Paris").read(cell) == EVENING


@pytest.mark.parametrize(
    "cell",
    [
        "45740",
        "202503241830",
        "2025-02-30",
        "24.03.2025 13:00 PM",
        "2025-03-24 18:30 CST",
        "2025-03-24 18:30 (CST)",
        "2025-03-24 18:30 0100",
        "Mon Mar 24 18:30:00 CST 2025",
    ],
)
def test_what_is_no_time(cell):
    with pytest.raises(rankband.InvalidArgument, match="is not a time"):
        Times(None, "UTC").read(cell)


def test_september_may_have_four_letters():
    assert Times(None, "UTC").read("4 Sept 2025") == datetime(2025, 9, 4, tzinfo=UTC)


@pytest.mark.parametrize("rounded", ["7.65612E+16", "7,65612E+16"])
def test_ids_that_a_spreadsheet_rounded_get_a_warning(client, name, save, load, rounded):
    arena = client.create(name)
    _, (warning,) = load(save(f"player;score\nE+1;3\n{rounded};2\n{rounded};1\n"))
    assert f"player '{rounded}' looks like a long id that a spreadsheet has rounded" in warning
    assert scores(arena) == [("E+1", "3"), (rounded, "2")]


def test_day_number_of_a_spreadsheet_is_named():
    with pytest.raises(rankband.InvalidArgument, match="format the column as dates"):
        Times(None, "UTC").read("45740.7708333333")


def test_local_time_that_a_clock_change_skips_is_bad():
    with pytest.raises(rankband.InvalidArgument, match=r"clock change.*skips"):
        Times(None, "Europe/Paris", "first").read("2025-03-30 02:30")


@pytest.mark.parametrize(("which", "hour"), [("first", 0), ("second", 1)])
def test_repeated_hour_is_settled_by_its_flag(client, name, save, load, which, hour):
    board, path = client.create(name).board(), save("player,score,at\nana,1,2025-10-26 02:30\n")
    with pytest.raises(rankband.InvalidArgument, match=r"row 2, column 'at'.*--repeated-hour"):
        load(path, at="at", timezone="Europe/Paris", skip_bad_rows=True)
    load(path, at="at", timezone="Europe/Paris", repeated_hour=which)
    assert board.rank("ana").at == datetime(2025, 10, 26, hour, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("row", "message", "flags"),
    [
        ("1,234;2025-04-03T00:00Z", "'score'.*--decimal-mark", {"decimal_mark": "point"}),
        ("1.234;2025-04-03T00:00Z", "'score'.*--decimal-mark", {"decimal_mark": "comma"}),
        ("1234;03/04/2025 0:00Z", "'at'.*--date-order", {"date_order": "dmy"}),
        ("1234;25/04/03 0:00Z", "'at'.*--date-order", {"date_order": "ymd"}),
        ("1234;2025-04-03 02:00", "'at'.*--timezone", {"timezone": "Europe/Paris"}),
    ],
)
def test_ambiguous_cell_is_never_guessed_or_skipped(client, name, save, load, row, message, flags):
    board = client.create(name).board()
    path = save(f"player;score;at\nbo;1;2025-01-01T00:00Z\nana;{row}\n")
    with pytest.raises(rankband.InvalidArgument, match=f"row 3, column {message}"):
        load(path, at="at", skip_bad_rows=True)
    assert board.count() == 0
    load(path, at="at", **flags)
    ana = board.rank("ana")
    assert (ana.score, ana.at) == (1234, datetime(2025, 4, 3, tzinfo=UTC))


def test_later_row_settles_an_earlier_one(client, name, save, load):
    board = client.create(name, decimals=3).board()
    path = save("player;score;at\nana;1.234;03/04/2025\nbo;0,5;24/03/2025\n")
    load(path, at="at", timezone="UTC")
    ana = board.rank("ana")
    assert (ana.score, ana.at) == (1234, datetime(2025, 4, 3, tzinfo=UTC))


def test_file_that_mixes_decimal_marks_is_refused(client, name, save, load):
    client.create(name, decimals=1)
    with pytest.raises(rankband.InvalidArgument, match=r"row 3.*'2,5' does not agree with '1.5'"):
        load(save("player;score\nana;1.5\nbo;2,5\n"))
