"""The RPCs that make, cancel, undo and list rollbacks."""

from rankband import aio
from rankband.errors import InvalidArgument
from rankband.rollbacks import Move, Rollback
from rankband.scores import format_score
from rankband_node.public.deadline import Deadline
from rankband_node.public.requests import instant
from rankband_node.public.responses import timestamp
from rankband_protos.v1 import moderation_pb2 as pb


class RollbackRpcs:
    def __init__(self, client: aio.Client) -> None:
        self._client = client

    async def rollback(
        self, request: pb.RollbackRequest, deadline: Deadline
    ) -> pb.RollbackResponse:
        """An empty condition is never taken for an absent one, as that would retract more."""
        leaderboard = self._client.leaderboard(request.leaderboard)
        if not (request.HasField("since") and request.HasField("until")):
            raise InvalidArgument("since and until are required")
        rollback = await leaderboard.rollback(
            since=instant(request.since, "since"),
            until=instant(request.until, "until"),
            players=list(request.players.players) if request.HasField("players") else None,
            match_id=request.match_id if request.HasField("match_id") else None,
            scope=dict(request.scope),
            min_score=request.min_score if request.HasField("min_score") else None,
            max_score=request.max_score if request.HasField("max_score") else None,
            amend=request.amend,
            dry_run=request.dry_run,
            reason=request.reason,
            timeout=deadline.timeout,
        )
        return pb.RollbackResponse(rollback=_message(rollback))

    async def undo_rollback(
        self, request: pb.UndoRollbackRequest, deadline: Deadline
    ) -> pb.UndoRollbackResponse:
        rollback = await self._client.leaderboard(request.leaderboard).undo_rollback(
            request.id, amend=request.amend, reason=request.reason, timeout=deadline.timeout
        )
        return pb.UndoRollbackResponse(rollback=_message(rollback))

    async def cancel_rollback(
        self, request: pb.CancelRollbackRequest, deadline: Deadline
    ) -> pb.CancelRollbackResponse:
        rollback = await self._client.leaderboard(request.leaderboard).cancel_rollback(
            request.id, reason=request.reason, timeout=deadline.timeout
        )
        return pb.CancelRollbackResponse(rollback=_message(rollback))

    async def list_rollbacks(
        self, request: pb.ListRollbacksRequest, deadline: Deadline
    ) -> pb.ListRollbacksResponse:
        leaderboard = self._client.leaderboard(request.leaderboard)
        listed = await leaderboard.rollbacks(timeout=deadline.timeout)
        return pb.ListRollbacksResponse(rollbacks=map(_message, listed))


def _message(source: Rollback) -> pb.Rollback:
    return pb.Rollback(
        id=source.id,
        state=pb.RollbackState.Value(f"ROLLBACK_STATE_{source.state.upper().replace(' ', '_')}"),
        since=timestamp(source.since),
        until=timestamp(source.until),
        amend=source.amend,
        by=source.by,
        reason=source.reason,
        submits=source.submits,
        refused=source.refused,
        final_periods=source.final_periods,
        moves=map(_move, source.moves),
    )


def _move(source: Move) -> pb.Move:
    return pb.Move(
        player=source.player,
        window=source.window,
        period=source.period,
        scope=source.scope,
        rank=source.rank,
        old_score=format_score(source.old_score),
        new_score=None if source.new_score is None else format_score(source.new_score),
    )
