"""Taking and giving up the lead, a restarted log, and catching up, without an event loop."""

from types import SimpleNamespace

import pytest

from rankband import Error
from rankband.model.map import Partition
from rankband_coordinator.metadata.records import Cluster
from rankband_coordinator.report import PartitionReport, Report
from rankband_node.replication.machine import leadership, recovery
from rankband_node.replication.machine.catch_up import Fit, Progress, RecordsMissing
from rankband_node.replication.machine.in_sync import InSync, Member, members
from rankband_node.replication.machine.leadership import Deposed, Fault, WrongLog
from rankband_node.replication.machine.recovery import Comparison, Verdict

A, B = Member("a", "log-a"), Member("b", "log-b")
THREE = Partition(0, 4, "a", ("a", "b", "c"), {node: f"log-{node}" for node in "abc"})


def state(up="abc"):
    return SimpleNamespace(live=list(up), staying=list(up), cluster=Cluster("id", 1, 3))


def reports(torn=False, **ends):
    return {
        node: Report((PartitionReport(0, f"log-{node}", last, torn=torn),), (), ())
        for node, last in ends.items()
    }


def outcome(partition):
    return partition and (partition.primary, partition.epoch)


def test_only_the_log_that_was_in_sync_takes_the_lead_and_with_a_new_epoch():
    assert outcome(leadership.take_lead(THREE, A, promised=4)) == ("a", 5)
    assert outcome(leadership.take_lead(THREE, Member("a", "new"), promised=0)) == ("", 5)
    with pytest.raises(WrongLog):
        leadership.take_lead(Partition(0, 4, "a", ("a",), {"a": "log-a"}), Member("a", "new"), 0)


def test_a_successor_must_still_be_in_sync():
    assert outcome(leadership.take_lead(THREE, A, 4, successor="c")) == ("c", 5)
    with pytest.raises(Deposed):
        leadership.take_lead(THREE, A, 4, successor="d")


def test_a_map_that_is_older_than_the_log_is_refused():
    with pytest.raises(Error, match="restored from an older copy"):
        leadership.take_lead(THREE, A, promised=5)


def test_a_stuck_primary_gives_way_in_turn_and_only_to_replicas_that_could_commit():
    assert outcome(leadership.give_way(state(), THREE, "b")) == ("c", 5)
    assert outcome(leadership.give_way(state(), THREE, "c")) == ("a", 5)
    assert leadership.give_way(state("ab"), THREE, "a") is None


def test_a_stalled_primary_that_hears_a_follower_is_not_the_one_that_is_cut_off():
    assert leadership.is_stuck(Fault.DISK, has_heard_a_follower=True)
    assert leadership.is_stuck(Fault.STALL, has_heard_a_follower=False)
    assert not leadership.is_stuck(Fault.STALL, has_heard_a_follower=True)
    assert not leadership.is_stuck(None, has_heard_a_follower=False)


@pytest.mark.parametrize(
    ("heard", "up", "successor", "awaited"),
    [
        (reports(a=9, b=9), "abc", "", ()),
        (reports(a=8, b=9, c=10), "abc", "c", ()),
        (reports(a=8, b=9), "ac", "", ("b",)),  # The longer log is on a node that is stopping.
        (reports(a=9), "a", "", ("b", "c")),
        (reports(a=9, torn=True), "a", "", ("b", "c")),
    ],
)
def test_the_longer_of_two_restarted_logs_leads(heard, up, successor, awaited):
    verdict = Comparison("a").heard(THREE, heard, state(up), state(up))
    assert (verdict.successor, verdict.awaited) == (successor, awaited)


def test_a_restarted_node_that_reaches_no_live_peer_lets_one_of_them_lead():
    comparison = Comparison("a")
    verdicts = [comparison.heard(THREE, reports(a=9), state(), state()) for _ in range(3)]
    assert [verdict.awaited for verdict in verdicts[:2]] == [("b", "c")] * 2
    assert verdicts[2] == Verdict(successor="b")


def test_a_log_whose_peers_are_still_being_built_has_nothing_to_be_checked_against():
    assert recovery.can_be_checked(THREE, "a")
    assert not recovery.can_be_checked(Partition(0, 4, "a", ("a", "b"), {"a": "log-a"}), "a")


def progress():
    """Of a primary that keeps records 10 to 20."""
    log = SimpleNamespace(last=20, latest_within=lambda at: min(at, 20) if at >= 10 else None)
    return Progress(log, InSync(A, members(THREE.in_sync), least=2, opening=20))


def test_a_follower_that_is_behind_gets_records_while_the_log_has_them_and_then_a_copy():
    follower = progress()
    assert not follower.refused(B, Fit.DIFFER, asked=20, hint=12)
    assert (follower.previous, follower.is_behind(0)) == (12, True)
    assert follower.refused(B, Fit.DIFFER, asked=12, hint=3)
    follower.matched(B, 20, told=18, has_kept_up=True)
    assert (follower.is_behind(18), follower.is_behind(20)) == (False, True)


def test_a_primary_yields_to_a_later_epoch_and_to_an_in_sync_log_that_contradicts_it():
    with pytest.raises(Deposed):
        progress().refused(B, Fit.FENCE, asked=20, hint=0)
    with pytest.raises(RecordsMissing):
        progress().refused(B, Fit.DIVERGE, asked=20, hint=0)
    assert progress().refused(Member("b", "another"), Fit.DIVERGE, asked=20, hint=0)
