"""Instants and durations. Inside the system an instant is microseconds since 1970."""

import functools
import logging
import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from importlib import resources
from typing import Any
from zoneinfo import ZoneInfo

from rankband.errors import InvalidArgument, quoted

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
SECOND_US = 10**6

_MICROSECOND = timedelta(microseconds=1)
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
log = logging.getLogger(__name__)
# The areas in which later releases of tzdata add zones.
_AREAS = ("Africa", "America", "Antarctica", "Asia", "Atlantic", "Australia", "Europe", "Pacific")
# Links that some hosts have and the package lacks.
_HOST_LINKS = {
    "posixrules": "america/new_york",
    "us/pacific-new": "america/los_angeles",
    "canada/east-saskatchewan": "america/regina",
}


def to_us(at: object, what: str = "at") -> int:
    if not isinstance(at, datetime) or at.utcoffset() is None:
        raise InvalidArgument(f"{what} must be a datetime with a time zone, not {quoted(at)}")
    return (at - EPOCH) // _MICROSECOND


def from_us(time_us: int) -> datetime:
    return EPOCH + time_us * _MICROSECOND


def parse_duration(text: object, what: str) -> int:
    """Seconds in a duration such as "90s", "5m", "12h" or "30d"."""
    match = re.fullmatch(r"([0-9]{1,12})([smhd])", text) if isinstance(text, str) else None
    if not match:
        raise InvalidArgument(f"{what} must look like '90s', '12h' or '30d', not {quoted(text)}")
    return int(match[1]) * _UNIT_SECONDS[match[2]]


class _Zone(ZoneInfo):
    def __reduce__(self) -> tuple[Any, ...]:
        """A zone that was read from a file cannot otherwise be pickled or copied."""
        return find_zone, (self.key,)


@functools.cache
def _names() -> Mapping[str, str]:
    """The package's zones, by their names in lower case."""
    listed = resources.files("tzdata").joinpath("zones").read_text(encoding="ascii").split()
    return {name.lower(): name for name in listed}


def _meant_by(name: str) -> str | None:
    """The package's name for a zone that a host knows by `name`."""
    plain = name.lower().removeprefix("posix/").removeprefix("right/")
    return _names().get(_HOST_LINKS.get(plain, plain))


@functools.cache
def find_zone(name: str) -> ZoneInfo:
    if (meant := _meant_by(name)) != name:
        like = meant or "Europe/Berlin"
        raise InvalidArgument(f"timezone must be a name like {like!r}, not {quoted(name)}")
    with resources.files("tzdata").joinpath(f"zoneinfo/{name}").open("rb") as file:
        return _Zone.from_file(file, key=name)


@functools.lru_cache(maxsize=1_024)
def stored_zone(name: str) -> str:
    """The zone of a stored definition. Release 0.1.0 took the name of any file of the host's."""
    if meant := _meant_by(name):
        return meant
    if name.partition("/")[0] in _AREAS:
        raise InvalidArgument(
            f"a leaderboard has the timezone {quoted(name)}, which the package tzdata on this "
            "machine lacks; upgrade that package"
        )
    log.warning("a leaderboard has the timezone %s, which is unknown; it goes by UTC", quoted(name))
    return "UTC"


def moment_text(time_us: int) -> str:
    """To the microsecond, in a form that `rankband restore --until` takes."""
    return from_us(time_us).isoformat(timespec="microseconds").replace("+00:00", "Z")
