"""`rankband signing-keys`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from rankband_ops.command.boards import open_leaderboard
from rankband_ops.command.options import DEFAULT_ADDRESS, Address, Json, Name
from rankband_ops.command.output import print_result

_SECRET_VARIABLE = "RANKBAND_SIGNING_SECRET"

_KeyId = Annotated[str, typer.Argument(metavar="KEY_ID", help="What signatures call the key.")]


def add(
    name: Name,
    key_id: _KeyId,
    secret_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help=f"Holds the secret. Or set {_SECRET_VARIABLE}."),
    ] = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Accept signatures by a key from now on."""
    secret = _secret(secret_file)
    with open_leaderboard(address, name) as leaderboard:
        _print_ids(leaderboard.add_signing_key(key_id, secret), as_json)


def remove(
    name: Name, key_id: _KeyId, address: Address = DEFAULT_ADDRESS, as_json: Json = False
) -> None:
    """Refuse signatures by a key from now on."""
    with open_leaderboard(address, name) as leaderboard:
        _print_ids(leaderboard.remove_signing_key(key_id), as_json)


def list_keys(name: Name, address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """List the ids of a leaderboard's keys. A secret cannot be read back."""
    with open_leaderboard(address, name) as leaderboard:
        _print_ids(leaderboard.signing_keys(), as_json)


def _secret(file: Path | None) -> str:
    """Never from a flag, which other users of the machine could read."""
    from rankband import InvalidArgument
    from rankband.wire.credentials import read_secret

    if file:
        return read_secret(file, "the signing secret")
    if _SECRET_VARIABLE not in os.environ:
        raise InvalidArgument(f"give the secret by --secret-file or {_SECRET_VARIABLE}")
    return os.environ[_SECRET_VARIABLE]


def _print_ids(key_ids: list[str], as_json: bool) -> None:
    print_result(key_ids, f"signing keys: {', '.join(key_ids) or 'none'}", as_json)
