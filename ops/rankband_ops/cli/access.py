"""`rankband tokens`, `signing-keys` and `certs`."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rankband_ops.cli.command import Cli, Json, command
from rankband_ops.cli.options import Name, argument, option
from rankband_ops.cli.output import show_time, without_empty_columns

if TYPE_CHECKING:
    from rankband import TokenInfo

TokenName = Annotated[str, argument("NAME", "The token's name.")]
_SECRET_VARIABLE = "RANKBAND_SIGNING_SECRET"
_RATE = "The most rows a second that it may ask of each node."
_KeyId = Annotated[str, argument("KEY_ID", "What signatures call the key.")]


@command("tokens create")
def create(
    cli: Cli,
    name: TokenName,
    role: Annotated[
        Literal["read", "submit", "moderate", "admin"],
        typer.Option(help="Each includes those before it."),
    ],
    leaderboard: Annotated[
        list[str] | None, option("NAME", "Limit it to this one. Repeatable.")
    ] = None,
    expires: Annotated[str | None, option("DURATION", "Such as 90d. By default, never.")] = None,
    rate: Annotated[int | None, option("ROWS", _RATE)] = None,
) -> None:
    """Make a token and print its secret, which cannot be read again."""
    with cli.cluster() as cluster:
        token = cluster.create_token(
            name, role, leaderboards=leaderboard or None, expires=expires, rate=rate
        )
    cli.print(_json(token) | {"secret": token.secret}, token.secret)


@command("tokens list")
def list_tokens(cli: Cli) -> None:
    """List the tokens, without their secrets."""
    with cli.cluster() as cluster:
        tokens = cluster.tokens()
    rows = without_empty_columns(list(map(_row, tokens)))
    cli.print_list(list(map(_json, tokens)), rows, "no tokens", "rate")


def _row(token: "TokenInfo") -> dict[str, object]:
    row = vars(token) | {"leaderboards": token.leaderboards or "(all)"}
    if token.expires and token.expires <= datetime.now(UTC):
        row["expires"] = f"{show_time(token.expires)} (expired)"
    return row


@command("tokens limit")
def limit(cli: Cli, name: TokenName, rate: Annotated[str, argument("ROWS|none", _RATE)]) -> None:
    """Limit how much a token may ask for, or lift its limit."""
    if not (rate == "none" or (rate.isascii() and rate.isdecimal() and len(rate) < 20)):
        raise typer.BadParameter(f"expected a number or none, not {rate!r}", param_hint="ROWS")
    with cli.cluster() as cluster:
        token = cluster.limit_token(name, None if rate == "none" else int(rate))
    may = f"{token.rate:,} rows a second of each node" if token.rate else "any number of rows"
    cli.print(_json(token), f"{name} may ask for {may}")


@command("tokens revoke")
def revoke(cli: Cli, name: TokenName) -> None:
    """End a token, and the streams that were opened with it."""
    with cli.cluster() as cluster:
        cluster.revoke_token(name)
    cli.print({"revoked": name}, f"revoked {name}")


@command("certs")
def certs(
    folder: Annotated[Path, argument("DIR", "Where the files go.")],
    host: Annotated[
        list[str] | None, option("NAME|IP", "A host of a node or of etcd. Repeatable.")
    ] = None,
    days: Annotated[int, typer.Option(metavar="N", min=1, max=3650, help="Valid for.")] = 365,
    as_json: Json = False,
) -> None:
    """Make certificates and a root token for a trial."""
    from rankband_ops.local.certificates import write_trial_files

    files = list(map(str, write_trial_files(folder, host or (), days)))
    Cli(as_json=as_json).print(files, f"wrote {', '.join(files)}")


def _json(token: "TokenInfo") -> dict[str, object]:
    return {
        "name": token.name,
        "role": token.role,
        "leaderboards": token.leaderboards,
        "created": token.created.isoformat(),
        "expires": token.expires and token.expires.isoformat(),
        "rate": token.rate,
    }


@command("signing-keys add")
def add(
    cli: Cli,
    name: Name,
    key_id: _KeyId,
    secret_file: Annotated[
        Path | None, option("FILE", f"Holds the secret. Or set {_SECRET_VARIABLE}.")
    ] = None,
) -> None:
    """Accept signatures by a key from now on."""
    secret = _secret(secret_file)
    with cli.leaderboard(name) as leaderboard:
        _print_ids(leaderboard.add_signing_key(key_id, secret), cli)


@command("signing-keys remove")
def remove(cli: Cli, name: Name, key_id: _KeyId) -> None:
    """Refuse signatures by a key from now on."""
    with cli.leaderboard(name) as leaderboard:
        _print_ids(leaderboard.remove_signing_key(key_id), cli)


@command("signing-keys list")
def list_keys(cli: Cli, name: Name) -> None:
    """List the ids of a leaderboard's keys. A secret cannot be read back."""
    with cli.leaderboard(name) as leaderboard:
        _print_ids(leaderboard.signing_keys(), cli)


def _secret(file: Path | None) -> str:
    """Never from a flag, which other users of the machine could read."""
    from rankband import InvalidArgument
    from rankband.transport import read_secret

    if file:
        return read_secret(file, "the signing secret")
    if _SECRET_VARIABLE not in os.environ:
        raise InvalidArgument(f"give the secret by --secret-file or {_SECRET_VARIABLE}")
    return os.environ[_SECRET_VARIABLE]


def _print_ids(key_ids: list[str], cli: Cli) -> None:
    cli.print(key_ids, f"signing keys: {', '.join(key_ids) or 'none'}")
