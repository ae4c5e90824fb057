"""The catalog, its edits and what it has dropped, each against a plain model."""

import random
from dataclasses import replace

import numpy as np
import pytest

from rankband import Definition
from rankband.model.boards import leaderboard_prefix
from rankband.model.periods import Timeline
from rankband_coordinator.catalog import leaderboards
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.state import Catalog, ClusterState
from rankband_coordinator.metadata.store import Item, Update
from rankband_node.ledger import record
from rankband_node.ledger.purge_filter import PurgeFilter
from rankband_node.ledger.record import CatalogEdit, Record

DAY_US = 86_400 * 10**6
DAILY = Definition("model", windows=("all", "daily"))


def histories(seed):
    """States, each with the definitions by name that it should have. Names are used again."""
    pick, state, model, next_id = random.Random(seed), ClusterState(), {}, 1
    for revision in range(1, 12):
        items = {}
        for name in pick.sample([f"b{n}" for n in range(80)], pick.choice([1, 2, 50])):
            old, key = model.pop(name, None), records.LEADERBOARDS + name
            items[key] = None
            if pick.random() < 0.7:
                id_ = old.id if old and pick.random() < 0.7 else (next_id := next_id + 1) - 1
                timeline = Timeline(archived_us=pick.randrange(4) * DAY_US)
                model[name] = replace(
                    DAILY, name=name, id=id_, revision=revision, timeline=timeline
                )
                items[key] = Item(leaderboards.record_of(model[name])[key], revision)
        items[records.CATALOG] = Item(records.encode(records.Counter(next_id)), revision)
        state = state.updated(Update(revision, items))
        yield state.catalog, model


def keys_of(next_id):
    spans = [DAILY.schedule.at(0, 0), *(DAILY.schedule.at(1, day * DAY_US) for day in range(4))]
    return [
        (id_, leaderboard_prefix(id_) + span.prefix[3:] + b"\x01mark")
        for id_ in range(1, next_id + 3)
        for span in spans
    ]


@pytest.mark.parametrize("seed", range(3))
def test_a_catalog_that_is_changed_bit_by_bit_has_and_drops_what_it_should(seed):
    for known, model in histories(seed):
        by_id = dict(sorted((each.id, each) for each in model.values()))
        assert (known.by_name, len(known.by_id)) == (model, len(model))
        assert list(known.by_id.items()) == list(by_id.items())
        keys = keys_of(known.next_id)
        assert PurgeFilter(known).spared(np.array([key for _, key in keys])).tolist() == [
            not by_id[id_].schedule.is_gone(key) if id_ in by_id else id_ >= known.next_id
            for id_, key in keys
        ]


@pytest.mark.parametrize("seed", range(3))
def test_pieces_add_up_and_drop_nothing_that_a_later_one_defines(seed, monkeypatch):
    monkeypatch.setattr(record, "_PIECE_BYTES", 5_000)
    logged, pick = Catalog(), random.Random(seed)
    for wanted, _ in histories(seed):
        keys = np.array([key for _, key in keys_of(wanted.next_id)])
        live = [leaderboard_prefix(id_) + b"\x01\x01mark" for id_ in wanted.by_id]
        before = logged.revision
        # Sometimes a new primary takes over halfway, and has a later catalog.
        while logged.revision < wanted.revision and pick.random() < 0.9:
            payload = Record(0, catalog=CatalogEdit.between(logged, wanted)).encode()
            assert len(payload) < 6_000
            logged = Record.decode(payload).catalog.applied_to(logged)
            assert PurgeFilter(logged).spared(np.array(live, np.bytes_)).all()
            if logged.revision == before:
                assert logged.toward == wanted.revision
            else:
                assert logged == wanted
                assert (PurgeFilter(logged).spared(keys) == PurgeFilter(wanted).spared(keys)).all()
