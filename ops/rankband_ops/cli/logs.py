"""A node's log on standard error: lines for people, or JSON for programs."""

import json
import logging
from datetime import UTC, datetime
from typing import Literal

from rankband_ops.cli.output import printable

LogFormat = Literal["text", "json"]


def start_logging(form: LogFormat) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines() if form == "json" else TextLines())
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    logging.captureWarnings(True)


class TextLines(logging.Formatter):
    """Only the start of a record is ever at the start of a line, whatever its message holds."""

    def format(self, record: logging.LogRecord) -> str:
        first = f"{_time(record)} {record.levelname} {record.getMessage()}"
        rest = self.formatException(record.exc_info).splitlines() if record.exc_info else []
        return "\n  ".join(map(printable, [first, *rest]))


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": _time(record),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        return json.dumps(fields)


def _time(record: logging.LogRecord) -> str:
    time = datetime.fromtimestamp(record.created, UTC)
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
