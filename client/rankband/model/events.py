"""Events: what history, the list of held submits and the audit stream are made of."""

import base64
import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Self

from rankband.errors import InvalidArgument, quoted
from rankband.model.checks import checked_text
from rankband.model.keys import encode_datetime
from rankband.model.scores import (
    Score,
    Subscores,
    parse_typed,
    typed_text,
)

FORMAT = 1
_JSON_TYPES = {
    "leaderboard_id": int,
    "subscores": list,
    "improved": bool,
    **dict.fromkeys(("scope", "periods", "definition"), dict),
}
_ENCODERS: dict[str, Any] = {
    **dict.fromkeys(("time", "at"), lambda instant: instant.isoformat(timespec="microseconds")),
    "score": typed_text,
    "subscores": lambda subscores: list(map(typed_text, subscores)),
    **dict.fromkeys(("data", "state"), lambda data: base64.b64encode(data).decode()),
}


@dataclass(slots=True, kw_only=True)
class Event:
    """One thing that happened. Fields that its `kind` has no use for are None.

    The kinds are "submit"; "approve", "reject", "retract", "restore", "ban", "unban", "remove",
    "disqualify", "reinstate", "merge" and "erase"; and, only in the stream, "entry", "withheld",
    "move", "seat", "profile", "active", "define", "delete" and "gap".

    `id`: the same whenever the event is read.
    `kind`: one of those above.
    `time`: when the cluster received it.
    `leaderboard`: its name.
    `leaderboard_id`: unlike a name, it is never used again.
    `player`, `match_id`: whose submit it is about, and which.
    `score`, `subscores`, `at`, `scope`, `data`: of a submit, or of an entry as it has become. An
        entry that is gone has no score.
    `periods`: the ids of its periods, by window.
    `status`: of a submit: "applied", "held", "rejected" or "retracted".
    `improved`: whether the submit made an entry better.
    `rule`: the one that held it.
    `by`, `reason`: the name of the moderator's token, and why.
    `rollback`: the id of the rollback that retracted it.
    `definition`: for "define", the leaderboard's options.
    `merge`: the id that the notes of both players, and merged submits, have.
    `name`: of a profile.
    `state`: what only `replay` needs.
    """

    id: str
    kind: str
    time: datetime | None = None
    leaderboard: str | None = None
    leaderboard_id: int | None = None
    player: str | None = None
    match_id: str | None = None
    score: Score | None = None
    subscores: Subscores | None = None
    at: datetime | None = None
    scope: dict[str, str] | None = None
    periods: dict[str, str] | None = None
    data: bytes | None = None
    status: str | None = None
    improved: bool | None = None
    rule: str | None = None
    by: str | None = None
    reason: str | None = None
    rollback: str | None = None
    definition: dict[str, Any] | None = field(default=None, repr=False)
    merge: str | None = None
    name: str | None = None
    state: bytes | None = field(default=None, repr=False)

    def to_json(self) -> dict[str, Any]:
        """Leaves out what is None. Numbers that may pass 2^53 are text, and data is base64."""
        values = ((name, getattr(self, name)) for name in _FIELDS)
        plain = {n: _ENCODERS[n](v) if n in _ENCODERS else v for n, v in values if v is not None}
        return {"format": FORMAT, **plain}

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        """Passes over fields that it does not know."""
        if not isinstance(value, Mapping) or type(value.get("format")) is not int:
            raise InvalidArgument(f"{quoted(value)} is not an event")
        if value["format"] > FORMAT:
            raise InvalidArgument(
                f"the event has format {quoted(value['format'])}; this release reads up to {FORMAT}"
            )
        given = (name for name in _FIELDS if value.get(name) is not None or name in ("id", "kind"))
        return cls(**{name: _decoded(name, value.get(name)) for name in given})


def _decoded(name: str, value: Any) -> Any:
    if type(value) is _JSON_TYPES.get(name, str):
        with contextlib.suppress(ValueError, TypeError, InvalidArgument):
            return _DECODERS[name](value) if name in _DECODERS else value
    raise InvalidArgument(f"an event's {name} cannot be {quoted(value)}")


def _instant(text: str) -> datetime:
    instant = datetime.fromisoformat(text)
    encode_datetime(instant)
    return instant


def _texts(value: dict[str, Any]) -> dict[str, str]:
    return {key: text if text == "" else checked_text(text, key) for key, text in value.items()}


_FIELDS = [each.name for each in fields(Event)]
_DECODERS: dict[str, Any] = {
    **dict.fromkeys(("time", "at"), _instant),
    **dict.fromkeys(("scope", "periods"), _texts),
    "score": parse_typed,
    "subscores": lambda subscores: tuple(parse_typed(str(each)) for each in subscores),
    **dict.fromkeys(("data", "state"), lambda text: base64.b64decode(text, validate=True)),
}


@dataclass(slots=True)
class EventBatch:
    """Some of the stream. It may have no events, and only move the cursor on.

    `events`: one player's are in the order in which they happened.
    `cursor`: pass it as `after` to go on behind them.
    """

    events: list[Event]
    cursor: str
