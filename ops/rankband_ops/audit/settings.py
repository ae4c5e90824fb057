"""The settings of the Kafka producer: those that the promises rest on, and the operator's own."""

import re
from pathlib import Path

from rankband.errors import InvalidArgument, quoted
from rankband.limits import SETTINGS_BYTES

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
