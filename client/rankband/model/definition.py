"""A leaderboard's definition, and the rules for making and changing one."""

import contextlib
import hashlib
import json
import weakref
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal, Self

import msgspec

from rankband import limits
from rankband.errors import Conflict, InvalidArgument, quoted
from rankband.model import calendars
from rankband.model.checks import check_choice, check_whole, encode_text
from rankband.model.periods import (
    ALWAYS_US,
    LEADERBOARD_BYTES,
    NEVER_US,
    AllTime,
    Schedule,
    Seasons,
    Span,
    Timeline,
    Window,
)
from rankband.model.retention import Retention, clock_margin_us
from rankband.model.rules import Rule, parse_rules
from rankband.model.tiers import Tiers
from rankband.model.times import SECOND_US, find_zone, parse_duration, stored_zone, to_us

Order = Literal["high", "low"]
Keep = Literal["best", "latest", "sum"]

FIXED = ("order", "keep", "decimals", "subscores", "everyone", "starts", "ends")
_CALENDAR = ("timezone", "reset_at", "week_start")  # Fixed once a window goes by them.
_DURATIONS = {"history": 1, "grace": 0, "retain": 0, "dump_every": 1}  # With their least seconds.
_OPTIONAL = ("retain", "starts", "ends", "max_attempts", "dump_every")
_NAMED = {"tiers": {"gold": "top 5%"}, "rules": {"impossible": "reject score > 100000"}}
_LAG_US = 60 * SECOND_US  # A partition may go by the old definition for a moment longer.
_STATE = ("id", "revision", "origin", "timeline", "retention")


@dataclass(frozen=True)
class Definition:
    """What a leaderboard ranks, and how. An instance is always valid."""

    name: str
    order: Order = "high"
    keep: Keep = "best"
    decimals: int = 0
    subscores: tuple[Order, ...] = ()
    # Keys name a window or a scope by its place in these two, so they only grow at the end.
    windows: tuple[str, ...] = ("all",)
    scopes: tuple[str, ...] = ()
    everyone: bool = True
    history: str = "7d"
    timezone: str = "UTC"
    reset_at: str = "00:00"
    week_start: str = "monday"
    grace: str = "5m"
    retain: str | None = None
    starts: datetime | None = None
    ends: datetime | None = None
    max_attempts: int | None = None
    tiers: tuple[tuple[str, str], ...] = ()
    dump_every: str | None = None
    rules: tuple[tuple[str, str], ...] = ()
    signed: bool = False
    id: int = 0  # Assigned by the cluster, and never reused.
    revision: int = 0  # Grows with every change.
    # The fingerprint that it was created with, so that the same `create` is fine after an update.
    origin: str = field(default="", repr=False)
    timeline: Timeline = field(default=Timeline(), repr=False)
    retention: Retention = field(default=Retention(), repr=False)

    def __hash__(self) -> int:
        return hash((self.id, self.revision))

    def __post_init__(self) -> None:
        encode_text(self.name, "a leaderboard's name")
        check_choice("order", self.order, ("high", "low"))
        check_choice("keep", self.keep, ("best", "latest", "sum"))
        check_whole("decimals", self.decimals, 0, limits.DECIMALS)
        if len(self.subscores) > limits.SUBSCORES:
            raise InvalidArgument(f"a leaderboard has at most {limits.SUBSCORES} subscores")
        for order in self.subscores:
            check_choice("a subscore's order", order, ("high", "low"))
        self._check_windows()
        self._check_scopes()
        for option, least in _DURATIONS.items():
            seconds = self._seconds(option)
            if seconds is not None and not least <= seconds <= limits.DURATION_DAYS * 86400:
                raise InvalidArgument(f"{option} must be from {least}s to {limits.DURATION_DAYS}d")
        if self.max_attempts is not None:
            check_whole("max_attempts", self.max_attempts, 1, limits.ATTEMPTS)
        if not isinstance(self.signed, bool):
            raise InvalidArgument(f"signed must be True or False, not {quoted(self.signed)}")
        _ = self.tier_rules, self.fair_play

    def _check_windows(self) -> None:
        if not 0 < len(self.windows) <= limits.WINDOWS:
            raise InvalidArgument(f"a leaderboard has 1 to {limits.WINDOWS} windows")
        if len(set(self.windows)) < len(self.windows):
            raise InvalidArgument(f"windows {quoted(list(self.windows))} name one window twice")
        for window in self.windows:
            encode_text(window, "a window")
        find_zone(self.timezone)
        calendars.parse_clock(self.reset_at)
        check_choice("week_start", self.week_start, calendars.WEEKDAYS)
        if self.schedule.starts_us >= self.schedule.ends_us:
            raise InvalidArgument("ends must be later than starts")

    def _check_scopes(self) -> None:
        if len(self.scopes) > limits.SCOPES:
            raise InvalidArgument(f"a leaderboard has at most {limits.SCOPES} scopes")
        for scope in self.scopes:
            encode_text(scope, "a scope")
            keys = scope.split("+")
            if len(set(keys)) < len(keys) or any(not k or k != k.strip() or "=" in k for k in keys):
                raise InvalidArgument(
                    f"scope {quoted(scope)} must be distinct keys joined by '+', such as "
                    "'region+mode', with no '=' and no space around a key"
                )
        if len(set(map(_key_set, self.scopes))) < len(self.scopes):
            raise InvalidArgument(f"scopes {quoted(list(self.scopes))} name one scope twice")
        if len(self.scope_keys) > limits.SCOPE_KEYS:
            raise InvalidArgument(f"a leaderboard's scopes use at most {limits.SCOPE_KEYS} keys")
        if not isinstance(self.everyone, bool):
            raise InvalidArgument(f"everyone must be True or False, not {quoted(self.everyone)}")
        if not self.everyone and not self.scopes:
            raise InvalidArgument("everyone=False needs a scope, or there would be no board")

    @cached_property
    def scope_keys(self) -> tuple[str, ...]:
        """The keys that the scopes use, in order of first use."""
        return tuple(dict.fromkeys(key for scope in self.scopes for key in scope.split("+")))

    @property
    def submit_weight(self) -> int:
        """The boards that one submit can count on, and the rules, each of which costs as much."""
        return len(self.windows) * (len(self.scopes) + 1) + len(self.rules)

    def _seconds(self, option: str) -> int | None:
        text = getattr(self, option)
        return None if text is None else parse_duration(text, option)

    @cached_property
    def history_seconds(self) -> int:
        return parse_duration(self.history, "history")

    @property
    def history_us(self) -> int:
        return self.history_seconds * SECOND_US

    def forgets_before_us(self, now_us: int) -> int:
        """Submits that were received before this time are folded away."""
        return now_us - self.retention.history.kept_us(self.history_us, now_us)

    def hidden_from_us(self, span: Span) -> int:
        """When a period can no longer be read. It may be destroyed later."""
        schedule = self.schedule
        if schedule.is_expired(span):
            return ALWAYS_US
        has_ended = span.end_us > schedule.opened_us(span.window) and schedule.is_final(span)
        return span.end_us + self.retain_us if has_ended and self.retain is not None else NEVER_US

    def retention_after(self, old: Self, now_us: int) -> Retention:
        """For this definition, as it takes the place of `old`."""
        before, forgotten_us = old.retention, old.retention.forgotten_us
        kept_us = before.history.kept_us(old.history_us, now_us)
        reached_us = now_us - kept_us + clock_margin_us(kept_us)
        if self.history_us > kept_us and now_us - kept_us > old.schedule.opened_us(0) - _LAG_US:
            forgotten_us = max(forgotten_us, reached_us)
        return Retention(
            forgotten_us,
            before.history.changed(old.history_us, self.history_us, now_us),
            before.retain.changed(old.retain_us, self.retain_us, now_us),
            now_us + _LAG_US if self.grace_us < old.grace_us else before.grace_cut_us,
        )

    @cached_property
    def grace_us(self) -> int:
        return parse_duration(self.grace, "grace") * SECOND_US

    @cached_property
    def retain_us(self) -> int:
        seconds = self._seconds("retain")
        return NEVER_US if seconds is None else seconds * SECOND_US

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule(
            self.id.to_bytes(LEADERBOARD_BYTES),
            self.windows,
            list(map(self._window, self.windows)),
            ALWAYS_US if self.starts is None else to_us(self.starts),
            NEVER_US if self.ends is None else to_us(self.ends),
            self.timeline,
        )

    def _window(self, name: str) -> Window:
        if name in ("all", "season"):
            return AllTime() if name == "all" else Seasons(self.timeline.season_ends_us)
        return calendars.calendar_of(name, self.timezone, self.reset_at, self.week_start)

    @cached_property
    def fair_play(self) -> tuple[Rule, ...]:
        return parse_rules(self.rules, self.decimals)

    @cached_property
    def tier_rules(self) -> Tiers:
        return Tiers(self.tiers, self.order == "high", self.decimals)

    @classmethod
    def of(cls, name: str, options: Mapping[str, Any]) -> Self:
        """A new definition from the options of `create`."""
        return cls(name, **checked_options(options))

    def updated(self, options: Mapping[str, Any]) -> Self:
        """This definition with the options of `update`. Windows and scopes are added."""
        changes = checked_options(options)
        has_calendar = not set(self.windows) <= {"all", "season"}
        for option in (*FIXED, *(_CALENDAR if has_calendar else ())):
            if changes.get(option, getattr(self, option)) != getattr(self, option):
                raise Conflict(f"{option} of leaderboard {quoted(self.name)} can never change")
        known = set(map(_key_set, self.scopes))
        added = [scope for scope in changes.get("scopes", ()) if _key_set(scope) not in known]
        windows = tuple(dict.fromkeys((*self.windows, *changes.get("windows", ()))))
        return replace(self, **{**changes, "scopes": (*self.scopes, *added), "windows": windows})

    def differences(self, other: Self) -> list[str]:
        """The options that mean something else in `other`. Spelling and order do not count."""
        mine, theirs = self._meaning(), other._meaning()
        return [option for option in mine if mine[option] != theirs[option]]

    def fingerprint(self) -> str:
        """Leaves out defaults, so that it stays the same when a release adds an option."""
        meaning, defaults = self._meaning(), Definition(self.name)._meaning()
        chosen = {option: value for option, value in meaning.items() if value != defaults[option]}
        return hashlib.sha256(json.dumps(chosen, sort_keys=True).encode()).hexdigest()[:16]

    def _meaning(self) -> dict[str, object]:
        scopes = sorted(sorted(_key_set(scope)) for scope in self.scopes)
        return {
            **json_options(self.options()),
            **{option: self._seconds(option) for option in _DURATIONS},
            "scopes": scopes,
            "windows": (self.windows[0], *sorted(self.windows[1:])),  # The first is the default.
            "reset_at": calendars.parse_clock(self.reset_at),
            "tiers": self.tiers,
        }

    def options(self) -> dict[str, Any]:
        """The arguments of `create` that make this definition."""
        return {option: getattr(self, option) for option in OPTIONS}

    def to_json(self) -> dict[str, Any]:
        state = {"id": self.id, "revision": self.revision, "origin": self.origin}
        timeline = {name: getattr(self.timeline, name) for name in _OF_TIMELINE}
        if self.retention != Retention():
            state["retention"] = asdict(self.retention)
        return {"name": self.name, **json_options(self.options()), **state, "timeline": timeline}

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        options = checked_options({option: value[option] for option in OPTIONS})
        options["timezone"] = stored_zone(options["timezone"])
        return cls(
            value["name"],
            id=value["id"],
            revision=value["revision"],
            origin=value["origin"],
            timeline=msgspec.convert(value["timeline"], Timeline),
            retention=msgspec.convert(value.get("retention", {}), Retention),
            **options,
        )

    @cached_property
    def text(self) -> str:
        """As JSON."""
        return json.dumps(self.to_json())

    @classmethod
    def from_text(cls, text: str) -> "Definition":
        """Parses each text once, however many of a node's partitions have it."""
        return _IN_USE.get(text) or cls.from_json(json.loads(text)).shared()

    def shared(self) -> "Definition":
        """The one instance of all that are equal to this."""
        return _IN_USE.setdefault(self.text, self)

    def with_timeline(self, timeline: Timeline) -> Self:
        """As `replace`, but without checking the options again."""
        copy = object.__new__(type(self))
        vars(copy).update({name: getattr(self, name) for name in _FIELDS}, timeline=timeline)
        return copy


_FIELDS = tuple(f.name for f in fields(Definition))
OPTIONS = tuple(name for name in _FIELDS if name not in ("name", *_STATE))
_OF_TIMELINE = tuple(f.name for f in fields(Timeline))
_IN_USE: weakref.WeakValueDictionary[str, Definition] = weakref.WeakValueDictionary()


def checked_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Refuses unknown options and values of a foreign type. Takes them as JSON values too."""
    return {option: _checked(option, value) for option, value in options.items()}


def _checked(option: str, value: object) -> object:
    if option not in OPTIONS:
        raise InvalidArgument(f"unknown option {quoted(option)}; use {', '.join(OPTIONS)}")
    if value is None and option in _OPTIONAL:
        return None
    if option in ("subscores", "windows", "scopes"):
        if not isinstance(value, list | tuple) or not all(isinstance(v, str) for v in value):
            raise InvalidArgument(f"{option} must be a list of texts, not {quoted(value)}")
        return tuple(" ".join(v.split()) if option == "windows" else v for v in value)
    if option in _NAMED:
        return _checked_named(option, value)
    if option in ("starts", "ends"):
        return _checked_instant(option, value)
    if not isinstance(value, str if option in _CALENDAR else str | int):
        like = getattr(Definition, option) or {"decimals": 2, "max_attempts": 3}.get(option, "30d")
        raise InvalidArgument(f"{option} cannot be {quoted(value)}; it is like {like!r}")
    return value.lower() if option == "week_start" and isinstance(value, str) else value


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
    return plain | {option: dict(options[option]) for option in _NAMED if option in options}


def _key_set(scope: str) -> frozenset[str]:
    return frozenset(scope.split("+"))
