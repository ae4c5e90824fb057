"""The client library's results as messages."""

import asyncio
from collections.abc import Iterable

from rankband import limits, results
from rankband.admin.messages import numbers, subscore_fields, timestamp
from rankband.errors import Error
from rankband.model.cut import Cut
from rankband.model.scores import format_score
from rankband_node.api.public.admission import status_of
from rankband_protos.v1 import leaderboard_pb2 as pb

_KEPT_SECONDS = 0.05  # Long enough for all who were waiting for one read.


def period(source: results.Period) -> pb.Period:
    return pb.Period(
        window=source.window,
        id=source.id,
        start=timestamp(source.start) if source.start else None,
        end=timestamp(source.end) if source.end else None,
        final=source.final,
        archived=source.archived,
    )


def board_info(source: results.BoardInfo) -> pb.BoardInfo:
    return pb.BoardInfo(
        window=source.window, period=source.period, scope=source.scope, total=source.total
    )


def receipt(source: results.Receipt) -> pb.Receipt:
    return pb.Receipt(
        status=numbers(pb.SubmitStatus)[source.status],
        improved=source.improved,
        player=_echo(source.player),
        match_id=_echo(source.match_id),
        changes=map(_change, source.changes),
        error=_row_error(source.error) if source.error else None,
        missed=source.missed,
        rule=source.rule or "",
    )


def standing(source: results.Standing | None) -> pb.Standing | None:
    if source is None:
        return None
    return pb.Standing(
        entry=_entry(source),
        total=source.total,
        percentile=source.percentile,
        exact=source.exact,
        rank_error=source.rank_error,
    )


def board_standing(source: results.BoardStanding) -> pb.BoardStanding:
    return pb.BoardStanding(
        window=source.window, period=source.period, scope=source.scope, standing=standing(source)
    )


def page(source: results.Page) -> pb.Page:
    return pb.Page(
        entries=map(_entry, source),
        total=source.total,
        exact=source.exact,
        cut=source.cut,
        next=source.next or "",
        previous=source.previous or "",
    )


def joint_cut(rows: Iterable[results.Receipt | results.Standing | None]) -> str:
    """One cut that includes every row's. A cut for each row would outweigh the rows."""
    tokens = {row.cut for row in rows if row and row.cut}
    if len(tokens) < 2:
        return next(iter(tokens), "")
    joint, *others = map(Cut.parse, tokens)
    for cut in others:
        joint = joint.including(cut)
    return joint.token


def profile(source: results.Profile) -> pb.Profile:
    return pb.Profile(name=source.name or "", data=source.data or b"")


def _entry(source: results.Entry) -> pb.Entry:
    return pb.Entry(
        rank=source.rank,
        player=source.player,
        score=format_score(source.score),
        **subscore_fields(source.subscores),
        at=timestamp(source.at),
        data=source.data,
        board_rank=source.board_rank if isinstance(source, results.FriendEntry) else None,
        tier=source.tier or "",
        profile=profile(source.profile) if source.profile else None,
        zone=numbers(pb.Zone).get(source.zone, pb.ZONE_UNSPECIFIED),
    )


def _change(source: results.Change) -> pb.Change:
    return pb.Change(
        window=source.window,
        scope=source.scope,
        old_entry=_changed_entry(source.old) if source.old else None,
        new_entry=_changed_entry(source.new),
        period=source.period,
    )


def _changed_entry(source: results.ChangedEntry) -> pb.ChangedEntry:
    return pb.ChangedEntry(
        score=format_score(source.score),
        **subscore_fields(source.subscores),
        at=timestamp(source.at),
        rank=source.rank,
    )


def _row_error(error: Error) -> pb.RowError:
    code, details = status_of(error)
    return pb.RowError(code=pb.ErrorCode.Value(f"ERROR_CODE_{code.name}"), message=details)


def _echo(text: str) -> str:
    """A huge id in one row must not make the receipts of all too large to receive."""
    return text if len(text) <= 2 * limits.TEXT_BYTES else ""


class SharedPages:
    """To build a message costs far more than to copy one, and watchers all wake together."""

    def __init__(self) -> None:
        # Holding the page keeps its id from being used again.
        self._messages: dict[int, tuple[results.Page, pb.Page]] = {}

    def message(self, source: results.Page) -> pb.Page:
        key = id(source)
        if key not in self._messages:
            self._messages[key] = source, page(source)
            asyncio.get_running_loop().call_later(_KEPT_SECONDS, self._messages.pop, key)
        return self._messages[key][1]
