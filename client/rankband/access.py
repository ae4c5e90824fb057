"""Access tokens: their roles, their form, and what is known of one."""

import hashlib
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Self

from rankband.times import from_us

Role = Literal["read", "submit", "admin"]
ROLES: tuple[Role, ...] = ("read", "submit", "admin")  # Each may do all that those before it may.

ISSUED = re.compile(r"rb_[0-9a-f]{64}")  # The form of what `new_secret` returns.


@dataclass(frozen=True)
class TokenInfo:
    name: str
    role: Role
    leaderboards: tuple[str, ...]  # Empty if the token is not limited to some.
    created: datetime

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        created = from_us(value["created_us"])
        return cls(value["name"], value["role"], tuple(value["leaderboards"]), created)


@dataclass(frozen=True)
class NewToken(TokenInfo):
    secret: str = field(default="", repr=False)  # What a caller sends. It cannot be read again.


def new_secret() -> str:
    return f"rb_{secrets.token_hex(32)}"


def digest_of(secret: str) -> str:
    """A secret has 256 random bits, so neither a salt nor a slow hash would add anything."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
