"""The names of folders in the archive. No user's text goes into one as it is."""

import re
from typing import NamedTuple

from rankband.model.calendars import rolling_days
from rankband.model.definition import Definition
from rankband.model.periods import Span
from rankband.model.times import from_us

RANKS = "ranks"
INDEX = "index"

_SLUG_CHARACTERS = 40
_FILE = re.compile(r"(?:manifest|ranks|index)(?:-r([0-9]+)\.([0-9]+))?(?:\.json|-[0-9]+\.parquet)")


class Revision(NamedTuple):
    number: int  # Counts the rewrites of all a leaderboard's archives.
    writer: int  # The store's revision when it was begun, so a deposed coordinator's comes first.

    @property
    def suffix(self) -> str:
        return f"-r{self.number}.{self.writer}" if self.number else ""


FIRST = Revision(0, 0)


def leaderboard_folder(cluster: str, definition: Definition) -> str:
    slug = re.sub(r"[^A-Za-z0-9-]", "_", definition.name)[:_SLUG_CHARACTERS]
    return f"{cluster}/{definition.id}-{slug}"


def leaderboard_in(name: str) -> int | None:
    match = re.fullmatch(r"([0-9]{1,9})-[A-Za-z0-9_-]+", name)
    return int(match[1]) if match else None


def window_name(definition: Definition, window: int) -> str:
    name = definition.schedule.names[window]
    kind = name if name.isalpha() else name.replace(" ", "-") if rolling_days(name) else "cron"
    is_first = kind != "cron" and definition.schedule.names.index(name) == window
    return kind if is_first else f"{kind}-{window + 1}"  # It may have been removed and added again.


def window_folder(cluster: str, definition: Definition, window: int) -> str:
    return f"{leaderboard_folder(cluster, definition)}/{window_name(definition, window)}"


def period_folder(cluster: str, definition: Definition, span: Span) -> str:
    return f"{window_folder(cluster, definition, span.window)}/{span.id.replace(':', '_')}"


def period_in(name: str) -> str:
    return name.replace("_", ":")


def dumps_folder(cluster: str, definition: Definition) -> str:
    return f"{leaderboard_folder(cluster, definition)}/dumps"


def dump_name(time_us: int) -> str:
    return f"{from_us(time_us):%Y%m%dT%H%M%SZ}"


def is_dump(name: str) -> bool:
    return bool(re.fullmatch(r"[0-9]{8}T[0-9]{6}Z", name))


def part_name(table: str, revision: Revision, number: int) -> str:
    return f"{table}{revision.suffix}-{number:05d}.parquet"


def manifest_name(revision: Revision) -> str:
    return f"manifest{revision.suffix}.json"


def revision_in(name: str) -> Revision | None:
    match = _FILE.fullmatch(name)
    return Revision(int(match[1] or 0), int(match[2] or 0)) if match else None


def is_manifest(name: str) -> bool:
    return name.startswith("manifest") and revision_in(name) is not None
