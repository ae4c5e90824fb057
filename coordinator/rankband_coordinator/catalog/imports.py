"""Whether an import is new, resumes an earlier one, or would count rows twice. Pure functions.

Match ids keep a row from counting twice only while history has them, and only if the row has the
same one each time. In every other case the record of the earlier import decides.

A set of windows has a bit for each window's place in the schedule. A removed window keeps its
place, so a stored set never changes its meaning.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from rankband.errors import quoted
from rankband.model.calendars import EARLIEST_US, LATEST_US
from rankband.model.checks import check_whole
from rankband.model.definition import Definition
from rankband.model.times import SECOND_US, from_us
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.import_records import (
    MOST_IMPORTS,
    MOST_IN_CLUSTER,
    MOST_SKETCHED,
    Fingerprint,
    Import,
    Imports,
    Overlap,
    check_short,
    overlap,
)
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.metadata.store import Transaction

RESUME_MARGIN_SECONDS = 3_600  # For a resumed run to pass the rows that history is about to forget.


@dataclass(frozen=True)
class Trace:
    """An import that the history of some of the source's players shows to have the same rows."""

    id: str
    since_us: int


@dataclass(frozen=True)
class Start:
    """A run that is about to write."""

    source: Fingerprint
    windows: int
    again: bool
    new_id: str  # In case the match ids that the file itself gives are used up.
    now_us: int  # Later than every submit so far.
    traces: Sequence[Trace] = ()

    def check(self, definition: Definition) -> None:
        self.source.check()
        check_short(self.new_id, *(trace.id for trace in self.traces))
        _check_windows(definition, self.windows)
        for time_us in (self.now_us, *(trace.since_us for trace in self.traces)):
            check_whole("an import's time", time_us, EARLIEST_US, LATEST_US)


@dataclass(frozen=True)
class Plan:
    """What the run is to do."""

    id: str = ""
    began_us: int = 0
    windows: int = 0  # The windows to send the rows to.
    is_new: bool = False
    repeats: str = ""  # Names the import that has counted the rows already, if none is to be sent.
    refusal: str = ""


@dataclass(frozen=True)
class End:
    """A run that has had an answer for every row."""

    id: str
    windows: int
    refused: bool  # The cluster refused some row,
    void: bool  # or every row of a new import.
    missed: bool


def window_set(definition: Definition, names: Iterable[str]) -> int:
    return sum({1 << definition.schedule.window_named(name) for name in names})


def window_names(definition: Definition, windows: int) -> tuple[str, ...]:
    schedule = definition.schedule
    return tuple(schedule.names[place] for place in schedule.places if windows >> place & 1)


def start(known: Imports, definition: Definition, run: Start) -> tuple[Imports, Plan]:
    """The record as it must be before the run writes, and the plan. A repeat changes neither."""
    run.check(definition)
    items = [_aged(_in_live(each, definition), definition, run.now_us) for each in known.items]
    same = next((each for each in reversed(items) if _is_same(each.source, run.source)), None)
    if same and not definition.adds_up and not _is_remembered(same, run.now_us):
        items.remove(same)
        same = None
    if run.again and not (same and same.again and same.running):
        return _begin(_superseded(items, run), definition, run, same)

    new_windows = run.windows & ~(same.begun if same else 0)
    others = [each for each in items if each is not same]
    if refusal := _copy_among(others, run, new_windows) or ("" if same else _traced(items, run)):
        return known, Plan(refusal=refusal)
    if not same:
        return _begin(items, definition, run, None)

    same_rows, same_ids = same.source.rows == run.source.rows, _has_same_ids(same, run)
    can_resume = same_ids and _is_remembered(same, run.now_us)
    to_send = run.windows & ~same.settled
    is_done = same_rows and not run.windows & ~same.whole and not (same.missed and can_resume)
    if is_done or not to_send:
        return known, Plan(repeats=_named(same))
    if can_resume:
        resumed = replace(same, running=True, begun=same.begun | to_send)
        items[items.index(same)] = resumed
        return Imports(items), Plan(same.id, same.began_us, to_send)
    if same_rows and same.whole == same.begun:
        return _begin(items, definition, run, same)
    return known, Plan(refusal=_not_resumable(same, run))


def end(known: Imports, definition: Definition, run: End) -> Imports:
    """The record of an import that has ended is kept only if it can tell a copy of the rows."""
    _check_windows(definition, run.windows)
    items = list(known.items)
    if ended := next((each for each in reversed(items) if each.id == run.id), None):
        place = items.index(ended)
        if run.void or not (definition.adds_up or ended.source.rows):
            del items[place]
        else:
            whole = ended.whole if run.refused else ended.whole | run.windows
            missed = ended.missed or run.missed
            items[place] = replace(ended, running=False, whole=whole, missed=missed)
    return Imports(items)


def key_of(leaderboard: int) -> str:
    return f"{records.IMPORTS}{leaderboard}"


def store(
    state: ClusterState, definition: Definition, imports: Imports, now_us: int
) -> Transaction | None:
    """Once the cluster has too many, the leaderboard that has the most forgets its oldest."""
    if list(imports.items) == list(state.imports_of(definition.id).items):
        return None
    changed = {definition.id: Imports(imports.items, now_us)}
    held = {id_: state.imports_of(id_) for id_ in state.catalog.by_id} | changed
    if sum(len(each.items) for each in held.values()) > MOST_IN_CLUSTER:
        _, _, fullest = min(
            (-len(r.items), r.items[0].began_us, i) for i, r in held.items() if r.items
        )
        changed[fullest] = Imports(held[fullest].items[1:], now_us)
    return Transaction(
        state.revisions(records.LEADERBOARDS + definition.name, *map(key_of, changed)),
        {key_of(id_): records.encode(each) for id_, each in changed.items() if each.items},
        tuple(key_of(id_) for id_, each in changed.items() if not each.items),
    )


def _begin(
    items: list[Import], definition: Definition, run: Start, same: Import | None
) -> tuple[Imports, Plan]:
    source, settled = run.source, same.whole if same else 0
    if run.again:
        settled &= ~run.windows
    # The file's own id finds its rows in history even where no record of them is left.
    is_taken = run.again or same or any(each.id == source.file for each in items)
    id_ = run.new_id if is_taken else source.file
    # A file that grows brings along match ids that are older than this import.
    since = [trace.since_us for trace in run.traces if trace.id == id_]
    since += [
        each.since_us
        for each in items
        if _ids_decide(each, run) and _overlap(each.source, source).contains_old
    ]
    begun = Import(
        id_,
        source,
        began_us=run.now_us,
        since_us=min([run.now_us, *since]),
        history_seconds=definition.history_seconds,
        again=run.again,
        running=True,
        begun=settled | run.windows,
        whole=settled,
        settled=settled,
    )
    items = [*items, begun][-MOST_IMPORTS:]
    items[:-MOST_SKETCHED] = [each.without_sketches() for each in items[:-MOST_SKETCHED]]
    return Imports(items), Plan(id_, run.now_us, run.windows & ~settled, is_new=True)


def _check_windows(definition: Definition, windows: int) -> None:
    check_whole("an import's windows", windows, 1, 2 ** len(definition.schedule.names) - 1)


def _in_live(old: Import, definition: Definition) -> Import:
    """What an import left undone in a window no longer matters once that is removed."""
    live = window_set(definition, definition.windows)
    return replace(old, begun=old.begun & live, whole=old.whole & live, settled=old.settled & live)


def _aged(old: Import, definition: Definition, now_us: int) -> Import:
    """A longer history helps only the match ids that had not been forgotten yet."""
    if old.since_us < definition.retention.forgotten_us:
        return replace(old, history_seconds=0)
    seconds = definition.history_seconds
    takes_effect = seconds < old.history_seconds or _is_remembered(old, now_us)
    return replace(old, history_seconds=seconds) if takes_effect else old


def _is_remembered(old: Import, now_us: int) -> bool:
    seconds = max(old.history_seconds - RESUME_MARGIN_SECONDS, old.history_seconds / 2)
    return now_us < old.since_us + seconds * SECOND_US


def _is_same(old: Fingerprint, new: Fingerprint) -> bool:
    """Whether they have the same rows, or are one file whose match ids are made from it."""
    if old.rows and old.rows == new.rows:
        return True
    return old.file == new.file and not (old.rows and (old.has_ids or new.has_ids))


def _has_same_ids(old: Import, run: Start) -> bool:
    return old.source.file == run.source.file or old.source.lines == run.source.lines


def _ids_decide(old: Import, run: Start) -> bool:
    """Whether the partitions will know every row that the two imports share."""
    return old.source.has_ids and run.source.has_ids and _is_remembered(old, run.now_us)


def _overlap(old: Fingerprint, new: Fingerprint) -> Overlap:
    if old.content and old.content == new.content and old.file != new.file:
        return Overlap(0, 0, 0)  # Other columns of one file are other results.
    if old.parts and old.parts == new.parts and old.file != new.file:
        return overlap(old.exact, new.exact)
    return overlap(old.plain, new.plain)


def _superseded(items: list[Import], run: Start) -> list[Import]:
    """Files that now bring times or match ids are no longer taken for copies of one without."""
    return [
        each.without_sketches()
        if each.source.parts != run.source.parts and _overlap(each.source, run.source).is_copy
        else each
        for each in items
    ]


def _copy_among(items: Sequence[Import], run: Start, windows: int) -> str:
    for old in reversed(items):
        found = _overlap(old.source, run.source)
        if old.begun & windows and found.is_copy and not _ids_decide(old, run):
            why = ""
            if run.source.has_ids:
                why = ", whose match ids are older than history"
                why = why if old.source.has_ids else ", which had no --match-id"
            return f"{quoted(run.source.name)} repeats rows of {_named(old)}{why}"
    return ""


def _traced(items: Sequence[Import], run: Start) -> str:
    """History tells of imports that have no sketch, such as those from before there were any."""
    if not run.source.has_ids and any(trace.id == run.source.file for trace in run.traces):
        return ""
    sketched = {each.id for each in items if each.source.plain}
    for trace in (trace for trace in run.traces if trace.id not in sketched):
        recorded = (_named(each) for each in items if each.id == trace.id)
        earlier = next(recorded, f"an import on {_when(trace.since_us)} with the id {trace.id}")
        return f"{quoted(run.source.name)} repeats rows of {earlier}"
    return ""


def _not_resumable(old: Import, run: Start) -> str:
    start = f"{quoted(run.source.name)} repeats {_named(old)}"
    if old.source.rows != run.source.rows:
        return f"{start}, with other values or options"
    if _is_remembered(old, run.now_us):
        return f"{start}, which counted only some rows; only that file, in its order, can finish it"
    return f"{start}, which counted only some rows, and history no longer tells which"


def _named(old: Import) -> str:
    return f"the import of {quoted(old.source.name)} on {_when(old.began_us)}"


def _when(time_us: int) -> str:
    return f"{from_us(time_us):%Y-%m-%d at %H:%M:%S} UTC"
