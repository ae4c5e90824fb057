"""Which dumps are kept. Every call blocks."""

from rankband.model.definition import Definition
from rankband_node.archives import names
from rankband_node.archives.manifest import has_manifest, read_manifest
from rankband_node.archives.store import ArchiveStore

_KEPT_DUMPS = 24


def remove_oldest(store: ArchiveStore, dumps: str) -> None:
    for name in list(filter(names.is_dump, store.names(dumps)))[:-_KEPT_DUMPS]:
        store.remove(f"{dumps}/{name}")


def remove_expired(store: ArchiveStore, dumps: str, definition: Definition) -> None:
    """Takes expired periods out of every dump, and removes a dump that has no other."""
    windows = {names.window_name(definition, n): n for n in range(len(definition.schedule.names))}
    schedule = definition.schedule

    def is_kept(folder: str, window: int) -> bool:
        return (
            window in schedule.places
            and has_manifest(store, folder)
            and not schedule.is_expired(
                schedule.named(window, read_manifest(store, folder)["period"])
            )
        )

    for dump in (f"{dumps}/{name}" for name in filter(names.is_dump, store.names(dumps))):
        folders = {f"{dump}/{n}": windows[n] for n in store.names(dump) if n in windows}
        expired = [folder for folder, window in folders.items() if not is_kept(folder, window)]
        for folder in [dump] if len(expired) == len(folders) else expired:
            store.remove(folder)
