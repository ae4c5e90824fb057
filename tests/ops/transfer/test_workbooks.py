"""Workbooks: .xlsx as XlsxWriter saves it, and .ods in the words of LibreOffice."""

import zipfile
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from random import Random

import pytest
import xlsxwriter

import rankband
from rankband_ops.transfer import workbooks
from rankband_ops.transfer.source import FileSource
from tests.fuzz.mutations import check_clear, spoil_bytes

FORMATS = {time: "h:mm:ss.000", timedelta: "[h]:mm:ss", datetime: "dd.mm.yyyy hh:mm"}
EVENING = datetime(2025, 3, 24, 18, 30, tzinfo=UTC)
HEADER = ["player", "score"]
OPEN_DOCUMENT = "urn:oasis:names:tc:opendocument:xmlns"

both = pytest.mark.parametrize("suffix", [".xlsx", ".ods"])


def write_xlsx(path, sheets):
    """A cell that is a pair is a formula, and the value that it had."""
    with xlsxwriter.Workbook(path, {"remove_timezone": True}) as book:
        formats = {kind: book.add_format({"num_format": each}) for kind, each in FORMATS.items()}
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for row, cells in enumerate(rows):
                for column, cell in enumerate(cells):
                    if isinstance(cell, tuple):
                        sheet.write_formula(row, column, cell[0], None, cell[1])
                    else:
                        sheet.write(row, column, cell, formats.get(type(cell)))


def ods_cell(cell):
    def typed(kind, attribute, value, more=""):
        attributes = f'office:value-type="{kind}" office:{attribute}="{value}" {more}'
        return f"<table:table-cell {attributes}><text:p>{cell}</text:p></table:table-cell>"

    match cell:
        case (_, str(cell)):
            return typed("string", "string-value", "", 'calcext:value-type="error"')
        case (formula, cell):
            return typed("float", "value", cell, f'table:formula="of:{formula}"')
        case str():
            return typed("string", "string-value", cell)
        case time():
            return typed("time", "time-value", f"{cell:PT%HH%MM%S.%fS}")
        case timedelta():
            return typed("time", "time-value", f"PT{cell // timedelta(hours=1)}H00M00S")
        case datetime():
            return typed("date", "date-value", f"{cell:%Y-%m-%dT%H:%M:%S}")
    return "<table:table-cell/>" if cell is None else typed("float", "value", cell)


def write_ods(path, sheets, row_attributes=""):
    tables = "".join(
        f'<table:table table:name="{name}">'
        + "".join(
            f"<table:table-row {row_attributes}>{''.join(map(ods_cell, cells or [None]))}"
            "</table:table-row>"
            for cells in rows
        )
        + "</table:table>"
        for name, rows in sheets.items()
    )
    spaces = (f'xmlns:{each}="{OPEN_DOCUMENT}:{each}:1.0"' for each in ("office", "table", "text"))
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {" ".join(spaces)} xmlns:calcext="calcext"><office:body>'
            f"<office:spreadsheet>{tables}</office:spreadsheet></office:body>"
            "</office:document-content>",
        )


@pytest.fixture
def book(tmp_path):
    def book(suffix, **sheets):
        (write_ods if suffix == ".ods" else write_xlsx)(path := tmp_path / f"a{suffix}", sheets)
        return path

    return book


def scores(leaderboard):
    return {entry.player: entry.score for entry in leaderboard.board().top()}


def test_table_is_the_same_as_an_array_and_under_a_title(client, name, save, book, load):
    arena = client.create(name, keep="sum")
    load(save('[{"p": "a", "s": 5}]', "a.json"), player="p", score="s")
    assert scores(arena) == {"a": 5}
    summary, _ = load(book(".xlsx", Cup=[["Cup"], ["p", "s"], ["a", 5]]), player="p", score="s")
    assert (summary["duplicates"], scores(arena)) == (1, {"a": 5})


@both
def test_cells_mean_what_they_show(client, name, book, load, suffix):
    arena = client.create(name, decimals=3, scopes=["year"])
    rows = [
        (1007, time(0, 23, 11)),
        ("007", time(0, 1, 23, 456_000)),
        (" ana ", timedelta(hours=36)),
        ("bo", ("=0.1+0.2", 0.1 + 0.2)),
        ("cy", "1:02,5"),
    ]
    table = [[None, player, score, EVENING, 2025, ("=1/0", "#DIV/0!")] for player, score in rows]
    top = [[], ["Score"], [], [None, " Player", "SCORE", "at", 2025], []]
    path = book(suffix, Empty=[], Notes=[["player", "note"]], Cup=[*top, *table, [" "]])
    load(path, at="at", timezone="UTC", scope=["year=2025"])
    expected = {"1007": "1391", "007": "83.456", "ana": "129600", "bo": "0.3", "cy": "62.5"}
    assert scores(arena) == {player: Decimal(score) for player, score in expected.items()}
    assert [entry.at for entry in arena.board(scope={"year": "2025"}).top()] == [EVENING] * 5


def test_time_of_over_a_day_in_a_clock_format(client, name, book, load, monkeypatch):
    monkeypatch.setitem(FORMATS, timedelta, "h:mm:ss")
    arena = client.create(name)
    load(book(".xlsx", Cup=[HEADER, ["a", timedelta(hours=36)], ["b", timedelta(hours=24)]]))
    assert scores(arena) == {"a": 129_600, "b": 86_400}


@both
def test_bad_cells_are_named_by_their_rows(client, name, book, load, suffix):
    arena = client.create(name)
    rows = [["a", ("=1/0", "#DIV/0!")], [76561198000000001, 1], ["c", EVENING], ["d"], ["e", 1]]
    _, complaints = load(book(suffix, Cup=[[], HEADER, *rows]), skip_bad_rows=True)
    assert scores(arena) == {"e": 1}
    expected = [
        "row 3, column 'score': the cell holds the error '#DIV/0!'",
        "row 4, column 'player': a player id must be text or a whole number",
        "row 5, column 'score': '2025-03-24T18:30:00' is not a number",
        "row 6, column 'score': the cell is empty",
    ]
    for part, complaint in zip(expected, complaints, strict=True):
        assert part in complaint


def test_sheet_is_chosen_if_several_have_the_columns(client, name, book, load):
    arena = client.create(name, keep="sum")
    path = book(".xlsx", May=[HEADER, ["a", 1]], June=[HEADER, ["a", 2]])
    with pytest.raises(rankband.InvalidArgument, match=r"sheets 'May', 'June' .*--sheet NAME"):
        load(path)
    with pytest.raises(rankband.InvalidArgument, match=r"no sheet 'July'.* has 'May', 'June'"):
        load(path, sheet="July")
    assert [load(path, sheet=each)[0]["applied"] for each in ("May", "June", "may")] == [1, 1, 0]
    assert scores(arena) == {"a": 3}


@pytest.mark.parametrize("corner", ["F1000000", "BZ1000000", "XFD1048576"])
def test_small_file_that_spans_too_many_cells_is_refused(tmp_path, corner):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        (sheet := book.add_worksheet()).write_row("A1", HEADER)
        sheet.write(corner, 1)
    with pytest.raises(rankband.InvalidArgument, match=r"too large: .* 5,000,000 cells"):
        FileSource(path)


def test_small_file_that_repeats_too_many_cells_is_refused(tmp_path):
    write_ods(path := tmp_path / "a.ods", {"A": [[1] * 90]}, 'table:number-rows-repeated="60000"')
    with pytest.raises(rankband.InvalidArgument, match="too large"):
        FileSource(path)


def test_file_that_unpacks_to_too_much_is_not_opened(book, monkeypatch):
    path = book(".xlsx", Cup=[["a" * 30_000]])
    monkeypatch.setattr(workbooks, "UNPACKED_BYTES", 2 * path.stat().st_size)
    with pytest.raises(rankband.InvalidArgument, match="too large: it unpacks"):
        FileSource(path)


@both
def test_spoiled_workbook_is_read_or_named(book, suffix):
    random, path = Random(0), book(suffix, Cup=[HEADER, ["a", time(1)]])
    good = path.read_bytes()
    for _ in range(5):
        path.write_bytes(spoil_bytes(random, good))
        try:
            list(FileSource(path).blocks(HEADER))
        except rankband.InvalidArgument as error:
            check_clear(error)
