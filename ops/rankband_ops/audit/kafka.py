"""Writing events to a Kafka topic. This is the only module that needs confluent-kafka."""

import json
import re
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer

from rankband.errors import Error, InvalidArgument, quoted
from rankband.events import Event

_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")
_POLL_SECONDS = 0.1  # Signals wait this long.
_PATIENCE_SECONDS = 2.0
_REMINDER_SECONDS = 60.0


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
