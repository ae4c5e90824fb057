"""Ids and names: any short text without control characters.

Because no id holds a control character, the byte 0x01 can end one inside a key or a column.
"""

import re

from rankband import limits
from rankband.errors import InvalidArgument, quoted

SEPARATOR = b"\x01"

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
