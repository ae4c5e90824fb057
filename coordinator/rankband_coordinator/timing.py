"""The waits of a failover, which depend on each other. No write's safety depends on any of them.

The comments state the relations, and tests/test_timing.py checks them.
"""

# What a node asks etcd for. etcd raises it to 1.5 times its election timeout. A dead node counts
# as live for so long, so this is most of a failover.
LEASE_SECONDS = 2
# Several renewals fit in a lease, so that one may be lost.
RENEW_SECONDS = 0.5
# When etcd stalls, every lease lapses at once. A primary that still answers gets over a lease to
# rejoin.
REJOIN_SECONDS = 3.0
# How long a node's report is awaited, and that of a node whose lease has lapsed. A failover waits
# for the second, so it is short.
REPORT_SECONDS = 3.0
LAST_WORD_SECONDS = 0.2
# A coordinator that cannot reach the nodes of a failover resigns after a lease and this.
HELD_UP_SECONDS = 0.5

# A follower that takes longer is dropped from the in-sync set, before its primary calls it a stall.
SLOW_FOLLOWER_SECONDS = 1.0
STALL_SECONDS = 2.0
# A primary gives way this long after a stall begins. By then a follower that died has lost its
# lease, and is not taken for a successor.
STUCK_SECONDS = 1.5

# A node that has lost etcd asks its peers whether it has been replaced. Its first round begins so
# long before its lease ends that it has ended by then.
WITNESS_AHEAD_SECONDS = 1.2
WITNESS_ANSWER_SECONDS = 1.0
WITNESS_PAUSE_SECONDS = 0.25
# What a round has found holds for this long from its start. The next one has ended by then.
WITNESS_FRESH_SECONDS = 2.5

# A stopping node waits so long for others to take over, and a starting one to catch up. A step
# outlasts the restart of one of its nodes.
HAND_OVER_SECONDS = 10.0
CATCH_UP_SECONDS = 10.0
STEP_PATIENCE_SECONDS = 15.0
