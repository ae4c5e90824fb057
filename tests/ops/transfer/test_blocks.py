"""Reading by columns and chunks gives what reading cell by cell would."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from rankband.errors import InvalidArgument
from rankband.model.definition import Definition
from rankband_ops.transfer import source
from rankband_ops.transfer.numbers import Numbers
from rankband_ops.transfer.submits import Submits
from rankband_ops.transfer.table import Block, Columns
from rankband_ops.transfer.times import Times

EDGES = [2**63 - 1, 2**63, -(2**63), -(2**63) - 1, 2**63 // 100 + 1]
IDS = st.text("a\x01\x85\né\ud800", max_size=2) | st.sampled_from(["é" * 64, "é" * 65, 7, True])
SCORES = (
    st.text("019-.,_\n \u0663", max_size=5)
    | st.from_regex(r"-?[0-9]{1,3}\.[0-9]{1,3}", fullmatch=True)
    | st.sampled_from([*EDGES, *map(str, EDGES), True, None, 1.5])
)


def outcome(players, scores, decimals):
    """The first row's values, or why it is bad."""
    definition = Definition(name="any", decimals=decimals)
    submits = Submits(definition, Columns("p", "s"), Numbers("point"), Times(None, None))
    (block,) = submits.checked([Block(range(len(players)), [players, scores])])
    return (
        [column[0] for column in block.columns]
        if 0 in block.numbers
        else (block.bad[0].column, str(block.bad[0].error))
    )


@given(IDS, SCORES, st.sampled_from([0, 2]))
@example("a\x01a", "1", 0)
@example("a", "1\n2", 0)
@example("a", "-0.5", 2)
@example("a", "0.125", 2)
@example("a", 2**63 // 100 + 1, 2)
def test_plain_column_is_read_like_one_with_an_odd_cell(player, score, decimals):
    assert outcome([player], [score], decimals) == outcome([player, None], [score, None], decimals)


@pytest.mark.parametrize("characters", [1, 2, 3, 7, 50, 2**15])
def test_rows_do_not_depend_on_where_chunks_end(save, monkeypatch, characters):
    monkeypatch.setattr(source, "CHUNK_CHARACTERS", characters)
    lines = 'ana,1,\r\n"bo",2,"a\r\n\r\nb"\r\n,,\r\n"c"y,3,\r\ndee,4\r\n\ufeffed,5,\r'
    blocks = list(source.FileSource(save("p,s,note\n" + lines * 30)).blocks(["s", "p"]))
    good = [row for b in blocks for row in zip(b.numbers, *b.columns, strict=True)]
    starts = range(2, 2 + 8 * 30, 8)
    assert good == [
        row for n in starts for row in [(n, "1", "ana"), (n + 1, "2", "bo"), (n + 7, "5", "ed")]
    ]
    assert [row.number for b in blocks for row in b.bad] == [n + k for n in starts for k in (5, 6)]


@pytest.mark.parametrize("characters", [22, 23, 37, 2**20])
def test_items_of_an_array_do_not_depend_on_where_pieces_end(save, monkeypatch, characters):
    monkeypatch.setattr(source, "LINE_CHARACTERS", characters)
    items = '{"p": "],", "s": 123},' + " " * 50 + "1234567,\n"
    blocks = list(source.FileSource(save(f"[{items * 600}{{}}]", "a.json")).blocks(["s", "p"]))
    good = [row for b in blocks for row in zip(b.numbers, *b.columns, strict=True)]
    assert good == [*((n, 123, "],") for n in range(1, 1200, 2)), (1201, None, None)]
    assert [row.number for b in blocks for row in b.bad] == list(range(2, 1201, 2))


def test_totals_row_is_found_after_many_blocks(client, name, save, load):
    client.create(name)
    path = save("player,score\n" + "ana,2\n" * 12_000 + "Total,24000\n")
    with pytest.raises(InvalidArgument, match=r"^row 12002, column 'player': 'Total' is the sum"):
        load(path)
