"""The manifest: written last, it says that a revision is whole, and where each key is in it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rankband_node.archive import names
from rankband_node.archive.names import FIRST, Revision
from rankband_node.archive.store import ArchiveStore
from rankband_node.storage.disk import NewerFormat

_FORMAT = 1


def write_manifest(
    store: ArchiveStore, folder: str, manifest: Mapping[str, Any], revision: Revision = FIRST
) -> None:
    text = json.dumps({"format": _FORMAT, **manifest})
    store.put(f"{folder}/{names.manifest_name(revision)}", text.encode())


def read_manifest(store: ArchiveStore, folder: str, revision: Revision = FIRST) -> dict[str, Any]:
    name = f"{folder}/{names.manifest_name(revision)}"
    with store.open(name) as file:
        manifest = dict(json.loads(file.read()))
        if manifest["format"] > _FORMAT:
            raise NewerFormat(Path(name), manifest["format"], _FORMAT)
    return manifest


def has_manifest(store: ArchiveStore, folder: str) -> bool:
    return any(map(names.is_manifest, store.names(folder)))


def revision_in_force(store: ArchiveStore, folder: str, rewrites: int) -> Revision:
    """A revision is written first, and comes into force when `rewrites` reaches its number."""
    whole = map(names.revision_in, filter(names.is_manifest, store.names(folder)))
    return max((each for each in whole if each and each.number <= rewrites), default=FIRST)


def remove_others(store: ArchiveStore, folder: str, kept: Revision, writer: int) -> None:
    """Spares what a later coordinator has written. Manifests go first."""
    for name in sorted(store.names(folder), key=names.is_manifest, reverse=True):
        if (revision := names.revision_in(name)) and revision != kept and revision.writer <= writer:
            store.remove_file(f"{folder}/{name}")
