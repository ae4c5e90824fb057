import bisect
import doctest
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rankband_node.sorted_set import Level, SortedSet, View, sorted_set
from rankband_node.sorted_set.merge import merge

END = b"\xff" * 200


def random_key(pick):
    length = pick.choice([0, 1, 2, 2, 3, 50, 120])
    return (
        bytes(pick.choices(b"\x00\x01a\xff", k=length))
        + b"\x02"
        + pick.choice([b"", b"a", b"\xff"])
    )


def check(view, expected, pick):
    assert view.size == len(expected)
    probes = [random_key(pick) for _ in range(5)]
    assert view.count_below(np.array(probes)).tolist() == [
        bisect.bisect_left(expected, p) for p in probes
    ]
    start, end = sorted([random_key(pick), pick.choice([random_key(pick), END])])
    inside, take = [key for key in expected if start <= key < end], pick.randint(1, 12)
    assert view.walk(start, end, take).tolist() == inside[:take]
    assert view.walk(start, end, take, backward=True).tolist() == inside[-take:]
    skip = pick.randint(0, len(inside) + 1)
    assert view.walk(view.skip(start, end, skip), end, 2).tolist() == inside[skip : skip + 2]


@pytest.mark.parametrize("seed", range(10))
def test_random_changes_agree_with_sorted(seed):
    pick = random.Random(seed)
    keys, model, merges, pinned = SortedSet(head_keys=4, level_growth=2), set(), [], []
    for _ in range(250):
        added = {random_key(pick) for _ in range(pick.choice([0, 1, 1, 12]))} - model
        removed = pick.sample(sorted(model), min(len(model), pick.choice([0, 1, 1, 8])))
        keys.apply(Level.of(sorted(added), removed))
        model = model - set(removed) | added
        if levels := keys.begin_merge():
            merges.append(levels)
        if merges and pick.random() < 0.7:  # Merges end late, and in any order.
            levels = merges.pop(pick.randrange(len(merges)))
            keys.end_merge(levels, merge(levels, chunk_keys=3) if pick.random() < 0.9 else None)
        pinned.append((keys.view(), sorted(model)))
        check(*pinned[-1], pick)
        check(*pick.choice(pinned), pick)


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.sampled_from([b"a", b"ab", b"b" * 60]), st.integers(0, 3)), max_size=30)
)
def test_find_gives_the_newest_row_of_each_prefix(writes):
    rows, model = SortedSet(head_keys=2, level_growth=2), {}
    for name, size in writes:
        old, new = model.get(name), size and name + b"\x01" + b"\x00v" * size * 20
        rows.apply(
            Level.of([new] if new and new != old else [], [old] if old and new != old else [])
        )
        model[name] = new or b""
        if len(rows.levels) > 3 and (levels := rows.begin_merge()):
            rows.end_merge(levels, merge(levels, chunk_keys=2))
        assert rows.view().find([name + b"\x01" for name in model]) == list(model.values())


@pytest.mark.parametrize("count", [65_535, 65_536, 100_001])
def test_a_guided_search_agrees_with_bisect(count):
    pick = random.Random(count)
    keys = sorted(pick.randbytes(2) + b"\x01" for _ in range(count))
    probes = [b"\x00", END[:3], keys[0], keys[-1], *pick.sample(keys, 200)]
    probes += [pick.randbytes(2) + b"\x02" for _ in range(200)]
    counts = View([Level.of(keys)]).count_below(np.array(probes))
    assert counts.tolist() == [bisect.bisect_left(keys, probe) for probe in probes]


def test_find_sees_a_removal_that_was_merged_with_replacements():
    first = Level.of([b"a=1", b"b=1"])
    replacing = Level.of([b"a=2"], [b"a=1"], replaced=True)
    removing = Level.of([], [b"b=1"])
    for newer in ([replacing, removing], [merge([replacing, removing], chunk_keys=4)]):
        assert View([first, *newer]).find([b"a=", b"b="]) == [b"a=2", b""]


def test_changes_add_up_in_any_order():
    copied, removed, added_again = Level.of([b"k"]), Level.of(removed=[b"k"]), Level.of([b"k"])
    twice = merge([added_again, copied], chunk_keys=1)
    assert View([removed, twice]).walk(b"a", b"z", 5).tolist() == [b"k"]
    assert View([merge([removed, twice], chunk_keys=1)]).size == 1


def test_skip_finds_any_place_among_many_removed_keys():
    keys = [b"%06d" % number for number in range(50_000)]
    left = keys[:10] + keys[30_000::7]
    view = View([Level.of(keys), Level.of(removed=sorted(set(keys) - set(left)))])
    for index in (1, 9, 10, 11, 2_000, len(left) - 1):
        assert view.skip(b"0", b"1", index) == left[index]
    assert view.walk(b"0", b"1", 12).tolist() == left[:12]


@pytest.mark.parametrize("times", [63, 64, 500])
def test_skip_gets_past_a_key_that_came_and_went_many_times(times):
    keys = [b"a", b"b", b"c", b"d"]
    for stays in (keys, [b"a", b"c", b"d"]):
        view = View([Level.of([*stays, *[b"b"] * times], [b"b"] * times)])
        for index in range(1, len(stays)):
            assert view.skip(b"a", b"z", index) == stays[index]


def test_one_long_key_does_not_widen_the_others():
    short = [b"%030d" % number for number in range(1000)]
    level = merge([Level.of(short[::2]), Level.of([*short[1::2], b"9" * 150])], chunk_keys=64)
    assert level.nbytes == 30 * 1000 + 150


def test_levels_stay_few():
    keys = SortedSet(head_keys=8, level_growth=4)
    for number in range(5_000):
        keys.apply(Level.of([b"%d" % number]))
        while levels := keys.begin_merge():
            keys.end_merge(levels, merge(levels, chunk_keys=1024))
        assert len(keys.levels) <= 5


def test_the_example_in_the_docstring_runs():
    assert doctest.testmod(sorted_set) == (0, 4)
