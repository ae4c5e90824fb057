import asyncio
import csv
import json
import re
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rankband
from rankband_ops.transfer.delimited import guard, unguard
from rankband_ops.transfer.exporting import export_pages

PLAYERS = [
    *["=1+1", "-x", "+1", "@a", "'quoted", "'=1", " ana", "ana ", "' ana'", " ", "a;=1+1"],
    *["007", "NA", 'say "hi"', "a,b|c", "player", "Zoë\u2028", "\ufeffbo"],
]
FILES = ["b.csv", "b.tsv", "b.jsonl", "b.csv.gz", "b.tsv.gz", "b.json.gz", "b.parquet"]


def entries(leaderboard):
    return [entry for page in leaderboard.board().scan() for entry in page]


@pytest.mark.parametrize("decimals", [0, 3, 18])
@pytest.mark.parametrize("file_name", FILES)
def test_export_imports_back_unchanged(client, name, dump, load, file_name, decimals):
    arena, copy = (
        client.create(each, decimals=decimals, subscores=["low"]) for each in (name, f"{name}-copy")
    )
    steps = [1234, -1234, 0, 1, 2**53 + 1, 2**63 - 1, -(2**63)]
    for number, player in enumerate(PLAYERS):
        step = steps[number % len(steps)]
        arena.submit(player, Decimal(step).scaleb(-decimals), subscores=[step])
    load(dump(file_name), into=copy.name, at="at", subscore=["subscore_1"])
    assert len(entries(copy)) == len(PLAYERS)
    assert entries(copy) == entries(arena)


@pytest.mark.parametrize("file_name", ["b.csv", "b.json", "b.parquet"])
def test_floats_and_eight_subscores_import_back_unchanged(client, name, dump, load, file_name):
    decimals = [0, 1, 3, 18, 0, 8, 2, 0]
    arena, copy = (
        client.create(each, decimals="float", subscores=["low"] * 8, subscore_decimals=decimals)
        for each in (name, f"{name}-copy")
    )
    floats = [1.234, 0.1 + 0.2, 0.0, -5e-324, 1.7976931348623157e308, 2.0**63, 1e22]
    for number, score in enumerate(floats):
        subscores = [Decimal(number * 1234).scaleb(-places) for places in decimals]
        arena.submit(f"p{number}", score, subscores=subscores)
    load(dump(file_name), into=copy.name, at="at", subscore=[f"subscore_{n + 1}" for n in range(8)])
    assert [entry.score for entry in entries(copy)] == sorted(floats, reverse=True)
    assert entries(copy) == entries(arena)


@pytest.mark.parametrize("file_name", ["b.csv", "b.json", "b.parquet"])
def test_names_import_back_unchanged(client, name, dump, load, file_name):
    names = {f"{name}-{number}": each for number, each in enumerate([*PLAYERS, None])}
    client.create(name).submit_many([rankband.Submit(player, 1) for player in names])
    client.set_names(names)
    path = dump(file_name, names=True)
    client.set_names(dict.fromkeys(names))
    load(path, name_column="name")
    assert [profile and profile.name for profile in client.profiles(names)] == [*names.values()]


def test_dense_ranks_and_a_name_that_is_a_formula(client, name, dump):
    rows = [rankband.Submit(f"{name}-{n}", score) for n, score in enumerate([9, 5, 5, 1])]
    client.create(name).submit_many(rows)
    client.set_profile(rows[0].player, name="=1+1")
    found = csv.DictReader(dump("b.csv", ties="dense", names=True).read_text().splitlines())
    assert [row["rank"] + row["name"] for row in found] == ["1'=1+1", "2", "2", "3"]


def test_no_workbook_is_written(client, name, dump, tmp_path):
    client.create(name)
    with pytest.raises(rankband.InvalidArgument, match="writes no workbooks"):
        dump("b.xlsx")
    assert not list(tmp_path.iterdir())


def test_player_who_looks_like_a_totals_row_imports_back(client, name, dump, load):
    arena, copy = (client.create(each, order="low") for each in (name, f"{name}-copy"))
    arena.submit_many([rankband.Submit(*row) for row in [("ana", 1), ("bo", 2), ("sum", 3)]])
    load(dump("b.csv"), into=copy.name, at="at", no_totals_row=True)
    assert entries(copy) == entries(arena)


def test_three_decimals_are_not_taken_for_thousands(client, name, dump, load):
    client.create(name, decimals=3).submit("ana", "1.234")
    copy = client.create(f"{name}-copy", decimals=3)
    load(dump("b.csv"), into=copy.name)
    assert copy.board().rank("ana").score == Decimal("1.234")


@pytest.mark.parametrize("separator", ",;")
def test_no_cell_is_a_formula(client, name, dump, separator):
    client.create(name).submit_many([rankband.Submit(player, -5) for player in PLAYERS])
    with dump("b.csv").open(encoding="utf-8", newline="") as file:
        cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
    assert {cell for cell in cells if re.match(r"\s*[-=+@]", cell)} <= {"-5"}


@given(st.text("'\" =-,;a", min_size=1))
def test_guarded_text_survives_trimming(text):
    assert unguard(guard(text).strip()) == text


def test_scope_and_shared_ties_across_pages(client, name, dump):
    arena = client.create(name, scopes=["region"])
    arena.submit("elsewhere", 9)
    eu = {"region": "eu"}
    arena.submit_many([rankband.Submit(f"p{n}", int(n == 0), scope=eu) for n in range(10_050)])
    lines = dump("eu.jsonl", scope=["region=eu"], ties="shared").read_text().splitlines()
    rows = [json.loads(line) for line in lines]
    assert [(row["rank"], row["score"]) for row in rows] == [(1, "1")] + [(2, "0")] * 10_049
    assert len({row["player"] for row in rows}) == 10_050


@pytest.mark.parametrize("file_name", ["b.csv", "b.json", "b.jsonl", "b.parquet"])
def test_empty_board_imports_back_as_no_rows(client, name, dump, load, file_name):
    client.create(name)
    assert load(dump(file_name))[0]["rows"] == 0


@pytest.mark.parametrize("file_name", ["b.csv.gz", "b.parquet"])
def test_failure_midway_leaves_the_old_file_alone(client, name, save, file_name):
    arena = client.create(name)
    arena.submit("ana", 1)
    path, page = save("old", file_name), arena.board().top()

    async def pages():
        yield page
        raise rankband.Unavailable("the node went away")

    with pytest.raises(rankband.Unavailable):
        asyncio.run(export_pages(pages(), arena.definition(), path, lambda *_: None))
    assert list(path.parent.iterdir()) == [path]
    assert path.read_text() == "old"


def test_missing_folder_is_named(client, name, dump):
    client.create(name)
    with pytest.raises(rankband.Error, match=r"cannot write .*No such file or directory"):
        dump("nowhere/b.csv")
