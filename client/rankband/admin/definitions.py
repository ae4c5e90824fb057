"""A definition that a caller brings whole, timeline and all, as `replay` does."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from itertools import pairwise
from typing import Any, TypedDict

from rankband import limits
from rankband.errors import InvalidArgument
from rankband.model.calendars import EARLIEST_US, LATEST_US
from rankband.model.checks import check_whole, converted
from rankband.model.definition import Definition
from rankband.model.periods import Timeline
from rankband.model.retention import Retention
from rankband.model.times import stored_zone

_ORIGIN_CHARACTERS = 16


class _Timeline(TypedDict):
    as_of_us: int
    opened_us: list[int]
    season_ends_us: list[int]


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
    if (
        len(origin) > _ORIGIN_CHARACTERS
        or len(opened) > limits.WINDOWS
        or len(ends) > limits.SEASONS
        or not all(0 <= time_us < LATEST_US for time_us in (timeline["as_of_us"], *opened))
        or not all(a < b for a, b in pairwise((EARLIEST_US, *ends, LATEST_US)))
    ):
        raise InvalidArgument("the definition has a malformed origin or timeline")
    retention = converted(stored.pop("retention", asdict(Retention())), Retention, "the retention")
    check_whole("the start of history", retention.forgotten_us, 0, LATEST_US)
    if isinstance(zone := stored.get("timezone"), str):
        stored["timezone"] = stored_zone(zone)
    return replace(
        Definition.of(stored.pop("name"), stored),
        id=id_,
        revision=revision,
        origin=origin,
        timeline=Timeline(timeline["as_of_us"], opened, ends),
        retention=retention,
    )
