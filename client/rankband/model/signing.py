"""Signed scores. docs/guides/signing.md gives the message, with test vectors."""

import dataclasses
import hmac
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal

from rankband import limits
from rankband.errors import InvalidArgument, quoted
from rankband.model.checks import encode_text
from rankband.model.scores import Score, as_decimal, format_score
from rankband.model.times import to_us
from rankband.results import Submit

_KEY_ID = re.compile(r"[A-Za-z0-9._-]{1,32}")
_EXPONENTS = range(-324, 309)  # Those of a double.


def sign(leaderboard: str, submit: Submit, key_id: str, secret: str) -> Submit:
    """A copy of the submit with its `signature`. It needs a match id; `at` is by default now."""
    check_key(key_id, secret)
    _check_texts(leaderboard, submit)
    if not isinstance(submit.data, bytes | bytearray | memoryview | None):
        raise InvalidArgument(f"data must be bytes, not {quoted(submit.data)}")
    score = _number(submit.score, "score")
    at = datetime.now(UTC) if submit.at is None else submit.at
    text = message(
        leaderboard,
        submit.player,
        submit.match_id or "",
        score,
        [_number(subscore, "subscore") for subscore in _list(submit.subscores, "subscores")],
        to_us(at),
        submit.scope or {},
        submit.windows or (),
        bytes(submit.data or b""),
    )
    # The score goes as it was signed. A float could be taken for the step next to it.
    return dataclasses.replace(
        submit,
        score=score if isinstance(submit.score, float) else submit.score,
        at=at,
        signature=f"{key_id}:{digest(secret, text)}",
    )


def _number(value: object, what: str) -> Decimal:
    number = as_decimal(value, what)
    if number and number.adjusted() not in _EXPONENTS:
        raise InvalidArgument(f"no leaderboard can hold the {what} {quoted(value)}")
    return number


def _digits(number: Score) -> str:
    digits = format_score(_number(number, "score") or 0)
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def _check_texts(leaderboard: str, submit: Submit) -> None:
    """A tab or an "=" in the wrong place would make this the message of another submit."""
    encode_text(leaderboard, "a leaderboard's name")
    encode_text(submit.player, "a player id")
    encode_text(submit.match_id, "the match id of a signed submit")
    for window in _list(submit.windows, "windows"):
        encode_text(window, "a window")
    if not isinstance(submit.scope, Mapping | None):
        raise InvalidArgument(f"scope must map keys to values, not {quoted(submit.scope)}")
    for key, value in (submit.scope or {}).items():
        if b"=" in encode_text(key, "a scope's key"):
            raise InvalidArgument(f"a scope's key has no '=', unlike {quoted(key)}")
        encode_text(value, f"the value of scope {key}")


def _list(value: object, what: str) -> Sequence[object]:
    if not isinstance(value, list | tuple | None):
        raise InvalidArgument(f"{what} must be a list, not {quoted(value)}")
    return value or ()


def message(
    leaderboard: str,
    player: str,
    match_id: str,
    score: Score,
    subscores: Sequence[Score],
    at_us: int,
    scope: Mapping[str, str],
    windows: Iterable[str],
    data: bytes,
) -> bytes:
    """No field can hold a newline or a tab, so no two submits have one message."""
    lines = [
        "rankband-submit-1",
        leaderboard,
        player,
        match_id,
        _digits(score),
        "\t".join(map(_digits, subscores if any(subscores) else ())),
        str(at_us),
        "\t".join(sorted(f"{key}={value}" for key, value in scope.items())),
        "\t".join(sorted(set(windows))),
        data.hex(),
    ]
    return "\n".join(lines).encode()


def digest(secret: str, text: bytes) -> str:
    return hmac.digest(secret.encode(), text, "sha256").hex()


def check_key(key_id: object, secret: object) -> None:
    if not (isinstance(key_id, str) and _KEY_ID.fullmatch(key_id)):
        raise InvalidArgument(
            f"a key's id is 1 to 32 ASCII letters, digits, '.', '_' or '-', not {quoted(key_id)}"
        )
    least, most = limits.SECRET_CHARACTERS
    if not (isinstance(secret, str) and least <= len(secret) <= most and secret.isprintable()):
        raise InvalidArgument(f"a secret must be printable text of {least} to {most} characters")
