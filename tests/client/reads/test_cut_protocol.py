"""The cut protocol by itself, without an event loop."""

from random import Random
from typing import NamedTuple

from rankband.model.cut import Cut
from rankband.model.map import Band
from rankband.reads.cut_protocol import CutProtocol, Probes


class Answer(NamedTuple):
    cut: tuple
    exact: bool = True
    cut_off: bool = False


def protocol():
    return CutProtocol(Cut("", (5, 5)))


def test_the_first_lookup_of_a_partition_fixes_its_position():
    read = protocol()
    assert read.lookup_at(0) == (5, False)
    read.looked_up(0, 8)
    read.looked_up(0, 9)
    assert (read.lookup_at(0), read.lookup_at(1)) == ((8, True), (5, False))
    assert read.count_at() == (8, 5)


def test_the_first_count_fixes_every_position():
    read = protocol()
    read.counted((6, 7), [Answer((6, 7))])
    read.looked_up(1, 9)
    assert (read.lookup_at(1), read.count_at(), read.exact) == ((7, True), (6, 7), True)
    assert not read.needs_lead(is_free=True, is_fresh=False)


def test_a_lead_is_asked_only_for_open_positions_and_if_it_is_free_or_needed():
    read = protocol()
    assert read.needs_lead(is_free=True, is_fresh=True)
    assert read.needs_lead(is_free=False, is_fresh=False)
    assert not read.needs_lead(is_free=False, is_fresh=True)
    read.looked_up(0, 5)
    read.looked_up(1, 5)
    assert not read.needs_lead(is_free=True, is_fresh=False)


def test_the_others_wait_for_what_a_lead_lacks_only_if_its_feed_is_broken():
    assert CutProtocol.after_lead((5, 5), Answer((7, 3), False)) == (7, 3)
    assert CutProtocol.after_lead((5, 5), Answer((7, 3), False, cut_off=True)) == (7, 5)


def test_a_read_that_has_missed_its_cut_stays_inexact_and_does_not_wait_again():
    read = protocol()
    read.counted((5, 5), [Answer((5, 2), exact=False), Answer((4, 3), exact=False)])
    assert (read.count_at(), read.lookup_at(0)) == ((5, 3), (5, False))
    read.counted((5, 3), [Answer((5, 3))])
    assert (read.exact, read.cut.positions) == (False, (5, 5))


def test_counts_of_bands_add_up_to_places_on_the_board():
    for seed in range(200):
        random = Random(seed)
        keys, wanted = ([random.randbytes(1) for _ in range(size)] for size in (30, 8))
        starts = sorted({b"", *(random.randbytes(1) for _ in range(random.randrange(5)))})
        ends = [*starts[1:], b"\xff\xff"]
        bands = [Band(0, start, end, ()) for start, end in zip(starts, ends, strict=True)]
        own = [[key for key in keys if band.start <= key < band.end] for band in bands]
        probes = Probes(bands, wanted)
        answers = [
            (
                indexes,
                [len(own[n]) for n in indexes],
                [sum(key < probe for key in own[n]) for n in indexes for probe in probes.shares[n]],
            )
            for indexes in (range(1, len(bands), 2), range(0, len(bands), 2))
            if indexes
        ]
        assert probes.add_up(answers) == [sum(key < probe for key in keys) for probe in wanted]
