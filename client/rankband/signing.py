"""Signed scores. docs/signing.md gives the message, with test vectors."""

import dataclasses
import hmac
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

from rankband import limits
from rankband.errors import InvalidArgument, quoted
from rankband.results import Submit
from rankband.scores import Score, as_decimal, format_score, to_steps
from rankband.text import encode_text
from rankband.times import to_us

_KEY_ID = re.compile(r"[A-Za-z0-9._-]{1,32}")


def sign(leaderboard: str, submit: Submit, key_id: str, secret: str) -> Submit:
    """A copy of the submit with its `signature`. It needs a match id; `at` is by default now."""
    check_key(key_id, secret)
    encode_text(submit.match_id, "the match id of a signed submit")
    at = submit.at or datetime.now(UTC)
    text = message(
        leaderboard,
        submit.player,
        submit.match_id or "",
        as_decimal(submit.score, "score"),
        [to_steps(subscore, 0, "a subscore") for subscore in submit.subscores or ()],
        to_us(at),
        submit.scope or {},
        submit.windows or (),
        bytes(submit.data or b""),
    )
    return dataclasses.replace(submit, at=at, signature=f"{key_id}:{digest(secret, text)}")


def message(
    leaderboard: str,
    player: str,
    match_id: str,
    score: Score,
    subscores: Sequence[int],
    at_us: int,
    scope: Mapping[str, str],
    windows: Iterable[str],
    data: bytes,
) -> bytes:
    """No field can hold a newline or a tab, so no two submits have one message."""
    digits = format_score(score or 0)
    lines = [
        "rankband-submit-1",
        leaderboard,
        player,
        match_id,
        digits.rstrip("0").rstrip(".") if "." in digits else digits,
        "\t".join(map(str, subscores if any(subscores) else ())),
        str(at_us),
        "\t".join(sorted(f"{key}={value}" for key, value in scope.items())),
        "\t".join(sorted(set(windows))),
        data.hex(),
    ]
    return "\n".join(map(str, lines)).encode(errors="replace")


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
