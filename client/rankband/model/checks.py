"""Checks of what callers give: ids and names, numbers, and JSON.

An id or a name is any short text without control characters.
Because no id holds a control character, the byte 0x01 can end one inside a key or a column.
"""

import json
import re
from typing import Any

import msgspec

from rankband import limits
from rankband.errors import InvalidArgument, quoted

SEPARATOR = b"\x01"
NOBODY = b"\x02"  # Stands in the place of the player in a row that is about none.

_FORBIDDEN = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_FORBIDDEN_IN_COLUMN = re.compile(r"[\x00\x02-\x1f\x7f-\x9f]")


def encode_text(text: object, what: str) -> bytes:
    """The UTF-8 bytes of an id or a name. `what` says which, for the error."""
    if not isinstance(text, str):
        raise InvalidArgument(f"{what} must be text, not {quoted(text)}")
    if not text.isprintable() and _FORBIDDEN.search(text):
        raise InvalidArgument(f"{what} {quoted(text)} has a control character or is not Unicode")
    encoded = text.encode()
    if not 0 < len(encoded) <= limits.TEXT_BYTES:
        raise InvalidArgument(
            f"{what} must be 1 to {limits.TEXT_BYTES} bytes of UTF-8; "
            f"{quoted(text)} has {len(encoded)}"
        )
    return encoded


def checked_text(text: object, what: str) -> str:
    """As `encode_text`, for where the text itself is wanted."""
    return encode_text(text, what).decode()


def check_reason(reason: object) -> str:
    if not isinstance(reason, str) or _FORBIDDEN.search(reason):
        raise InvalidArgument(f"a reason must be one line of text, not {quoted(reason)}")
    if len(reason.encode()) > limits.REASON_BYTES:
        raise InvalidArgument(f"a reason is at most {limits.REASON_BYTES} bytes")
    return reason


def split_texts(column: bytes, what: str, most: int, *, allow_empty: bool = False) -> list[bytes]:
    """Splits a column from the wire, checking every text as `encode_text` would."""
    texts = column.split(SEPARATOR, most)
    if len(texts) > most:
        raise InvalidArgument(f"a batch holds at most {most:,} {what}")
    try:
        clean = not _FORBIDDEN_IN_COLUMN.search(column.decode())
    except UnicodeDecodeError:
        clean = False
    if not (clean and (allow_empty or all(texts)) and max(map(len, texts)) <= limits.TEXT_BYTES):
        raise InvalidArgument(f"the batch has malformed {what}")
    return texts


def check_choice(what: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InvalidArgument(
            f"{what} must be {' or '.join(map(repr, choices))}, not {quoted(value)}"
        )


def check_whole(what: str, value: object, lowest: int, highest: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not lowest <= value <= highest:
        raise InvalidArgument(
            f"{what} must be a whole number from {lowest:,} to {highest:,}, not {quoted(value)}"
        )


def check_number(what: str, value: object, lowest: float, highest: float) -> None:
    if isinstance(value, bool) or not (
        isinstance(value, int | float) and lowest <= value <= highest
    ):
        raise InvalidArgument(
            f"{what} must be a number from {lowest:,} to {highest:,}, not {quoted(value)}"
        )


def parse_json(text: str) -> Any:
    """JSON from a caller. It counts first, as three bytes of JSON can take sixty of memory."""
    if sum(map(text.count, ",[{")) > limits.DOCUMENT_VALUES:
        raise InvalidArgument(f"JSON in a request has at most {limits.DOCUMENT_VALUES:,} values")
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InvalidArgument("the request is not JSON, or is nested too deeply") from None


def converted(value: object, kind: Any, what: str) -> Any:
    """A JSON value from outside as a `kind`, which is any type annotation."""
    try:
        return msgspec.convert(value, kind)
    except (ValueError, msgspec.ValidationError) as error:
        raise InvalidArgument(f"{what} is malformed: {error}") from None


def checked_data(data: object) -> bytes:
    """Of a submit or a profile."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise InvalidArgument(f"data must be bytes, not {quoted(data)}")
    if len(checked := bytes(data)) > limits.DATA_BYTES:
        raise InvalidArgument(f"data is at most {limits.DATA_BYTES} bytes, not {len(checked):,}")
    return checked
