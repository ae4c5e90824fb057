"""Boards as bytes: the prefix that all of a board's keys share.

    board = leaderboard id (3 bytes), period, scope
    period = 1 for all time, or the window's number from 2 and then the period's (4 bytes)
    scope = 1 for everyone, or the scope's number from 2 and then each value followed by 0x01

No board is a prefix of another, and anyone can compute one, so a new board is not registered
anywhere.
"""

from collections.abc import Mapping

from rankband.errors import InvalidArgument, quoted
from rankband.model.checks import SEPARATOR, encode_text
from rankband.model.definition import Definition
from rankband.model.periods import LEADERBOARD_BYTES, period_prefix

EVERYONE = 1


def leaderboard_prefix(leaderboard_id: int) -> bytes:
    return leaderboard_id.to_bytes(LEADERBOARD_BYTES)


def encode_scope(definition: Definition, scope: object) -> bytes:
    """A submit's scope values in the order of the definition's keys; empty where it gives none."""
    if scope is None:
        return b""
    if not isinstance(scope, (dict, Mapping)):  # Asking `Mapping` alone is slow.
        raise InvalidArgument(f"scope must map keys to values, not {quoted(scope)}")
    if len(keys := definition.scope_keys) == len(scope) == 1 and keys[0] in scope:
        return encode_text(scope[keys[0]], f"the value of scope {keys[0]}")
    values = dict.fromkeys(keys, b"")
    for key, value in scope.items():
        if key not in values:
            raise InvalidArgument(f"unknown scope key {quoted(key)}; {_describe(definition)}")
        values[key] = encode_text(value, f"the value of scope {key}")
    return SEPARATOR.join(values.values()).rstrip(SEPARATOR)


def decode_scope(definition: Definition, values: bytes) -> dict[str, str]:
    pairs = zip(definition.scope_keys, values.split(SEPARATOR), strict=False)
    return {key: value.decode() for key, value in pairs if value}


def scopes_of(definition: Definition, values: bytes, scope_count: int) -> list[bytes]:
    """How the boards end that a submit counts on, going by the first `scope_count` scopes."""
    by_key = dict(zip(definition.scope_keys, values.split(SEPARATOR), strict=False))
    scopes = [bytes([EVERYONE])] if definition.everyone else []
    for number, declared in enumerate(definition.scopes[:scope_count], EVERYONE + 1):
        given = [by_key.get(key, b"") for key in declared.split("+")]
        if all(given):
            scopes.append(bytes([number]) + SEPARATOR.join(given) + SEPARATOR)
    return scopes


def scope_for(definition: Definition, scope: Mapping[str, str] | None) -> bytes:
    """How the one board ends that a read with this scope means."""
    for ending in scopes_of(definition, encode_scope(definition, scope), len(definition.scopes)):
        if len(keys_of_scope(definition, ending[0])) == len(scope or ()):
            return ending
    wanted = f"scope {quoted('+'.join(scope))}" if scope else "everyone"
    raise InvalidArgument(f"there is no board for {wanted}; {_describe(definition)}")


def keys_of_scope(definition: Definition, number: int) -> list[str]:
    return [] if number == EVERYONE else definition.scopes[number - EVERYONE - 1].split("+")


def board_of(definition: Definition, key: bytes) -> bytes:
    end = len(period_prefix(key)) + 1
    for _ in keys_of_scope(definition, key[end - 1]):
        end = key.index(SEPARATOR, end) + 1
    return key[:end]


def scope_of(definition: Definition, board: bytes) -> dict[str, str]:
    scope = board[len(period_prefix(board)) :]
    values = scope[1:].decode().split(SEPARATOR.decode())
    return dict(zip(keys_of_scope(definition, scope[0]), values, strict=False))


def no_board(definition: Definition) -> InvalidArgument:
    return InvalidArgument(
        f"the submit counts on no board: there is none for everyone, and {_describe(definition)}"
    )


def _describe(definition: Definition) -> str:
    scopes = f"the scopes {', '.join(definition.scopes)}" if definition.scopes else "no scopes"
    return f"leaderboard {quoted(definition.name)} has {scopes}"
