"""What erasing a player changes in the map's store. Pure functions of the state and the time."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise
from operator import attrgetter

from rankband import limits
from rankband.errors import Busy
from rankband.model.map import Band
from rankband.model.times import SECOND_US
from rankband_coordinator.catalog import leaderboards
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.records import Erasure
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.metadata.store import Transaction
from rankband_coordinator.placement import steps
from rankband_coordinator.placement.decision import Decision
from rankband_node.moderation.rollback import rollbacks

HIDING, WAITING, ENDING = "hiding", "waiting to scrub", "ending"

_AT_ONCE = 100  # In one transaction.
_SCRUB_US = limits.SCRUB_SECONDS * SECOND_US


def key_of(erasure: Erasure) -> str:
    return records.ERASURES + erasure.id


def begin(state: ClusterState, wanted: Erasure, at_once: bool) -> Transaction | None:
    leaderboards.check_not_restoring(state)
    erasure = state.erasing.get(wanted.player) or replace(wanted, due_us=wanted.due_us + _SCRUB_US)
    if wanted.player not in state.erasing and len(state.erasures) >= limits.ERASURES:
        raise Busy(f"{limits.ERASURES:,} erasures are already under way")
    erasure = replace(erasure, due_us=0) if at_once else erasure
    return None if erasure == state.erasure(erasure.id) else _put(state, [erasure])


def hidden(state: ClusterState, id_: str, partition: int, position: int) -> Transaction | None:
    if not ((erasure := state.erasure(id_)) and erasure.stage == HIDING):
        return None
    return _put(state, [replace(erasure, stage=WAITING, partition=partition, position=position)])


def due(state: ClusterState, now_us: int) -> list[Erasure]:
    """Scrubbing rewrites whole tables, so once one is due, those that are half due go along."""
    waiting = state.erasures.at(WAITING)
    if min(map(attrgetter("due_us"), waiting), default=now_us + 1) > now_us:
        return []
    return [erasure for erasure in waiting if erasure.due_us <= now_us + _SCRUB_US // 2]


def move_boundary(state: ClusterState, players: Sequence[bytes]) -> Decision | None:
    """A boundary is a whole key. One that ends in an id moves to just before all with its mark."""
    for before, band in pairwise(state.bands):
        for player in (player for player in players if band.start.endswith(player)):
            start = band.start[: -len(player)].rstrip(b"\x00")
            new = [Band(steps.NEW, before.start, band.end, band.nodes, before.manual)]
            if start > before.start:
                new = [
                    replace(before, id=steps.NEW, end=start),
                    replace(band, id=steps.NEW, start=start),
                ]
            reason = f"move the start of band {band.id}, which names an erased player"
            return steps.begin(state, [steps.Proposal(reason, [before, band], new)])
    return None


def leave_rollbacks(state: ClusterState, players: Collection[str]) -> Transaction | None:
    """Takes the players out of one rollback that names any."""
    for job in state.rollbacks.values():
        if job.players and not set(job.players).isdisjoint(players):
            kept = [player for player in job.players if player not in players]
            key = rollbacks.key_of(job.id)
            return Transaction(
                state.revisions(key), {key: records.encode(replace(job, players=kept))}
            )
    return None


def scrubbed(state: ClusterState, ids: Collection[str]) -> Transaction | None:
    """The records lose the ids, and stay until a lone node's map file has been rewritten."""
    found = [e for e in state.erasures.at(WAITING) if e.id in ids]
    return _put(state, [Erasure(e.id, "", stage=ENDING) for e in found[:_AT_ONCE]])


def ended(ending: Sequence[Erasure]) -> Transaction:
    return Transaction(delete=tuple(map(key_of, ending[:_AT_ONCE])))


def _put(state: ClusterState, erasures: Sequence[Erasure]) -> Transaction | None:
    put = {key_of(erasure): records.encode(erasure) for erasure in erasures}
    return Transaction(state.revisions(*put), put) if put else None
