"""The Kafka sink: read a batch, deliver it, and only then save its cursor."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypedDict

from rankband import Client, EventBatch
from rankband.errors import Conflict, Unavailable
from rankband_node.identity import LOCK
from rankband_node.storage.disk import LocalDisk, locked
from rankband_node.storage.documents import read_document, write_document
from rankband_ops.audit.kafka import Topic

_CURSOR = "cursor"  # The file, and the kind of its document.
_RETRY_SECONDS = 0.5  # The client has been trying for its whole timeout by then.


class _Saved(TypedDict):
    topic: str
    cursor: str | None


def forward(
    client: Client, topic: Topic, folder: Path, follow: bool, say: Callable[[str], None]
) -> Iterator[EventBatch]:
    """Gives each batch once it is delivered. It holds one at a time, and reads no further."""
    disk, path = LocalDisk(), folder / _CURSOR
    with locked(folder / LOCK):
        saved = read_document(disk, path, _CURSOR, _Saved) or _Saved(topic=topic.name, cursor=None)
        if saved["topic"] != topic.name:
            raise Conflict(f"{folder} belongs to topic {saved['topic']}; give another --data")
        while True:
            try:
                for batch in client.events(after=saved["cursor"], follow=follow):
                    topic.deliver(batch.events)
                    yield batch  # First, so that a crash cannot lose the word of a gap.
                    saved["cursor"] = batch.cursor
                    write_document(disk, path, _CURSOR, saved)
                return
            except Unavailable as error:
                if not follow:
                    raise
                say(f"waiting for the cluster: {error}")
                time.sleep(_RETRY_SECONDS)
