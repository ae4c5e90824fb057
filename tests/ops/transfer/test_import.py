import gzip
import json
import os
import pty
import signal
import subprocess
from contextlib import suppress
from datetime import UTC, datetime

import pytest

import rankband

COLUMNS = ["--player", "player", "--score", "score"]


def scores(board):
    return {entry.player: entry.score for page in board.scan() for entry in page}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("bo,many,2025-01-01T00:00Z", ", column 'score': 'many' is not a number"),
        ("bo,1.5,2025-01-01T00:00Z", ", column 'score': .*too many digits"),
        ("bo,9223372036854775808,2025-01-01T00:00Z", ", column 'score': .*outside the range"),
        (",1,2025-01-01T00:00Z", ", column 'player': the cell is empty"),
        ("b\x1b[2Jo,1,2025-01-01T00:00Z", ", column 'player': .*control character"),
        ("bo,1,2999-01-01T00:00Z", ", column 'at': .*in the future"),
        ("bo,1,234,2025-01-01T00:00Z", ": expected 3 cells, found 4"),
        ("bo,1", ": expected 3 cells, found 2"),
        ('"b"o,1,2025-01-01T00:00Z', ": cannot be split"),
        ("Total,3,2025-01-01T00:00Z", ", column 'player': 'Total' is the sum.*--no-totals-row"),
    ],
)
def test_bad_row_stops_the_import_unless_skipped(client, name, save, load, row, message):
    board = client.create(name).board()
    at = "2025-01-01T00:00Z"
    path = save(f"Title\nplayer,score,at\nana,1,{at}\n\ncy,2,{at}\n{row}\ndee,4,{at}\n")
    with pytest.raises(rankband.InvalidArgument, match=f"^row 6{message}.*--skip-bad-rows"):
        load(path, at="at")
    assert board.count() == 0

    summary, (complaint,) = load(path, at="at", skip_bad_rows=True)
    assert summary == {"rows": 4, "applied": 3, "duplicates": 0, "skipped": 1, "missed": 0}
    assert "skipped row 6" in complaint
    assert complaint.isprintable()
    assert scores(board) == {"ana": 1, "cy": 2, "dee": 4}


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("a.csv", "", "the file is empty"),
        ("a.csv", "Title\nname;score\nana;1\n", "no column 'player'; the file has 'name', 'score'"),
        ("a.csv", "player,score,score\nana,1,2\n", "2 columns are named 'score'"),
        ("a.csv", 'player,score\n"ana,1\nbo,2\ncy,3\n', "row 2: a quote is never closed"),
        pytest.param("a.csv", "player,score\n" + "a" * 2**20, "row 2 is too long", id="long"),
        ("a.csv.gz", gzip.compress(b"player,score\nana,1\n", mtime=0)[:-9], "cannot read"),
        ("a.jsonl", '{"player": "ana", "points": 1}\n', "no column 'score'"),
        ("a.parquet", "player,score\nana,1\n", "as Parquet"),
        ("a.xls", "", "cannot tell the format"),
        ("a.xlsx", "player,score\nana,1\n", "it is not a workbook"),
        ("a.json", "", "must hold an array"),
        ("a.json", '{"rows": [\n{"player": "ana", "score": 1}\n]}', "must hold an array"),
        ("a.json", '[{"player": "ana", "score": 1}', "after row 1: the array is never closed"),
        ("a.json", '[{"player": "ana", "score": 1} {}]', "after row 1: a comma is missing"),
        ("a.json", '[{"player": "ana", "score": 1},]', "row 2 of the array is not valid JSON"),
        ("a.json", '[{"player": "ana", "score": 1}][]', "goes on after the end"),
        pytest.param("a.json", "[" * 100_000, "row 1 of the array is not valid", id="deep"),
    ],
)
def test_unreadable_file_is_refused_whole(client, name, save, load, file_name, content, message):
    board = client.create(name).board()
    with pytest.raises(rankband.InvalidArgument, match=message):
        load(save(content, file_name), skip_bad_rows=True)
    assert board.count() == 0


@pytest.mark.parametrize(
    ("definition", "options", "message"),
    [
        ({}, {"window": ["all", "daily"]}, "unknown window 'daily'"),
        ({"windows": ["all", "daily"]}, {}, "pass --window"),
        ({}, {"scope": ["region=player"]}, "unknown scope key 'region'"),
        ({"scopes": ["region"], "everyone": False}, {}, "pass --scope"),
        ({"subscores": ["low"]}, {}, "needs --subscore"),
        ({}, {"sheet": "Cup"}, "--sheet is for .xlsx and .ods"),
        ({}, {"name_column": "nick"}, "no column 'nick'"),
        ({}, {"timezone": "Mars"}, "unknown --timezone"),
        ({}, {"encoding": "morse"}, "unknown --encoding"),
    ],
)
def test_wrong_option_is_named(client, name, save, load, definition, options, message):
    client.create(name, **definition)
    with pytest.raises(rankband.InvalidArgument, match=message):
        load(save("player,score\nana,1\n"), **options)


def test_empty_scope_cell_is_no_value(client, name, save, load):
    arena = client.create(name, scopes=["region"])
    load(save("player,score,region\nana,1,NA\nbo,2,\n"), scope=["region=region"])
    assert scores(arena.board()) == {"ana": 1, "bo": 2}
    assert scores(arena.board(scope={"region": "NA"})) == {"ana": 1}


@pytest.mark.parametrize("other", ["ÉU", "éu.", "e\u0301u", "é\uff55", " éu "])
def test_scope_values_that_look_alike_stay_apart_with_a_warning(client, name, save, load, other):
    arena = client.create(name, scopes=["region"])
    rows = [{"player": f"p{n}", "score": 1, "r": r} for n, r in enumerate(["éu", "na", other])]
    _, (warning,) = load(save("\n".join(map(json.dumps, rows)), "a.jsonl"), scope=["region=r"])
    assert f"'region' has both '\\xe9u' and {other!a}" in warning
    assert scores(arena.board(scope={"region": other})) == {"p2": 1}


@pytest.mark.parametrize(("day", "message"), [("01-31", "before"), ("03-01", "after")])
def test_row_outside_an_event_is_found_before_any_is_written(
    client, name, save, load, day, message
):
    starts, ends = datetime(2025, 2, 1, tzinfo=UTC), datetime(2025, 3, 1, tzinfo=UTC)
    board = client.create(name, starts=starts, ends=ends, grace="3650d").board()
    path = save(f"player,score,at\nana,1,2025-02-01\nbo,2,2025-{day}\n")
    with pytest.raises(rankband.InvalidArgument, match=f"^row 3, column 'at': .*is {message} the"):
        load(path, at="at", timezone="UTC")
    assert board.count() == 0


def test_totals_row_of_floats_is_found(client, name, save, load):
    client.create(name, decimals="float")
    with pytest.raises(rankband.InvalidArgument, match=r"^row 4, .*'Total' is the sum"):
        load(save("player,score\nana,0.1\nbo,0.2\nTotal,0.3\n"))


def test_equal_rows_count_but_a_repeated_file_does_not(client, name, save, load):
    board = client.create(name, keep="sum").board()
    monday = "player,score,bonus\nana,1,1\nana,1,1\n"
    load(save(monday))
    assert load(save(monday, "copy.csv"))[0]["duplicates"] == 2
    assert scores(board) == {"ana": 2}
    load(save(monday), score="bonus")
    assert scores(board) == {"ana": 4}
    load(save(monday + "bo,1,1\n"), again=True)
    assert scores(board) == {"ana": 6, "bo": 1}


def test_match_id_repeated_with_another_score(client, name, save, load):
    board = client.create(name, keep="sum").board()
    path = save("player,score,match\nana,1,m\nbo,2,m\nana,1.0,m\nana,5,m\n")
    with pytest.raises(rankband.InvalidArgument, match=r"^row 5: match id 'm'.* in row 2"):
        load(path, match_id="match")
    assert board.count() == 0
    summary, (complaint,) = load(path, match_id="match", skip_bad_rows=True)
    assert summary == {"rows": 4, "applied": 2, "duplicates": 1, "skipped": 1, "missed": 0}
    assert "row 5" in complaint


def test_row_that_only_the_cluster_can_refuse_fails_the_command(client, name, save, load):
    board = client.create(name, keep="sum").board()
    with pytest.raises(rankband.Rejected, match=r"^row 3: .*overflow.*refused 1 of 3 rows"):
        load(save(f"player,score\nana,{2**63 - 1}\nana,1\nbo,1\n"))
    assert scores(board) == {"ana": 2**63 - 1, "bo": 1}


def test_last_row_of_each_player_is_the_latest(client, name, save, load):
    board = client.create(name, keep="latest").board()
    rows = [(f"p{number % 7}", -number) for number in range(30_000)]
    load(save("player,score\n" + "".join(f"{player},{score}\n" for player, score in rows)))
    assert scores(board) == dict(rows)


def test_killed_import_run_again_counts_each_row_once(client, name, save, command):
    board = client.create(name, keep="sum").board()
    path = save("player,score\n" + "".join(f"p{number % 500},1\n" for number in range(100_000)))
    arguments = [*command, "import", name, path, *COLUMNS, "--json"]
    with subprocess.Popen(arguments) as importing:
        while not board.count():
            assert importing.poll() is None
        importing.kill()
    assert importing.returncode == -signal.SIGKILL

    again = subprocess.run(arguments, capture_output=True, check=True)
    summary = json.loads(again.stdout)
    assert 0 < summary["duplicates"] == 100_000 - summary["applied"] < 100_000
    assert again.stderr == b""
    assert scores(board) == {f"p{number}": 200 for number in range(500)}


def test_failure_is_one_line(name, tmp_path, command):
    arguments = [*command, "import", name, tmp_path / "missing.csv", *COLUMNS]
    failed = subprocess.run(arguments, capture_output=True, text=True)
    assert (failed.returncode, failed.stdout) == (1, "")
    assert failed.stderr == "rankband: cannot read 'missing.csv': No such file or directory\n"


def test_terminal_shows_progress(client, name, save, command):
    client.create(name)
    arguments = [*command, "import", name, save("player,score\nana,1\n"), *COLUMNS, "--json"]
    screen, terminal = pty.openpty()
    shown = b""
    with subprocess.Popen(
        arguments, stdout=subprocess.PIPE, stderr=terminal, env={**os.environ, "TERM": "xterm"}
    ) as importing:
        os.close(terminal)
        with open(screen, "rb", buffering=0) as output, suppress(OSError):
            while chunk := output.read(4096):
                shown += chunk
        assert json.load(importing.stdout)["applied"] == 1
    assert b"Importing" in shown
