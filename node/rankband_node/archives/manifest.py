"""The manifest: written last, it says that a revision is whole, and where each key is in it."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rankband_node.archives import names
from rankband_node.archives.names import FIRST, Revision
from rankband_node.archives.store import ArchiveStore
from rankband_node.storage.disk import NewerFormat

_FORMAT = 1
_DIGEST_BYTES = 8


def write_manifest(
    store: ArchiveStore, folder: str, manifest: Mapping[str, Any], revision: Revision = FIRST
) -> None:
    text = json.dumps({"format": _FORMAT, **manifest})
    store.put(f"{folder}/{names.manifest_name(revision)}", text.encode())


def read_manifest(store: ArchiveStore, folder: str, revision: Revision = FIRST) -> dict[str, Any]:
    name = f"{folder}/{names.manifest_name(revision)}"
    with store.open(name) as file:
        try:
            manifest: dict[str, Any] = json.loads(file.read())
            if manifest["format"] > _FORMAT:
                raise NewerFormat(Path(name), manifest["format"], _FORMAT)
            if all(_checks(manifest)):
                return manifest
        except (TypeError, KeyError, ValueError, RecursionError):
            pass
        raise ValueError("it is damaged, or is not the manifest of a period")


def _checks(manifest: dict[str, Any]) -> Iterator[object]:
    """Covers all that readers use. Where a value has the wrong shape, this may raise instead."""
    yield isinstance(manifest["period"], str)
    yield all(type(number) is int for number in (manifest["entries"], *manifest["cut"]))
    yield len(bytes.fromhex(manifest["digest"])) == _DIGEST_BYTES and manifest["digest"].isalnum()
    for listing in (manifest[names.RANKS], manifest.get(names.INDEX, manifest[names.RANKS])):
        yield bool(bytes.fromhex(listing["last"])) == bool(manifest["entries"])
        yield all(names.revision_in(file["name"]) for file in listing["files"])
        groups = [group for file in listing["files"] for group in file["groups"]]
        yield all(bytes.fromhex(k) and type(n) is int and 0 < n < 2**31 for k, n in groups)
        yield sum(count for _, count in groups) == manifest["entries"]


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
