"""`rankband tokens` and `rankband certs`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rankband_ops.command.operating import open_cluster
from rankband_ops.command.options import DEFAULT_ADDRESS, Address, Json
from rankband_ops.command.output import print_json, print_result, print_table

if TYPE_CHECKING:
    from rankband import TokenInfo

TokenName = Annotated[str, typer.Argument(metavar="NAME", help="The token's name.")]


def create(
    name: TokenName,
    role: Annotated[
        Literal["read", "submit", "admin"], typer.Option(help="Each includes those before it.")
    ],
    leaderboard: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Limit it to this one. Repeatable.")
    ] = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Make a token and print its secret, which cannot be read again."""
    with open_cluster(address) as cluster:
        token = cluster.create_token(name, role, leaderboards=leaderboard or None)
    print_result(_json(token) | {"secret": token.secret}, token.secret, as_json)


def list_tokens(address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """List the tokens, without their secrets."""
    with open_cluster(address) as cluster:
        tokens = cluster.tokens()
    if as_json:
        print_json(list(map(_json, tokens)))
    elif tokens:
        print_table([vars(t) | {"leaderboards": t.leaderboards or "(all)"} for t in tokens])
    else:
        print("no tokens")


def revoke(name: TokenName, address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """End a token, and the streams that were opened with it."""
    with open_cluster(address) as cluster:
        cluster.revoke_token(name)
    print_result({"revoked": name}, f"revoked {name}", as_json)


def certs(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where the files go.")],
    host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME|IP", help="A host of a node or of etcd. Repeatable."),
    ] = None,
    days: Annotated[int, typer.Option(metavar="N", min=1, max=3650, help="Valid for.")] = 365,
    as_json: Json = False,
) -> None:
    """Make certificates and a root token for a trial."""
    from rankband_ops.certificates import write_trial_files

    files = list(map(str, write_trial_files(folder, host or (), days)))
    print_result(files, f"wrote {', '.join(files)}", as_json)


def _json(token: "TokenInfo") -> dict[str, object]:
    return {
        "name": token.name,
        "role": token.role,
        "leaderboards": token.leaderboards,
        "created": token.created.isoformat(),
    }
