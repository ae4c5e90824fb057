"""The waits of a client and of the nodes that answer it, which depend on each other.

The comments state the relations, and tests/test_timing.py checks them. The waits of a failover are
in `rankband_coordinator.timing`.
"""

# A caller sends heartbeats at this pace while it waits, and hangs up after this many unanswered.
# That is about as long as a failover, and leaves time for retries within the default timeout.
TICK_SECONDS = 0.25
SILENT_TICKS = 10

# A primary pushes its changes to every band this often. A reader that has heard within this time
# how far they have been pushed can ask all bands at once, without a lead.
PUSH_SECONDS = 0.02
# A read asks other replicas too after this long, which is several pushes.
SLOW_READ_SECONDS = 0.1

# How long a band waits to reach a cut before it answers inexactly: if its feed is broken, if the
# partition is changing its primary, and if the feed is only slow. The first is over a slow read,
# the second over a failover, and the third under the default timeout.
BROKEN_FEED_SECONDS = 0.25
CHANGING_FEED_SECONDS = 3.0
SLOW_FEED_SECONDS = 5.0
# A node that took longer than this has waited for a slow feed, so a client would do no better.
PATIENT_READ_SECONDS = 4.0
# How far back a band can answer. A reading that waits out a broken feed must not outlive it.
UNDO_SECONDS = 3.0
# A band pulls this often, to learn of a source that is gone before a slow feed's wait is over.
PULL_SECONDS = 1.0

# How long a node holds a call that waits for a change, well within the default timeout.
LONG_POLL_SECONDS = 2.0
