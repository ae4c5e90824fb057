"""A definition that a caller brings whole, timeline and all, as `replay` does."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from itertools import pairwise
from typing import Any, NotRequired, TypedDict

from rankband import limits
from rankband.errors import InvalidArgument
from rankband.model.calendars import EARLIEST_US, LATEST_US
from rankband.model.checks import check_whole, converted, encode_text
from rankband.model.definition import Definition
from rankband.model.periods import Timeline
from rankband.model.places import Removed
from rankband.model.retention import Retention
from rankband.model.times import stored_zone

_ORIGIN_CHARACTERS = 16


class _Timeline(TypedDict):
    as_of_us: int
    opened_us: list[int]
    season_ends_us: list[int]
    has_hidden: NotRequired[bool]
    expired_us: NotRequired[int]


class _Stored(TypedDict):
    name: str
    id: int
    revision: int
    origin: str
    timeline: _Timeline


def foreign_definition(value: Mapping[str, Any]) -> Definition:
    """Of the timeline it keeps only what says which periods there are."""
    stored = converted(value, _Stored, "the definition")
    stored = {**value, **stored}
    id_, revision, origin, timeline = map(stored.pop, ("id", "revision", "origin", "timeline"))
    check_whole("a leaderboard's id", id_, 0, limits.LEADERBOARD_IDS)
    opened, ends = tuple(timeline["opened_us"]), tuple(timeline["season_ends_us"])
    expired_us = timeline.get("expired_us", 0)
    if (
        len(origin) > _ORIGIN_CHARACTERS
        or len(opened) > limits.WINDOWS + limits.REMOVED
        or len(ends) > limits.SEASONS
        or not all(
            0 <= time_us < LATEST_US for time_us in (timeline["as_of_us"], expired_us, *opened)
        )
        or not all(a < b for a, b in pairwise((EARLIEST_US, *ends, LATEST_US)))
    ):
        raise InvalidArgument("the definition has a malformed origin or timeline")
    retention = converted(stored.pop("retention", asdict(Retention())), Retention, "the retention")
    check_whole("the start of history", retention.forgotten_us, 0, LATEST_US)
    removed = converted(stored.pop("removed", asdict(Removed())), Removed, "what was removed")
    if isinstance(zone := stored.get("timezone"), str):
        stored["timezone"] = stored_zone(zone)
    made = Definition.of(stored.pop("name"), stored)
    for gaps, kept in ((removed.windows, made.windows), (removed.scopes, made.all_scopes)):
        places = [-1, *(place for place, name in gaps if encode_text(name, "a removed name"))]
        if len(gaps) > limits.REMOVED or not all(
            a < b for a, b in pairwise([*places, len(kept) + len(gaps)])
        ):
            raise InvalidArgument("the definition's removed windows or scopes are malformed")
    return replace(
        made,
        removed=removed,
        id=id_,
        revision=revision,
        origin=origin,
        timeline=Timeline(
            timeline["as_of_us"],
            opened,
            ends,
            expired_us=expired_us,
            has_hidden=timeline.get("has_hidden", False),
        ),
        retention=retention,
    )
