"""The relations that the two modules of timings state."""

from rankband import timing as calls
from rankband.limits import DEFAULT_TIMEOUT_SECONDS
from rankband_coordinator import timing as failover

FAILOVER_SECONDS = failover.LEASE_SECONDS + failover.LAST_WORD_SECONDS


def test_a_caller_gives_up_on_a_frozen_node_in_time_to_ask_its_successor():
    silence = calls.TICK_SECONDS * calls.SILENT_TICKS
    assert FAILOVER_SECONDS <= silence < DEFAULT_TIMEOUT_SECONDS / 2


def test_a_band_waits_longer_the_likelier_it_is_to_reach_the_cut():
    assert 2 * calls.PUSH_SECONDS < calls.SLOW_READ_SECONDS < calls.BROKEN_FEED_SECONDS
    assert FAILOVER_SECONDS < calls.CHANGING_FEED_SECONDS < calls.PATIENT_READ_SECONDS
    assert calls.PATIENT_READ_SECONDS < calls.SLOW_FEED_SECONDS < DEFAULT_TIMEOUT_SECONDS


def test_a_broken_feed_is_noticed_and_waited_out_within_the_undo_period():
    assert calls.PULL_SECONDS + calls.BROKEN_FEED_SECONDS < calls.UNDO_SECONDS
    assert calls.PULL_SECONDS < calls.SLOW_FEED_SECONDS


def test_calls_that_wait_on_a_node_fit_in_the_default_timeout():
    assert calls.LONG_POLL_SECONDS + failover.REPORT_SECONDS < DEFAULT_TIMEOUT_SECONDS


def test_a_lease_outlasts_a_lost_renewal_and_a_primary_outlasts_a_lost_lease():
    assert 3 * failover.RENEW_SECONDS <= failover.LEASE_SECONDS < failover.REJOIN_SECONDS


def test_a_primary_drops_a_slow_follower_before_it_would_give_way_to_a_dead_one():
    assert failover.SLOW_FOLLOWER_SECONDS < failover.STALL_SECONDS
    assert failover.LEASE_SECONDS < failover.STALL_SECONDS + failover.STUCK_SECONDS


def test_a_node_without_etcd_always_has_a_fresh_word_from_its_peers():
    answer, pause = failover.WITNESS_ANSWER_SECONDS, failover.WITNESS_PAUSE_SECONDS
    assert answer < failover.WITNESS_AHEAD_SECONDS < failover.LEASE_SECONDS - failover.RENEW_SECONDS
    assert 2 * answer + pause < failover.WITNESS_FRESH_SECONDS


def test_a_step_outlasts_a_restart():
    assert (
        max(failover.HAND_OVER_SECONDS, failover.CATCH_UP_SECONDS) < failover.STEP_PATIENCE_SECONDS
    )
