"""The options of `create` and `update`: their names, and their values as JSON."""

import contextlib
from collections.abc import Mapping
from dataclasses import MISSING, asdict, fields
from datetime import UTC, datetime
from typing import Any

from rankband.errors import InvalidArgument, quoted
from rankband.model import calendars
from rankband.model.leagues import Leagues
from rankband.model.teams import Teams
from rankband.model.times import to_us

CALENDAR = ("timezone", "reset_at", "week_start")  # Fixed once a window goes by them.
REMOVALS = ("remove_windows", "remove_scopes")  # Only `update` takes these.
_OPTIONAL = (
    *("retain", "starts", "ends", "max_attempts", "dump_every"),
    *("unit", "inactive_after", "teams", "leagues"),
)
_LISTS = ("subscores", "windows", "scopes", "follow", *REMOVALS)
_NAMED = {"tiers": {"gold": "top 5%"}, "rules": {"impossible": "reject score > 100000"}}
_NESTED: dict[str, type[Teams | Leagues]] = {"teams": Teams, "leagues": Leagues}
_LIKE: dict[str, object] = {
    "order": "high",
    "keep": "best",
    "decimals": 2,
    "unit": "seconds",
    "max_attempts": 3,
    "timezone": "UTC",
    "reset_at": "00:00",
    "week_start": "monday",
    "history": "7d",
    "grace": "5m",
    "everyone": True,
    "signed": True,
}


def checked_options(options: Mapping[str, Any], known: tuple[str, ...]) -> dict[str, Any]:
    """Refuses unknown options and values of a foreign type. Takes them as JSON values too."""
    for option in (option for option in options if option not in known):
        raise InvalidArgument(f"unknown option {quoted(option)}; use {', '.join(known)}")
    return {option: _checked(option, value) for option, value in options.items()}


def _checked(option: str, value: object) -> object:
    if value is None and option in _OPTIONAL:
        return None
    if option in _LISTS:
        if not isinstance(value, list | tuple) or not all(isinstance(v, str) for v in value):
            raise InvalidArgument(f"{option} must be a list of texts, not {quoted(value)}")
        return tuple(" ".join(v.split()) if option.endswith("windows") else v for v in value)
    if option == "subscore_decimals":
        if not isinstance(value, list | tuple):
            raise InvalidArgument(f"{option} must be a list like [0, 1], not {quoted(value)}")
        return tuple(value)
    if option in _NAMED:
        return _checked_named(option, value)
    if option in _NESTED:
        return _checked_nested(option, value)
    if option in ("starts", "ends"):
        return _checked_instant(option, value)
    if not isinstance(value, str if option in CALENDAR else str | int):
        like = _LIKE.get(option, "30d")
        raise InvalidArgument(f"{option} cannot be {quoted(value)}; it is like {like!r}")
    return value.lower() if option == "week_start" and isinstance(value, str) else value


def _checked_nested(option: str, value: object) -> Teams | Leagues:
    kind = _NESTED[option]
    if isinstance(value, kind):
        return value
    names = [each.name for each in fields(kind)]
    needed = [each.name for each in fields(kind) if each.default is MISSING]
    if not (isinstance(value, Mapping) and set(needed) <= value.keys() <= set(names)):
        raise InvalidArgument(
            f"{option} must be a rankband.{kind.__name__} or a table of {', '.join(names)}, "
            f"which needs {' and '.join(needed)}; not {quoted(value)}"
        )
    return kind(**value)


def _checked_named(option: str, value: Any) -> tuple[tuple[str, str], ...]:
    try:
        given = len(value or ())
        pairs = tuple(dict(() if value is None else value).items())
    except (TypeError, ValueError):
        pairs = ((None, None),)
    if not all(isinstance(text, str) for pair in pairs for text in pair):
        raise InvalidArgument(f"{option} must be like {_NAMED[option]}, not {quoted(value)}")
    if len(pairs) < given:
        raise InvalidArgument(f"{option} {quoted(value)} use one name twice")
    return pairs


def _checked_instant(option: str, value: Any) -> datetime:
    with contextlib.suppress(ValueError):
        value = datetime.fromisoformat(value) if isinstance(value, str) else value
    if not calendars.EARLIEST_US < to_us(value, option) < calendars.LATEST_US:
        raise InvalidArgument(f"{option} must be in the years 1970 to 7999")
    instant: datetime = value.astimezone(UTC)
    return instant


def json_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Checked options as JSON values."""
    plain = {o: v.isoformat() if isinstance(v, datetime) else v for o, v in options.items()}
    plain |= {option: asdict(options[option]) for option in _NESTED if options.get(option)}
    return plain | {option: dict(options[option]) for option in _NAMED if option in options}
