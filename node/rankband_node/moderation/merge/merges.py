"""Beginning and ending merges. Pure functions of the state and the time.

Only a merge's record names both players, so that neither's partition keeps the other's id.
"""

from collections.abc import Mapping

from rankband import limits
from rankband.errors import Busy, InvalidArgument
from rankband.model.times import SECOND_US
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.records import Counter, Merge
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.metadata.store import Transaction
from rankband_node.moderation.rollback import rollbacks

_KEPT_US = 60 * SECOND_US  # After its end, for its caller to learn the outcome.
_PAUSE = "pause"  # The id of a record without players, until whose time no merge begins.
_PAUSE_US = 2 * SECOND_US
_AT_ONCE = 100  # In one transaction.


def begin(state: ClusterState, merge: Merge, now_us: int) -> Transaction | None:
    if merge.id in state.merges:
        return None
    if merge.player == merge.into:
        raise InvalidArgument("a player cannot be merged into themselves")
    if _paused_us(state) > now_us:
        raise Busy("a backup is beginning")
    running = state.unfinished_merges
    if len(running) >= limits.MERGES:
        raise Busy(f"{limits.MERGES:,} merges are already under way")
    if merge.leaderboard in rollbacks.busy(state):
        raise Busy("a rollback is going on, and would miss the submits that are merged")
    for other in (other for other in running if other.leaderboard == merge.leaderboard):
        if {other.player, other.into} & {merge.player, merge.into}:
            raise Busy("one of the players is in another merge")
    return _put(state, [merge])


def pause(state: ClusterState, now_us: int) -> Transaction | None:
    """Gives a backup the quiet moment that it needs, if players have been merged lately."""
    if state.merges.keys() <= {_PAUSE} or _paused_us(state) > now_us:
        return None
    return _put(state, [Merge(_PAUSE, 0, time_us=now_us + _PAUSE_US)])


def _paused_us(state: ClusterState) -> int:
    return state.merges.get(_PAUSE, Merge(_PAUSE, 0)).time_us


def end(state: ClusterState, outcomes: Mapping[str, bool | str], now_us: int) -> Transaction | None:
    ended = [
        Merge(each.id, each.leaderboard, time_us=now_us, outcome=outcomes[each.id])
        for each in state.unfinished_merges
        if each.id in outcomes
    ]
    return _put(state, ended) if ended else None


def tidy(state: ClusterState, now_us: int) -> Transaction | None:
    old = [m.id for m in state.merges.values() if not m.player and m.time_us + _KEPT_US < now_us]
    return (
        Transaction(delete=tuple(records.MERGES + id_ for id_ in old[:_AT_ONCE])) if old else None
    )


def _put(state: ClusterState, merges: list[Merge]) -> Transaction:
    put = {records.MERGES + merge.id: records.encode(merge) for merge in merges}
    put[records.MERGING] = records.encode(Counter())
    return Transaction(state.revisions(records.MERGING), put)
