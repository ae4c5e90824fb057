"""Seeded faults against the real nodes, and proof that the checker sees planted bugs."""

import logging
import os
import subprocess
import sys

import pytest

from rankband import aio
from rankband_coordinator.placement import failover
from rankband_node.api.internal.reads import ReadService
from rankband_node.clock.service import TimeService
from rankband_node.ledger import evaluate, primary
from rankband_node.replication import lead
from rankband_node.replication.machine import catch_up, in_sync, recovery
from tests.simulation.faults import Faults, run_seed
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
    for seed in range(150):
        try:
            run_seed(seed)
        except* Violation as violations:
            caught.append(violations)
        except* Exception:
            pass  # The bug may also stop a node, which is not the checker's doing.
        if caught:
            break
    assert caught, "no seed broke a promise"
