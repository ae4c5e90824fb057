"""The client library's results as messages."""

from collections.abc import Iterable
from datetime import UTC, datetime

from google.protobuf.timestamp_pb2 import Timestamp

from rankband import limits
from rankband.cut import Cut
from rankband.definition import Definition
from rankband.errors import Error
from rankband.results import (
    BoardInfo,
    BoardStanding,
    Change,
    ChangedEntry,
    Entry,
    FriendEntry,
    Page,
    Period,
    Receipt,
    Standing,
)
from rankband.scores import format_score
from rankband_node.public.enums import KEEPS, ORDERS, STATUSES, WEEKDAYS
from rankband_node.public.status import status_of
from rankband_protos.v1 import leaderboard_pb2 as pb

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def definition(source: Definition) -> pb.Definition:
    return pb.Definition(
        name=source.name,
        order=ORDERS[source.order],
        keep=KEEPS[source.keep],
        decimals=source.decimals,
        subscores=[ORDERS[order] for order in source.subscores],
        windows=source.windows,
        scopes=source.scopes,
        everyone=source.everyone,
        history=source.history,
        timezone=source.timezone,
        reset_at=source.reset_at,
        week_start=WEEKDAYS[source.week_start],
        grace=source.grace,
        retain=source.retain or "",
        starts=timestamp(source.starts) if source.starts else None,
        ends=timestamp(source.ends) if source.ends else None,
        max_attempts=source.max_attempts,
        tiers=[pb.Tier(name=name, rule=rule) for name, rule in source.tiers],
        dump_every=source.dump_every or "",
        rules=[pb.Rule(name=name, rule=rule) for name, rule in source.rules],
        signed=source.signed,
    )


def period(source: Period) -> pb.Period:
    return pb.Period(
        window=source.window,
        id=source.id,
        start=timestamp(source.start) if source.start else None,
        end=timestamp(source.end) if source.end else None,
        final=source.final,
        archived=source.archived,
    )


def board_info(source: BoardInfo) -> pb.BoardInfo:
    return pb.BoardInfo(
        window=source.window, period=source.period, scope=source.scope, total=source.total
    )


def receipt(source: Receipt) -> pb.Receipt:
    return pb.Receipt(
        status=STATUSES[source.status],
        improved=source.improved,
        player=_echo(source.player),
        match_id=_echo(source.match_id),
        changes=map(_change, source.changes),
        error=_row_error(source.error) if source.error else None,
        missed=source.missed,
        rule=source.rule or "",
    )


def standing(source: Standing | None) -> pb.Standing | None:
    if source is None:
        return None
    return pb.Standing(
        entry=_entry(source),
        total=source.total,
        percentile=source.percentile,
        exact=source.exact,
        rank_error=source.rank_error,
    )


def board_standing(source: BoardStanding) -> pb.BoardStanding:
    return pb.BoardStanding(
        window=source.window, period=source.period, scope=source.scope, standing=standing(source)
    )


def page(source: Page) -> pb.Page:
    return pb.Page(
        entries=map(_entry, source),
        total=source.total,
        exact=source.exact,
        cut=source.cut,
        next=source.next or "",
        previous=source.previous or "",
    )


def joint_cut(rows: Iterable[Receipt | Standing | None]) -> str:
    """One cut that includes every row's. A cut for each row would outweigh the rows."""
    tokens = {row.cut for row in rows if row and row.cut}
    if len(tokens) < 2:
        return next(iter(tokens), "")
    joint, *others = map(Cut.parse, tokens)
    for cut in others:
        joint = joint.including(cut)
    return joint.token


def _entry(source: Entry) -> pb.Entry:
    return pb.Entry(
        rank=source.rank,
        player=source.player,
        score=format_score(source.score),
        subscores=source.subscores,
        at=timestamp(source.at),
        data=source.data,
        board_rank=source.board_rank if isinstance(source, FriendEntry) else None,
        tier=source.tier or "",
    )


def _change(source: Change) -> pb.Change:
    return pb.Change(
        window=source.window,
        scope=source.scope,
        old_entry=_changed_entry(source.old) if source.old else None,
        new_entry=_changed_entry(source.new),
        period=source.period,
    )


def _changed_entry(source: ChangedEntry) -> pb.ChangedEntry:
    return pb.ChangedEntry(
        score=format_score(source.score),
        subscores=source.subscores,
        at=timestamp(source.at),
        rank=source.rank,
    )


def _row_error(error: Error) -> pb.RowError:
    code, details = status_of(error)
    return pb.RowError(code=pb.ErrorCode.Value(f"ERROR_CODE_{code.name}"), message=details)


def _echo(text: str) -> str:
    """A huge id in one row must not make the receipts of all too large to receive."""
    return text if len(text) <= 2 * limits.TEXT_BYTES else ""


def timestamp(at: datetime) -> Timestamp:
    since = at - _EPOCH
    return Timestamp(seconds=since.days * 86400 + since.seconds, nanos=since.microseconds * 1000)
