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
from rankband.model.leagues import LEAGUE
from rankband.model.periods import LEADERBOARD_BYTES, period_prefix

EVERYONE = 1
# The value of a followed key for a player who has none. No entry with it is shown on a board.
NOWHERE = b"\x02"


def leaderboard_prefix(leaderboard_id: int) -> bytes:
    return leaderboard_id.to_bytes(LEADERBOARD_BYTES)


def encode_scope(definition: Definition, scope: object) -> bytes:
    """A submit's scope values in the order of the definition's keys; empty where it gives none."""
    if scope is None:
        return b""
    if not isinstance(scope, (dict, Mapping)):  # Asking `Mapping` alone is slow.
        raise InvalidArgument(f"scope must map keys to values, not {quoted(scope)}")
    if len(keys := definition.all_keys) == len(scope) == 1 and definition.scope_keys == (*scope,):
        return encode_text(scope[keys[0]], f"the value of scope {keys[0]}")
    values = dict.fromkeys(keys, b"")
    for key, value in scope.items():
        if key not in definition.scope_keys:
            raise InvalidArgument(f"unknown scope key {quoted(key)}; {_describe(definition)}")
        values[key] = encode_text(value, f"the value of scope {key}")
    return SEPARATOR.join(values.values()).rstrip(SEPARATOR)


def values_by_key(definition: Definition, values: bytes) -> dict[str, bytes]:
    """Splits encoded scope values. A key that has none is empty, or left out."""
    return dict(zip(definition.all_keys, values.split(SEPARATOR), strict=False))


def decode_scope(definition: Definition, values: bytes) -> dict[str, str]:
    pairs = values_by_key(definition, values).items()
    return {key: value.decode() for key, value in pairs if value not in (b"", NOWHERE)}


def with_values(definition: Definition, values: bytes, changes: Mapping[str, bytes]) -> bytes:
    """Encoded scope values, with those of some keys replaced."""
    given = values_by_key(definition, values) | dict(changes)
    return SEPARATOR.join([given.get(key, b"") for key in definition.all_keys]).rstrip(SEPARATOR)


def scopes_of(definition: Definition, values: bytes, scope_count: int | None = None) -> list[bytes]:
    """How the boards end that a submit counts on, going by the first `scope_count` scopes."""
    by_key = values_by_key(definition, values)
    scopes = [bytes([EVERYONE])] if definition.everyone else []
    for number, declared in enumerate(definition.all_scopes[:scope_count], EVERYONE + 1):
        given = [by_key.get(key, b"") for key in declared.split("+")]
        if all(given) and not is_removed(definition, number):
            scopes.append(bytes([number]) + SEPARATOR.join(given) + SEPARATOR)
    return scopes


def scope_for(
    definition: Definition, scope: Mapping[str, str] | None, *, allow_nowhere: bool = False
) -> bytes:
    """How the one board ends that a read with this scope means. The reverse of `scope_of`."""
    if scope and allow_nowhere:
        values = encode_scope(definition, {key: value or "-" for key, value in scope.items()})
        values = with_values(definition, values, {k: NOWHERE for k, v in scope.items() if not v})
    else:
        values = encode_scope(definition, scope)
    for ending in scopes_of(definition, values):
        if len(keys_of_scope(definition, ending[0])) == len(scope or ()):
            return ending
    wanted = f"scope {quoted('+'.join(scope))}" if scope else "everyone"
    raise InvalidArgument(f"there is no board for {wanted}; {_describe(definition)}")


def keys_of_scope(definition: Definition, number: int) -> list[str]:
    return [] if number == EVERYONE else definition.all_scopes[number - EVERYONE - 1].split("+")


def is_removed(definition: Definition, number: int) -> bool:
    return any(place + EVERYONE + 1 == number for place, _ in definition.removed.scopes)


def scope_number(definition: Definition, key: str) -> int | None:
    """Of the scope that has this key alone."""
    numbered = enumerate(definition.all_scopes, EVERYONE + 1)
    return next(
        (n for n, scope in numbered if scope == key and not is_removed(definition, n)), None
    )


def board_of(definition: Definition, key: bytes) -> bytes:
    end = len(period_prefix(key)) + 1
    for _ in keys_of_scope(definition, key[end - 1]):
        end = key.index(SEPARATOR, end) + 1
    return key[:end]


def scope_of(definition: Definition, board: bytes) -> dict[str, str]:
    """`NOWHERE` is the empty text."""
    scope = board[len(period_prefix(board)) :]
    values = scope[1:].replace(NOWHERE, b"").decode().split(SEPARATOR.decode())
    return dict(zip(keys_of_scope(definition, scope[0]), values, strict=False))


def division_of(definition: Definition, board: bytes) -> int | None:
    """None unless the board is a league's."""
    leagues = definition.leagues
    found = leagues and leagues.parse_id(scope_of(definition, board).get(LEAGUE, ""))
    return found[0] if found else None


def no_board(definition: Definition) -> InvalidArgument:
    return InvalidArgument(
        f"the submit counts on no board: there is none for everyone, and {_describe(definition)}"
    )


def _describe(definition: Definition) -> str:
    names = ", ".join(definition.board_scopes)
    scopes = f"the scopes {names}" if names else "no scopes"
    return f"leaderboard {quoted(definition.name)} has {scopes}"
