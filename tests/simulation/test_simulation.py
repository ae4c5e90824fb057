"""Seeded faults against the real nodes, and proof that the checker sees planted bugs."""

import itertools
import logging
import os
import subprocess
import sys

import pytest

from rankband import aio
from rankband.errors import Retry
from rankband.transport import Router
from rankband_coordinator.placement import failover
from rankband_node.api.internal.reads import ReadService
from rankband_node.clock.service import TimeService
from rankband_node.leagues.counter import Counter
from rankband_node.ledger import evaluate, homes, primary, roster
from rankband_node.replication import lead
from rankband_node.replication.machine import catch_up, in_sync, recovery
from rankband_node.teams.feed import Feed
from rankband_protos.internal import methods
from tests.simulation.faults import Faults, play_in_clubs, run_seed
from tests.support.checker import Violation


@pytest.fixture(autouse=True)
def _quiet(caplog):
    caplog.set_level(logging.CRITICAL)


@pytest.mark.parametrize("seed", range(60))
def test_the_promises_hold_and_the_cluster_recovers(seed):
    totals = run_seed(seed)
    assert totals["acknowledged"] > 0
    assert totals["exact"] > 0


def test_a_cancelled_submit_that_commits_during_the_last_reads_is_no_violation():
    assert run_seed(3293)["acknowledged"] > 0


def test_a_seed_replays_exactly_in_another_process():
    program = "from tests.simulation.faults import run_seed; print([run_seed(s) for s in range(2)])"
    outputs = {
        subprocess.run(
            [sys.executable, "-c", program],
            env={**os.environ, "PYTHONHASHSEED": hash_seed},
            capture_output=True,
            check=True,
        ).stdout
        for hash_seed in "12"
    }
    assert len(outputs) == 1


def strike_only_with(patch, *faults):
    """With every kind of fault in the mix, it takes many seeds to expose a bug."""
    patch.setattr(Faults, "_mix", lambda self: [getattr(self, fault) for fault in faults])


def acknowledge_before_the_backups_have_it(patch):
    strike_only_with(patch, "crash", "cut")
    review = in_sync.InSync._review

    def hasty(self):
        review(self)
        if self.committed:
            self.committed = self._stored[self._me]

    patch.setattr(in_sync.InSync, "_review", hasty)


def ignore_epochs(patch):
    patch.setattr(catch_up, "is_fenced", lambda epoch, promised: False)
    patch.setattr(
        recovery, "has_every_commit", lambda matched, epoch, committed: matched >= committed
    )
    for module in (lead, primary):
        patch.setattr(module, "position_of", lambda epoch, index: index)


def elect_a_replica_that_is_out_of_sync(patch):
    strike_only_with(patch, "crash", "cut")
    patch.setattr(
        failover,
        "intact_replicas",
        lambda partition, reports: (
            [n for n in reports if n not in partition.in_sync] or list(reports)
        ),
    )
    patch.setattr(in_sync, "may_lead", lambda me, in_sync: True)
    fit = catch_up.fit
    patch.setattr(catch_up, "fit", lambda log, committed, *records: fit(log, 0, *records))


def drop_the_match_id_check(patch):
    evaluate_all = evaluate._Evaluator.evaluate

    def forgetful(self, edits):
        self._history.clear()
        return evaluate_all(self, edits)

    patch.setattr(evaluate._Evaluator, "evaluate", forgetful)


def leave_a_page_s_first_entry_out(patch):
    page = aio.Board.page

    async def shifted(self, *, start, size, **options):
        return await page(self, start=start + 1, size=size - 1, **options)

    patch.setattr(aio.Board, "page", shifted)


def answer_a_handed_over_read_without_the_caller_s_positions(patch):
    strike_only_with(patch, "cut", "delay_messages")
    patch.setattr(ReadService, "_floor", lambda self, map, request: None)


def believe_the_wall_clock(patch):
    clock = TimeService.clock

    def credulous(self):
        clock(self)
        return self._clocks.wall_us()

    patch.setattr(TimeService, "clock", credulous)
    strike_only_with(patch, "wrong_clock")


# About one seed in 40 exposes this bug, so the search starts where one is known to.
FIRST_SEEDS = {elect_a_replica_that_is_out_of_sync: 94}


@pytest.mark.parametrize(
    "plant",
    [
        acknowledge_before_the_backups_have_it,
        ignore_epochs,
        elect_a_replica_that_is_out_of_sync,
        drop_the_match_id_check,
        leave_a_page_s_first_entry_out,
        answer_a_handed_over_read_without_the_caller_s_positions,
        believe_the_wall_clock,
    ],
)
def test_the_checker_catches_a_planted_bug(plant, monkeypatch):
    plant(monkeypatch)
    caught = []
    first = FIRST_SEEDS.get(plant, 0)
    for seed in range(first, first + 150):
        try:
            run_seed(seed)
        except* Violation as violations:
            caught.append(violations)
        except* Exception:
            pass  # The bug may also stop a node, which is not the checker's doing.
        if caught:
            break
    assert caught, "no seed broke a promise"


@pytest.mark.parametrize("seed", range(6))
def test_moves_merges_teams_and_leagues_come_through(seed):
    assert run_seed(seed, play_in_clubs)["merge"] > 0


def leave_the_old_entries_where_they_were(patch):
    def copied(values, moves, keep):
        return {slot: value for slot, value in homes.renamed(values, moves, keep).items() if value}

    patch.setattr(roster, "renamed", copied)


def end_a_merge_that_the_other_player_never_got(patch):
    call_partition = Router.call_partition

    async def hopeful(self, partition, method, *rest, **options):
        try:
            return await call_partition(self, partition, method, *rest, **options)
        except Retry:
            if method is not methods.MERGE_INTO:
                raise
            return method.reply()

    strike_only_with(patch, "crash", "cut")
    patch.setattr(Router, "call_partition", hopeful)


def resume_teams_without_reading_the_log(patch):
    async def hasty(self):
        self.stage = "follow"

    strike_only_with(patch, "crash")
    patch.setattr(Feed, "_resume", hasty)


def count_seats_only_in_memory(patch):
    async def take(self, primary, leaderboard, period, division, count):
        numbers = vars(self).setdefault(repr((period, division)), itertools.count())
        return list(itertools.islice(numbers, count))

    strike_only_with(patch, "crash")
    patch.setattr(Counter, "take", take)


@pytest.mark.parametrize(
    ("plant", "promise"),
    [
        (leave_the_old_entries_where_they_were, "moves"),
        (end_a_merge_that_the_other_player_never_got, "merges"),
        (resume_teams_without_reading_the_log, "teams"),
        (count_seats_only_in_memory, "leagues"),
    ],
)
def test_the_check_of_clubs_catches_a_planted_bug(plant, promise, monkeypatch):
    plant(monkeypatch)
    broken = pytest.RaisesExc(Violation, match=promise)
    with pytest.RaisesGroup(broken, flatten_subgroups=True, allow_unwrapped=True):
        for seed in range(150):
            run_seed(seed, play_in_clubs)
