import random

import numpy as np
import pytest

from rankband.model.periods import period_prefix
from rankband_node.ledger.period_index import blocks_of, codes_of
from rankband_node.storage.sorted_set import Level, View

ALL_TIME = [bytes([0, n, 0, 1]) for n in range(1, 4)]
DAYS = [bytes([0, 1, n % 2, 2, 0, n // 3, 1, n % 3]) for n in range(30)]


@pytest.mark.parametrize("block_rows", [1, 7, 100, 65_536])
def test_blocks_give_the_rows_of_common_rare_and_absent_periods(block_rows):
    pick, periods = random.Random(block_rows), [*ALL_TIME, *DAYS]
    rows = {
        (b"p%d" % pick.randrange(99)).ljust(pick.choice([1, 1, 128]), b"x")
        + b"\x01"
        + pick.choice(pick.choice([periods[:-2], periods[2:4]]))
        + pick.choice([b"\x01\x01", b"\x02eu\x01data\x01"])
        for _ in range(400)
    }
    blocks = list(blocks_of(View([Level.of(list(rows))]), block_rows))
    for wanted in (ALL_TIME[:1], DAYS[:1], DAYS[-1:], pick.sample(periods, 9), periods):
        expected = [row for row in rows if period_prefix(row.partition(b"\x01")[2]) in wanted]
        found = [block.rows_in(codes_of(wanted)).tolist() for block in blocks]
        assert sorted(row for part in found for row in part) == sorted(expected)
        assert found == list(map(sorted, found))
        assert [block.counts(codes_of(wanted)).sum() for block in blocks] == list(map(len, found))


def test_a_block_of_the_widest_rows_fits_in_a_message():
    rows = [b"%05d\x01" % n + ALL_TIME[0] + b"\x01" * 1026 for n in range(9_000)]
    blocks = list(blocks_of(View([Level.of(rows)]), 65_536))
    assert max(block.rows.nbytes for block in blocks) <= 4 * 2**20
    assert np.concatenate([block.rows for block in blocks]).tolist() == rows
