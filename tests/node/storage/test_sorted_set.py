import bisect
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rankband.transport.messages import unpack_keys
from rankband_node.storage.sorted_set import Level, SortedSet, View, level
from rankband_node.storage.sorted_set.merge import merge
from rankband_node.storage.sorted_set.runs import width_class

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
    assert view.places(probes) == view.count_below(np.array(probes)).tolist()
    assert [view.place_of_bound(p) for p in probes * 2] == view.places(probes) * 2
    start, end = sorted([random_key(pick), pick.choice([random_key(pick), END])])
    inside, take = [key for key in expected if start <= key < end], pick.randint(1, 12)
    assert view.walk(start, end, take).tolist() == inside[:take]
    assert view.walk(start, end, take, backward=True).tolist() == inside[-take:]
    assert view.keys(start, end, take) == inside[:take]
    assert view.keys(start, end, take, backward=True) == inside[-take:]
    skip = pick.randint(0, len(inside) + 1)
    assert view.walk(view.skip(start, end, skip), end, 2).tolist() == inside[skip : skip + 2]


@pytest.fixture(params=[0, 128], ids=["as arrays", "as lists"])
def _either_way(request, monkeypatch):
    monkeypatch.setattr(level, "FEW_KEYS", request.param)


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize("seed", range(6))
def test_random_changes_agree_with_sorted(seed):
    pick, head_keys = random.Random(seed), [4, 100][seed % 2]
    keys, model, merges, pinned = SortedSet(head_keys, level_growth=2), set(), [], []
    for _ in range(250):
        added = {random_key(pick) for _ in range(pick.choice([0, 1, 1, 12]))} - model
        removed = pick.sample(sorted(model), min(len(model), pick.choice([0, 1, 1, 8])))
        keys.apply(Level.unpack(Level.of(sorted(added), removed).pack()))
        model = model - set(removed) | added
        if levels := keys.begin_merge():
            merges.append(levels)
        if merges and pick.random() < 0.7:  # Merges end late, and in any order.
            levels = merges.pop(pick.randrange(len(merges)))
            keys.end_merge(levels, merge(levels, chunk_keys=3) if pick.random() < 0.9 else None)
        check(keys.view(), sorted(model), pick)
        if not pinned or pick.random() < 0.3:  # Otherwise the head is changed in place.
            pinned.append((keys.view(), sorted(model)))
        check(*pick.choice(pinned), pick)


@pytest.mark.usefixtures("_either_way")
def test_a_level_is_split_at_its_bounds_and_each_run_keeps_to_one_class_of_width():
    pick = random.Random(0)
    for _ in range(100):
        added, removed, bounds = (sorted({random_key(pick) for _ in range(8)}) for _ in range(3))
        whole = Level.of(added, removed)
        parts = {number: part.sides() for number, part in whole.split(bounds).items()}
        for side, keys in enumerate((added, removed)):
            homes = [(n, key) for n in sorted(parts) for key in parts[n][side]]
            assert homes == [(bisect.bisect_right(bounds, key), key) for key in keys]
        for run in whole.pack():
            classes = {width_class(len(key)) for key in unpack_keys(run.keys).tolist()}
            assert classes == {width_class(run.keys.width)}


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
        prefixes, view = [name + b"\x01" for name in model], rows.view()
        assert [view.find([prefix])[0] for prefix in prefixes] == list(model.values())
        for times in (1, 100):
            assert view.find(prefixes * times) == list(model.values()) * times


@pytest.mark.parametrize("count", [65_535, 65_536, 100_001])
def test_a_guided_search_agrees_with_bisect(count):
    pick = random.Random(count)
    keys = sorted(pick.randbytes(2) + b"\x01" for _ in range(count))
    probes = [b"\x00", END[:3], keys[0], keys[-1], *pick.sample(keys, 200)]
    probes += [pick.randbytes(2) + b"\x02" for _ in range(200)]
    counts = View([Level.of(keys)]).count_below(np.array(probes))
    assert counts.tolist() == [bisect.bisect_left(keys, probe) for probe in probes]


@pytest.mark.usefixtures("_either_way")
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
    assert view.walk(b"0", b"1", 12).tolist() == view.keys(b"0", b"1", 12) == left[:12]


@pytest.mark.parametrize("times", [63, 64, 500])
def test_skip_gets_past_a_key_that_came_and_went_many_times(times):
    keys = [b"a", b"b", b"c", b"d"]
    for stays in (keys, [b"a", b"c", b"d"]):
        view = View([Level.of([*stays, *[b"b"] * times], [b"b"] * times)])
        for index in range(1, len(stays)):
            assert view.skip(b"a", b"z", index) == stays[index]
        assert view.keys(b"a", b"z", 3) == stays[:3]
        assert view.keys(b"a", b"z", 3, backward=True) == stays[-3:]


def test_one_long_key_does_not_widen_the_others():
    short = [b"%030d" % number for number in range(1000)]
    merged = merge([Level.of(short[::2]), Level.of([*short[1::2], b"9" * 150])], chunk_keys=64)
    assert merged.nbytes == 30 * 1000 + 150


def test_levels_stay_few():
    keys = SortedSet(head_keys=8, level_growth=4)
    for number in range(5_000):
        keys.apply(Level.of([b"%d" % number]))
        while levels := keys.begin_merge():
            keys.end_merge(levels, merge(levels, chunk_keys=1024))
        assert len(keys.levels) <= 5
