"""A leaderboard's definition, and the rules for making and changing one."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal, Self

from rankband import limits
from rankband.errors import Conflict, InvalidArgument, quoted
from rankband.text import encode_text

Order = Literal["high", "low"]
Keep = Literal["best", "latest", "sum"]

_FIXED = ("order", "keep", "decimals", "subscores", "everyone")
_WINDOW_OPTIONS = ("timezone", "reset_at", "week_start", "grace", "retain", "starts", "ends")
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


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
    id: int = 0  # Assigned by the cluster, and never reused.
    revision: int = 0  # Grows with every change.
    # The fingerprint that it was created with, so that the same `create` is fine after an update.
    origin: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        encode_text(self.name, "a leaderboard's name")
        check_choice("order", self.order, ("high", "low"))
        check_choice("keep", self.keep, ("best", "latest", "sum"))
        check_whole("decimals", self.decimals, 0, limits.DECIMALS)
        if len(self.subscores) > limits.SUBSCORES:
            raise InvalidArgument(f"a leaderboard has at most {limits.SUBSCORES} subscores")
        for order in self.subscores:
            check_choice("a subscore's order", order, ("high", "low"))
        if self.windows != ("all",):
            raise windows_unsupported(f"windows={quoted(list(self.windows))}")
        self._check_scopes()
        if not 0 < self.history_seconds <= limits.HISTORY_DAYS * 86400:
            raise InvalidArgument(f"history must be between 1s and {limits.HISTORY_DAYS}d")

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

    @cached_property
    def history_seconds(self) -> int:
        return parse_duration(self.history, "history")

    @classmethod
    def of(cls, name: str, options: Mapping[str, Any]) -> Self:
        """A new definition from the options of `create`."""
        return cls(name, **checked_options(options))

    def updated(self, options: Mapping[str, Any]) -> Self:
        """This definition with the options of `update`. Scopes are added to those it has."""
        changes = checked_options(options)
        for option in _FIXED:
            if changes.get(option, getattr(self, option)) != getattr(self, option):
                raise Conflict(f"{option} of leaderboard {quoted(self.name)} can never change")
        known = set(map(_key_set, self.scopes))
        added = [scope for scope in changes.get("scopes", ()) if _key_set(scope) not in known]
        return replace(self, **{**changes, "scopes": (*self.scopes, *added)})

    def differences(self, other: Self) -> list[str]:
        """The options that mean something else in `other`. Spelling and order do not count."""
        mine, theirs = self._meaning(), other._meaning()
        return [option for option in mine if mine[option] != theirs[option]]

    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(self._meaning(), sort_keys=True).encode()).hexdigest()[:16]

    def _meaning(self) -> dict[str, object]:
        scopes = sorted(sorted(_key_set(scope)) for scope in self.scopes)
        return {**self.options(), "scopes": scopes, "history": self.history_seconds}

    def options(self) -> dict[str, Any]:
        """The arguments of `create` that make this definition."""
        return {option: getattr(self, option) for option in _OPTIONS}

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        options = checked_options({option: value[option] for option in _OPTIONS})
        return cls(
            value["name"],
            id=value["id"],
            revision=value["revision"],
            origin=value["origin"],
            **options,
        )


_OPTIONS = tuple(
    f.name for f in fields(Definition) if f.name not in ("name", "id", "revision", "origin")
)


def checked_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Refuses unknown options and values of a foreign type, and turns lists into tuples."""
    checked = dict(options)
    for option, value in options.items():
        if option in _WINDOW_OPTIONS:
            raise windows_unsupported(option)
        if option not in _OPTIONS:
            raise InvalidArgument(f"unknown option {quoted(option)}; use {', '.join(_OPTIONS)}")
        if option in ("subscores", "windows", "scopes"):
            if not isinstance(value, list | tuple) or not all(isinstance(v, str) for v in value):
                raise InvalidArgument(f"{option} must be a list of texts, not {quoted(value)}")
            checked[option] = tuple(value)
        elif not isinstance(value, str | int):
            raise InvalidArgument(
                f"{option} cannot be {quoted(value)}; it is like {getattr(Definition, option)!r}"
            )
    return checked


def windows_unsupported(what: str) -> InvalidArgument:
    return InvalidArgument(f"{what}: time windows are not supported yet; the only window is 'all'")


def parse_duration(text: object, what: str) -> int:
    """Seconds in a duration such as "90s", "5m", "12h" or "30d"."""
    match = re.fullmatch(r"([0-9]{1,12})([smhd])", text) if isinstance(text, str) else None
    if not match:
        raise InvalidArgument(f"{what} must look like '90s', '12h' or '30d', not {quoted(text)}")
    return int(match[1]) * _UNIT_SECONDS[match[2]]


def check_choice(what: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InvalidArgument(
            f"{what} must be {' or '.join(map(repr, choices))}, not {quoted(value)}"
        )


def check_whole(what: str, value: object, lowest: int, highest: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not lowest <= value <= highest:
        raise InvalidArgument(
            f"{what} must be a whole number from {lowest:,} to {highest:,}, not {quoted(value)}"
        )


def _key_set(scope: str) -> frozenset[str]:
    return frozenset(scope.split("+"))
