"""The Kafka sink: it reads a batch of events, delivers it, and only then saves its cursor."""

import json
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from confluent_kafka import KafkaError, KafkaException, Producer

from rankband import Client, EventBatch
from rankband.errors import Conflict, Error, InvalidArgument, Unavailable, quoted
from rankband.limits import SETTINGS_BYTES
from rankband.model.events import Event
from rankband_node.identity import LOCK
from rankband_node.storage.disk import LocalDisk, locked
from rankband_node.storage.documents import read_document, write_document
from rankband_ops.audit.lines import read_stream

_FIXED = {
    # Retries keep their order and add no copies. It implies acks=all.
    "enable.idempotence": "true",
    # After a failure the producer stops, rather than deliver a player's later events.
    "enable.gapless.guarantee": "true",
    "message.timeout.ms": "0",  # No outage is too long.
    "partitioner": "murmur2_random",  # By key, as Java's producer does it.
}
_REFUSED = {
    *_FIXED,
    "delivery.timeout.ms",
    "transactional.id",
    "bootstrap.servers",
    "metadata.broker.list",
    "test.mock.num.brokers",
}
_DEFAULTS = {
    "client.id": "rankband",
    "queue.buffering.max.kbytes": "65536",
    "log_level": "0",  # The sink says what is wrong, in one line.
}
_SETTING = re.compile(r"([a-z][a-z0-9._]*)\s*=\s*(.*)")
_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")
_POLL_SECONDS = 0.1  # Signals wait this long.
_PATIENCE_SECONDS = 2.0
_REMINDER_SECONDS = 60.0
_CURSOR = "cursor"  # The file, and the kind of its document.
_RETRY_SECONDS = 0.5  # The client has been trying for its whole timeout by then.


def producer_settings(brokers: str, path: Path | None) -> dict[str, str]:
    if not brokers.strip(", "):
        raise InvalidArgument("--brokers needs at least one HOST:PORT")
    return {**_DEFAULTS, **(_read(path) if path else {}), **_FIXED, "bootstrap.servers": brokers}


def _read(path: Path) -> dict[str, str]:
    """No error shows a value, as it may be a password."""
    name, settings = quoted(path.name), {}
    with path.open("rb") as file:
        content = file.read(SETTINGS_BYTES + 1)
    if len(content) > SETTINGS_BYTES:
        raise InvalidArgument(f"{name} is too large: the limit is {SETTINGS_BYTES:,} bytes")
    try:
        lines = [line.strip() for line in content.decode("utf-8-sig").split("\n")]
    except UnicodeError:
        raise InvalidArgument(f"{name} is not UTF-8 text") from None
    for number, line in enumerate(lines, 1):
        if not line or line.startswith("#"):
            continue
        if not (match := _SETTING.fullmatch(line)):
            raise InvalidArgument(f"line {number} of {name} must be like compression.type=zstd")
        key = (
            match[1] if match[1].startswith("topic.metadata.") else match[1].removeprefix("topic.")
        )
        if key in _REFUSED:
            raise InvalidArgument(f"line {number} of {name}: {key} is for the sink to set")
        settings[key] = match[2]
    return settings


class Topic:
    def __init__(self, name: str, settings: Mapping[str, str], say: Callable[[str], None]) -> None:
        if not _NAME.fullmatch(name) or name in (".", ".."):
            raise InvalidArgument(
                f"a topic's name is 1 to 249 ASCII letters, digits, '.', '_' or '-', "
                f"not {quoted(name)}"
            )
        self.name = name
        self._say = say
        self._trouble = ""
        self._failure: KafkaError | None = None
        try:
            self._producer = Producer({**settings, "error_cb": self._note})
        except (KafkaException, TypeError, ValueError, AttributeError) as error:
            raise InvalidArgument(f"Kafka's settings are wrong: {_reason(error)}") from None

    def _note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN or not self._trouble:
            self._trouble = error.str()

    def _delivered(self, error: KafkaError | None, _: Any) -> None:
        self._failure = self._failure or error

    def deliver(self, events: Sequence[Event]) -> None:
        """Returns once the brokers have them all, however long that takes."""
        try:
            for event in events:
                self._produce(event)
            self._drain()
        except KafkaException as error:
            raise self._refusal(_reason(error)) from None

    def _produce(self, event: Event) -> None:
        value = json.dumps(event.to_json()).encode()
        key = (event.player or event.leaderboard or event.kind).encode()
        while True:
            try:
                return self._producer.produce(self.name, value, key, on_delivery=self._delivered)
            except BufferError:
                if not len(self._producer):
                    raise self._refusal("queue.buffering.max.kbytes is too small") from None
                self._drain()

    def _drain(self) -> None:
        began = time.monotonic()
        due = first_due = began + _PATIENCE_SECONDS
        while self._producer.flush(_POLL_SECONDS) and not self._failure:
            if time.monotonic() >= due:
                self._say(f"waiting for Kafka: {self._trouble or 'the brokers have not answered'}")
                due += _REMINDER_SECONDS
        if self._failure:
            raise self._refusal(self._failure.str())
        if due != first_due:
            self._say(f"Kafka takes events again, after {time.monotonic() - began:.0f} s")
        self._trouble = ""

    def _refusal(self, reason: str) -> Error:
        return Error(f"cannot write to topic {self.name}: {reason}")


def _reason(error: Exception) -> str:
    cause = error.args[0] if error.args else error
    return cause.str() if isinstance(cause, KafkaError) else str(cause)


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
                for batch in read_stream(client, saved["cursor"], follow):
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
