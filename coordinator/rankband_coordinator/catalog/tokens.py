"""Changes to the set of access tokens. Each function returns None if there is nothing to do."""

import hashlib
import re
import secrets
from collections.abc import Sequence
from dataclasses import replace

from rankband import limits
from rankband.errors import Conflict, InvalidArgument, NotFound, quoted
from rankband.model.checks import check_choice, check_whole, encode_text
from rankband.model.times import SECOND_US, parse_duration
from rankband.results import ROLES, Role
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.records import Counter, Token
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.metadata.store import Transaction

# The callers that have no stored token. No token may pass for one of them in a log.
ROOT, NODE, ANONYMOUS = _RESERVED = "root", "node", "anonymous"

ISSUED = re.compile(r"rb_[0-9a-f]{64}")  # The form of what `new_secret` returns.


def new_secret() -> str:
    return f"rb_{secrets.token_hex(32)}"


def digest_of(secret: str) -> str:
    """A secret has 256 random bits, so neither a salt nor a slow hash would add anything."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def create(
    state: ClusterState,
    name: str,
    role: Role,
    leaderboards: Sequence[str],
    digest: str,
    now_us: int,
    expires: str = "",
    rate: int = 0,
) -> Transaction | None:
    _check(name, role, leaderboards, digest)
    check_whole("rate", rate, 0, limits.TOKEN_RATE)
    expires_us = now_us + _lifetime_us(expires) if expires else 0
    if (same := state.tokens.get(digest)) and same.name == name:
        return None
    if same or any(token.name == name for token in state.tokens.values()):
        raise Conflict(f"there is already a token named {quoted(same.name if same else name)}")
    if len(state.tokens) >= limits.ACCESS_TOKENS:
        raise InvalidArgument(f"a cluster holds at most {limits.ACCESS_TOKENS:,} tokens")
    id_ = state.next_token_id
    token = Token(id_, name, role, sorted(set(leaderboards)), digest, now_us, expires_us, rate)
    put = {
        records.TOKEN_IDS: records.encode(Counter(id_ + 1)),
        f"{records.TOKENS}{id_}": records.encode(token),
    }
    return Transaction(state.revisions(records.TOKEN_IDS), put)


def _lifetime_us(expires: str) -> int:
    if not 0 < (seconds := parse_duration(expires, "expires")) <= limits.DURATION_DAYS * 86_400:
        raise InvalidArgument(f"expires must be from 1s to {limits.DURATION_DAYS}d")
    return seconds * SECOND_US


def find(state: ClusterState, name: str) -> Token:
    encode_text(name, "a token's name")
    for token in state.tokens.values():
        if token.name == name:
            return token
    # Not the name itself, in case a secret was given in its place.
    raise NotFound(f"there is no token named {'that' if name.startswith('rb_') else quoted(name)}")


def limit(state: ClusterState, name: str, rate: int) -> Transaction | None:
    check_whole("rate", rate, 0, limits.TOKEN_RATE)
    if (token := find(state, name)).rate == rate:
        return None
    put = {
        records.TOKEN_IDS: records.encode(Counter(state.next_token_id)),
        f"{records.TOKENS}{token.id}": records.encode(replace(token, rate=rate)),
    }
    return Transaction(state.revisions(records.TOKEN_IDS), put)


def revoke(state: ClusterState, token_id: int) -> Transaction | None:
    if token_id not in state.tokens_by_id:
        return None
    put = {records.TOKEN_IDS: records.encode(Counter(state.next_token_id))}
    return Transaction(state.revisions(records.TOKEN_IDS), put, (f"{records.TOKENS}{token_id}",))


def _check(name: str, role: object, leaderboards: object, digest: object) -> None:
    encode_text(name, "a token's name")
    if name in _RESERVED or ISSUED.search(name):
        raise InvalidArgument(f"a token's name cannot be {', '.join(_RESERVED)} or a secret")
    check_choice("role", role, ROLES)
    if not isinstance(leaderboards, list) or len(leaderboards) > limits.TOKEN_LEADERBOARDS:
        raise InvalidArgument(
            f"a token can be limited to at most {limits.TOKEN_LEADERBOARDS} leaderboards"
        )
    for each in leaderboards:
        encode_text(each, "a leaderboard's name")
    if not (isinstance(digest, str) and re.fullmatch("[0-9a-f]{64}", digest)):
        raise InvalidArgument("the token's hash is malformed")
