"""The manifest: written last, it says that a folder is whole, and where each key is in it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rankband_node.archive.names import MANIFEST
from rankband_node.archive.store import ArchiveStore
from rankband_node.storage.disk import NewerFormat

_FORMAT = 1


def write_manifest(store: ArchiveStore, folder: str, manifest: Mapping[str, Any]) -> None:
    store.put(f"{folder}/{MANIFEST}", json.dumps({"format": _FORMAT, **manifest}).encode())


def read_manifest(store: ArchiveStore, folder: str) -> dict[str, Any]:
    with store.open(f"{folder}/{MANIFEST}") as file:
        manifest = dict(json.loads(file.read()))
        if manifest["format"] > _FORMAT:
            raise NewerFormat(Path(folder, MANIFEST), manifest["format"], _FORMAT)
    return manifest


def has_manifest(store: ArchiveStore, folder: str) -> bool:
    return MANIFEST in store.names(folder)
