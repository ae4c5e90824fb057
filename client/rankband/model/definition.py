"""A leaderboard's definition, and the rules for making and changing one."""

import hashlib
import json
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, asdict, dataclass, field, fields, replace
from datetime import datetime
from functools import cached_property
from typing import Any, Literal, Self

import msgspec

from rankband import limits
from rankband.errors import Conflict, InvalidArgument, quoted
from rankband.model import calendars
from rankband.model.checks import check_choice, check_whole, encode_text
from rankband.model.combinations import clashes
from rankband.model.leagues import LEAGUE, Leagues
from rankband.model.options import CALENDAR, REMOVALS, checked_options, json_options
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
from rankband.model.places import Removed, relisted, with_gaps
from rankband.model.retention import Retention, clock_margin_us
from rankband.model.rules import Rule, parse_rules
from rankband.model.scores import FLOAT, Decimals, best_count
from rankband.model.teams import INHERITED, Teams
from rankband.model.tiers import Tiers
from rankband.model.times import SECOND_US, find_zone, parse_duration, stored_zone, to_us

Order = Literal["high", "low"]
FIXED = (
    *("order", "keep", "decimals", "subscores", "subscore_decimals", "everyone"),
    *("starts", "ends", "teams", "leagues"),
)
# With their least seconds.
_DURATIONS = {"history": 1, "grace": 0, "retain": 0, "dump_every": 1, "inactive_after": 1}
# Release 0.1.0 had none of these. A stored definition has only those that are set.
_LATER = ("subscore_decimals", "unit", "follow", "inactive_after", "teams", "leagues")
_LAG_US = 60 * SECOND_US  # A partition may go by the old definition for a moment longer.
_STATE = ("id", "revision", "origin", "timeline", "retention", "removed")


@dataclass(frozen=True)
class Definition:
    """What a leaderboard ranks, and how. An instance is always valid."""

    name: str
    order: Order = "high"
    keep: str = "best"
    decimals: Decimals = 0
    subscores: tuple[Order, ...] = ()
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
    _: KW_ONLY
    subscore_decimals: tuple[int, ...] = ()  # Empty if no subscore has any.
    unit: Literal["seconds"] | None = None
    follow: tuple[str, ...] = ()
    inactive_after: str | None = None
    teams: Teams | None = None
    leagues: Leagues | None = None
    removed: Removed = field(default=Removed(), repr=False)

    def __hash__(self) -> int:
        return hash((self.id, self.revision))

    def __post_init__(self) -> None:
        encode_text(self.name, "a leaderboard's name")
        self._check_points()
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
        for one, other, why in clashes(self):
            raise InvalidArgument(f"{one} cannot be combined with {other}: {why}")

    def _check_points(self) -> None:
        check_choice("order", self.order, ("high", "low"))
        _ = self.best_count
        if self.decimals != FLOAT:
            check_whole("decimals, unless it is 'float',", self.decimals, 0, limits.DECIMALS)
        if self.unit is not None:
            check_choice("unit", self.unit, ("seconds",))
        if len(self.subscores) > limits.SUBSCORES:
            raise InvalidArgument(f"a leaderboard has at most {limits.SUBSCORES} subscores")
        for order in self.subscores:
            check_choice("a subscore's order", order, ("high", "low"))
        if len(self.subscore_decimals) not in (0, len(self.subscores)):
            raise InvalidArgument("subscore_decimals needs one number for each of subscores")
        for decimals in self.subscore_decimals:
            check_whole("each of subscore_decimals", decimals, 0, limits.DECIMALS)
        if not any(self.subscore_decimals):
            object.__setattr__(self, "subscore_decimals", ())

    def _check_windows(self) -> None:
        if not 0 < len(self.windows) <= limits.WINDOWS:
            raise InvalidArgument(
                f"a leaderboard has 1 to {limits.WINDOWS} windows, not {len(self.windows)}"
            )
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
            own = scope.split("+")
            if len(set(own)) < len(own) or any(not k or k != k.strip() or "=" in k for k in own):
                raise InvalidArgument(
                    f"scope {quoted(scope)} must be distinct keys joined by '+', such as "
                    "'region+mode', with no '=' and no space around a key"
                )
        if len(set(map(key_set, self.scopes))) < len(self.scopes):
            raise InvalidArgument(f"scopes {quoted(list(self.scopes))} name one scope twice")
        if len(keys := _keys_of(self.scopes)) > limits.SCOPE_KEYS:
            raise InvalidArgument(f"a leaderboard's scopes use at most {limits.SCOPE_KEYS} keys")
        for key in (key for key in self.follow if key not in keys):
            raise InvalidArgument(f"follow names {quoted(key)}, which is no key of the scopes")
        if len(set(self.follow)) < len(self.follow):
            raise InvalidArgument(f"follow {quoted(list(self.follow))} names one key twice")
        if not isinstance(self.everyone, bool):
            raise InvalidArgument(f"everyone must be True or False, not {quoted(self.everyone)}")
        if not (self.everyone or self.scopes or self.leagues):
            raise InvalidArgument("everyone=False needs a scope, or there would be no board")

    @cached_property
    def scope_keys(self) -> tuple[str, ...]:
        """The keys that the scopes use, in order of first use. Leagues are a scope too."""
        return _keys_of(self.board_scopes)

    @cached_property
    def board_scopes(self) -> tuple[str, ...]:
        """Those that have boards: with that of the leagues."""
        return (LEAGUE, *self.scopes) if self.leagues else self.scopes

    @cached_property
    def all_scopes(self) -> tuple[str, ...]:
        """As keys number them: with those that have been removed."""
        return with_gaps(self.board_scopes, self.removed.scopes)

    @cached_property
    def all_keys(self) -> tuple[str, ...]:
        """In the order in which a submit's values are stored."""
        return _keys_of(self.all_scopes)

    @cached_property
    def best_count(self) -> int:
        """The N of keep="best N", or 0."""
        if self.keep in ("best", "latest", "sum"):
            return 0
        return best_count(self.keep, "keep", "'best', 'latest', 'sum'")

    @cached_property
    def decimals_of_subscores(self) -> tuple[int, ...]:
        """One number for each subscore, even if none has decimals."""
        return self.subscore_decimals or (0,) * len(self.subscores)

    @cached_property
    def adds_up(self) -> bool:
        """Whether a submit that came twice under two match ids could count twice."""
        return self.keep == "sum" or self.best_count > 0

    @cached_property
    def submit_periods(self) -> int:
        """The periods that one submit can count in."""
        return sum(calendars.rolling_days(window) or 1 for window in self.windows)

    @cached_property
    def submit_weight(self) -> int:
        """The boards that one submit can count on, and the rules, each of which costs as much."""
        return self.submit_periods * (len(self.scopes) + 1 + bool(self.leagues)) + len(self.rules)

    @cached_property
    def inactive_us(self) -> int:
        """Zero if no player is ever hidden."""
        return (self._seconds("inactive_after") or 0) * SECOND_US

    @cached_property
    def tracks_activity(self) -> bool:
        return bool(self.inactive_after) or self.timeline.has_hidden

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
            names := with_gaps(self.windows, self.removed.windows),
            list(map(self._window, names)),
            [place for place in range(len(names)) if place not in dict(self.removed.windows)],
            ALWAYS_US if self.starts is None else to_us(self.starts),
            NEVER_US if self.ends is None else to_us(self.ends),
            self.timeline,
        )

    def _window(self, name: str) -> Window:
        if name in ("all", "season"):
            return AllTime() if name == "all" else Seasons(self.timeline.season_ends_us)
        clock = self.timezone, self.reset_at, self.week_start
        if days := calendars.rolling_days(name):
            return calendars.Rolling(calendars.calendar_of("daily", *clock), days)
        return calendars.calendar_of(name, *clock)

    @cached_property
    def fair_play(self) -> tuple[Rule, ...]:
        return parse_rules(self.rules, self.decimals)

    @cached_property
    def tier_rules(self) -> Tiers:
        # Teams learn their decimals from their source, when they are created.
        decimals = FLOAT if self.teams and not self.timeline.source_id else self.decimals
        return Tiers(self.tiers, self.order == "high", decimals)

    @classmethod
    def of(cls, name: str, options: Mapping[str, Any]) -> Self:
        """A new definition from the options of `create`."""
        checked = checked_options(options, OPTIONS)
        if checked.get("leagues"):
            checked.setdefault("grace", "0s")
        return cls(name, **checked)

    def updated(self, options: Mapping[str, Any]) -> Self:
        """This definition with the options of `update`. Windows, scopes and follow are added."""
        changes = checked_options(options, (*OPTIONS, *REMOVALS))
        if not any(changes.get("subscore_decimals", [1])):
            changes["subscore_decimals"] = ()
        has_calendar = not set(self.schedule.names) <= {"all", "season"}
        for option in (*FIXED, *(CALENDAR if has_calendar else ())):
            if changes.get(option, getattr(self, option)) != getattr(self, option):
                raise Conflict(f"{option} of leaderboard {quoted(self.name)} can never change")
        for option in (*INHERITED, *REMOVALS) if self.teams else ():
            if changes.get(option, own := getattr(self, option, ())) != own:
                raise Conflict(f"teams take {option} from their source; update that leaderboard")
        windows, window_gaps = relisted(
            self.windows, self.schedule.names, self.removed.windows, changes, "windows", str
        )
        if self.leagues and window_gaps:
            raise Conflict("the window of a leaderboard with leagues can never change")
        scopes, scope_gaps = relisted(
            self.scopes, self.all_scopes, self.removed.scopes, changes, "scopes", key_set
        )
        kept = [key for key in self.follow if key in _keys_of(scopes)]
        unfollowed = {*self.removed.follow, *self.follow}.difference(kept)
        barred = unfollowed.intersection(_keys_of(self.scopes)).difference(self.follow)
        for key in (key for key in changes.get("follow", ()) if key in barred):
            raise Conflict(
                f"{quoted(key)} was followed before, and so can only be followed again by the "
                "update that adds its first scope; remove its scopes, or use another key"
            )
        changes |= {
            "windows": windows,
            "scopes": scopes,
            "removed": Removed(window_gaps, scope_gaps, tuple(sorted(unfollowed))),
            "follow": tuple(dict.fromkeys((*kept, *changes.get("follow", ())))),
        }
        if self.inactive_after and changes.get("inactive_after", "") is None:
            changes["timeline"] = replace(self.timeline, has_hidden=True)
        return replace(self, **changes)

    def differences(self, other: Self) -> list[str]:
        """The options that mean something else in `other`. Spelling and order do not count."""
        mine, theirs = self._meaning(), other._meaning()
        own = (option for option in mine if not (self.teams and option in INHERITED))
        return [option for option in own if mine[option] != theirs[option]]

    def fingerprint(self) -> str:
        """Leaves out defaults, so that it stays the same when a release adds an option."""
        meaning, defaults = self._meaning(), Definition(self.name)._meaning()
        chosen = {option: value for option, value in meaning.items() if value != defaults[option]}
        return hashlib.sha256(json.dumps(chosen, sort_keys=True).encode()).hexdigest()[:16]

    def _meaning(self) -> dict[str, object]:
        scopes = sorted(sorted(key_set(scope)) for scope in self.scopes)
        return {
            **json_options(self.options()),
            **{option: self._seconds(option) for option in _DURATIONS},
            "scopes": scopes,
            "windows": (self.windows[0], *sorted(self.windows[1:])),  # The first is the default.
            "reset_at": calendars.parse_clock(self.reset_at),
            "tiers": self.tiers,
            "follow": sorted(self.follow),
        }

    def options(self) -> dict[str, Any]:
        """The arguments of `create` that make this definition."""
        return {option: getattr(self, option) for option in OPTIONS}

    def to_json(self) -> dict[str, Any]:
        state = {"id": self.id, "revision": self.revision, "origin": self.origin}
        timeline = {name: getattr(self.timeline, name) for name in _OF_TIMELINE}
        timeline = {k: v for k, v in timeline.items() if k not in _RARE or v != _RARE[k]}
        options = {k: v for k, v in self.options().items() if v or k not in _LATER}
        if self.removed != Removed():
            state["removed"] = asdict(self.removed)
        if self.retention != Retention():
            state["retention"] = asdict(self.retention)
        return {"name": self.name, **json_options(options), **state, "timeline": timeline}

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        stored = (option for option in OPTIONS if option in value or option not in _LATER)
        options = checked_options({option: value[option] for option in stored}, OPTIONS)
        options["timezone"] = stored_zone(options["timezone"])
        return cls(
            value["name"],
            id=value["id"],
            revision=value["revision"],
            origin=value["origin"],
            timeline=msgspec.convert(value["timeline"], Timeline),
            retention=msgspec.convert(value.get("retention", {}), Retention),
            removed=msgspec.convert(value.get("removed", {}), Removed),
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

    def with_timeline(self, **changes: Any) -> Self:
        """As `replace`, but without checking the options again."""
        copy, timeline = object.__new__(type(self)), replace(self.timeline, **changes)
        vars(copy).update({name: getattr(self, name) for name in _FIELDS}, timeline=timeline)
        return copy


_FIELDS = tuple(f.name for f in fields(Definition))
OPTIONS = tuple(name for name in _FIELDS if name not in ("name", *_STATE))
_OF_TIMELINE = tuple(f.name for f in fields(Timeline))
# The parts of a timeline that few leaderboards use, with the values that are not stored.
_RARE = {
    name: getattr(Timeline(), name)
    for name in ("has_hidden", "settled_us", "source_id", "backlog_us", "stale")
}
_IN_USE: weakref.WeakValueDictionary[str, Definition] = weakref.WeakValueDictionary()


def _keys_of(scopes: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(key for scope in scopes for key in scope.split("+")))


def key_set(scope: str) -> frozenset[str]:
    """The order of a scope's keys does not count."""
    return frozenset(scope.split("+"))
