"""Events as JSON Lines, with a line for the cursor after each batch."""

import json
from collections.abc import AsyncIterator, Collection, Iterator
from functools import partial
from pathlib import Path
from stat import S_ISREG

from rankband.admin.replay import check_replayable, definition_in, undefined
from rankband.blocking import Client, iterate_in
from rankband.errors import Conflict, InvalidArgument, quoted
from rankband.limits import DEFAULT_TIMEOUT_SECONDS
from rankband.model.events import FORMAT, Event, EventBatch
from rankband.session import Session
from rankband_node.audit.stream import event_batches
from rankband_ops.transfer.source import LINE_CHARACTERS

_CURSOR = "cursor"


def read_stream(client: Client, after: str | None, follow: bool) -> Iterator[EventBatch]:
    """As `client.events`, but this process decodes the logs, and so spares the nodes that work."""

    def batches(session: Session) -> AsyncIterator[EventBatch]:
        looks = event_batches(session.router, after, follow, DEFAULT_TIMEOUT_SECONDS)
        return (batch async for batch in looks if batch)

    return iterate_in(client, batches)


def lines_of(batch: EventBatch) -> str:
    values = [event.to_json() for event in batch.events]
    values.append({"format": FORMAT, "kind": _CURSOR, "cursor": batch.cursor})
    return "".join(json.dumps(value) + "\n" for value in values)


def replayable(path: Path, taken: Collection[str]) -> Iterator[Event]:
    """Checks the whole file before it returns. Then gives the last definitions, and the rest.

    So only each player's own events need be in order, as they are in a Kafka topic. `taken` are the
    names that the new cluster already uses.
    """
    if not S_ISREG(path.stat().st_mode):
        raise InvalidArgument(f"{quoted(path.name)} must be a regular file, as it is read twice")
    defines: dict[int | None, tuple[int, Event]] = {}
    first_uses: dict[int | None, Event] = {}
    deleted: set[int | None] = set()
    count = 0
    for event in _events(path):
        id_, count = event.leaderboard_id, count + 1
        if event.kind == "delete":
            deleted.add(id_)
        elif event.kind == "define":
            revision = definition_in(event).revision
            if id_ not in defines or revision > defines[id_][0]:
                defines[id_] = revision, event
        elif id_ is not None:
            first_uses.setdefault(id_, event)
    for id_, event in first_uses.items():
        if id_ not in defines and id_ not in deleted:
            raise undefined(event)
    lasting = [event for id_, (_, event) in defines.items() if id_ not in deleted]
    lasting.sort(key=lambda event: bool(definition_in(event).teams))  # After their sources.
    for name in (definition_in(event).name for event in lasting):
        if name in taken:
            raise Conflict(f"leaderboard {quoted(name)} exists; replay needs its name free")

    def in_order() -> Iterator[Event]:
        yield from lasting
        # The file may have grown meanwhile, by lines that have not been checked.
        for _, event in zip(range(count), _events(path), strict=False):
            if event.kind != "define" and event.leaderboard_id not in deleted:
                yield event

    return in_order()


def _events(path: Path) -> Iterator[Event]:
    with path.open("rb") as file:
        for number, line in enumerate(iter(partial(file.readline, LINE_CHARACTERS), b""), 1):
            try:
                event = _parse(line) if line.strip() else None
            except InvalidArgument as error:
                raise InvalidArgument(f"line {number:,} of {quoted(path.name)}: {error}") from None
            if event:
                yield event


def _parse(line: bytes) -> Event | None:
    if len(line) == LINE_CHARACTERS:
        raise InvalidArgument(f"it is too long: the limit is {LINE_CHARACTERS:,} bytes")
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        raise InvalidArgument("it is not JSON") from None
    if isinstance(value, dict) and value.get("kind") == _CURSOR:
        return None
    event = Event.from_json(value)
    check_replayable(event)
    return event
