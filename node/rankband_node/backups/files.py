"""The files of one cluster's archived periods, by their names below its folder. Calls block."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from rankband.definition import Definition
from rankband.errors import InvalidArgument, NotFound, quoted
from rankband.periods import Span
from rankband_node.archive import names
from rankband_node.archive.manifest import read_manifest, revision_in_force
from rankband_node.archive.store import ArchiveStore

_FOLDER = re.compile(r"[\w+-]+/[\w+-]+/[\w+-]+", re.ASCII)


def archived_spans(definition: Definition) -> Iterator[Span]:
    schedule, timeline = definition.schedule, definition.timeline
    spans = schedule.ending_after(timeline.expired_us)
    return filter(schedule.is_archived, takewhile(lambda s: s.end_us <= timeline.final_us, spans))


def folder_of(definition: Definition, span: Span) -> str:
    return names.period_folder("", definition, span).removeprefix("/")


def check_name(name: str) -> None:
    folder, _, file = name.rpartition("/")
    if not (_FOLDER.fullmatch(folder) and names.revision_in(file)):
        raise InvalidArgument(f"{quoted(name)} is not the name of a file in an archive")


@dataclass(frozen=True)
class ArchiveFiles:
    store: ArchiveStore
    cluster: str

    def manifest(self, definition: Definition, span: Span) -> dict[str, Any]:
        """That of the revision in force."""
        folder = names.period_folder(self.cluster, definition, span)
        revision = revision_in_force(self.store, folder, definition.timeline.rewrites)
        return read_manifest(self.store, folder, revision)

    def read(self, name: str) -> bytes:
        check_name(name)
        folder, _, file = f"{self.cluster}/{name}".rpartition("/")
        if file not in self.store.names(folder):
            raise NotFound(f"the archive has no file {folder}/{file}")
        with self.store.open(f"{folder}/{file}") as source:
            return source.read()

    def put(self, name: str, data: bytes) -> None:
        check_name(name)
        self.store.put(f"{self.cluster}/{name}", data)
