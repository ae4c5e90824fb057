"""Boards as bytes: the prefix that all of a board's keys share.

    board = leaderboard id (3 bytes), period, scope
    period = the window's number, from 1
    scope = 1 for everyone, or the scope's number from 2 and then each value followed by 0x01

No board is a prefix of another, and anyone can compute one, so a new board is not registered
anywhere.
"""

from collections.abc import Mapping

from rankband.definition import Definition
from rankband.errors import InvalidArgument, quoted
from rankband.text import SEPARATOR, encode_text

LEADERBOARD_BYTES = 3
ALL_TIME = b"\x01"

_EVERYONE = b"\x01"
_FIRST_SCOPE = 2


def leaderboard_prefix(leaderboard_id: int) -> bytes:
    return leaderboard_id.to_bytes(LEADERBOARD_BYTES)


def encode_scope(definition: Definition, scope: object) -> bytes:
    """A submit's scope values in the order of the definition's keys; empty where it gives none."""
    if scope is None:
        return b""
    if not isinstance(scope, Mapping):
        raise InvalidArgument(f"scope must map keys to values, not {quoted(scope)}")
    values = dict.fromkeys(definition.scope_keys, b"")
    for key, value in scope.items():
        if key not in values:
            raise InvalidArgument(f"unknown scope key {quoted(key)}; {_describe(definition)}")
        values[key] = encode_text(value, f"the value of scope {key}")
    return SEPARATOR.join(values.values()).rstrip(SEPARATOR)


def boards_of(definition: Definition, scope: bytes, scope_count: int) -> list[bytes]:
    """The boards that a submit counts on, going by the first `scope_count` scopes."""
    values = dict(zip(definition.scope_keys, scope.split(SEPARATOR), strict=False))
    scopes = [_EVERYONE] if definition.everyone else []
    for number, declared in enumerate(definition.scopes[:scope_count], _FIRST_SCOPE):
        given = [values.get(key, b"") for key in declared.split("+")]
        if all(given):
            scopes.append(bytes([number]) + SEPARATOR.join(given) + SEPARATOR)
    return [leaderboard_prefix(definition.id) + ALL_TIME + scope for scope in scopes]


def board_for(definition: Definition, scope: Mapping[str, str] | None) -> bytes:
    """The one board that a read with this scope means."""
    for board in boards_of(definition, encode_scope(definition, scope), len(definition.scopes)):
        if len(scope_of(definition, board)) == len(scope or ()):
            return board
    wanted = f"scope {quoted('+'.join(scope))}" if scope else "everyone"
    raise InvalidArgument(f"there is no board for {wanted}; {_describe(definition)}")


def scope_of(definition: Definition, board: bytes) -> dict[str, str]:
    scope = board[LEADERBOARD_BYTES + len(ALL_TIME) :]
    if scope == _EVERYONE:
        return {}
    keys = definition.scopes[scope[0] - _FIRST_SCOPE].split("+")
    return dict(zip(keys, scope[1:-1].decode().split(SEPARATOR.decode()), strict=True))


def no_board(definition: Definition) -> InvalidArgument:
    return InvalidArgument(
        f"the submit counts on no board: there is none for everyone, and {_describe(definition)}"
    )


def _describe(definition: Definition) -> str:
    scopes = f"the scopes {', '.join(definition.scopes)}" if definition.scopes else "no scopes"
    return f"leaderboard {quoted(definition.name)} has {scopes}"
