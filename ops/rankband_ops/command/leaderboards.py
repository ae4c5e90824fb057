"""`rankband create`, `update`, `list` and `delete`."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from rankband_ops.command.options import DEFAULT_ADDRESS, Address, Json, Name
from rankband_ops.command.output import print_json, print_result, print_table

if TYPE_CHECKING:
    from rankband import Definition

_Windows = Annotated[
    list[str] | None,
    typer.Option("--window", metavar="W", help="A time window. So far there is only 'all'."),
]
_Scopes = Annotated[
    list[str] | None,
    typer.Option(
        "--scope",
        metavar="S",
        help="Keep a board for each value of this key, such as region or region+mode. Repeatable.",
    ),
]
_History = Annotated[
    str | None,
    typer.Option(metavar="DURATION", help="How long match ids are remembered, such as 12h or 30d."),
]


def create(
    name: Name,
    order: Annotated[
        Literal["high", "low"], typer.Option(help="Which scores are better.")
    ] = "high",
    keep: Annotated[
        Literal["best", "latest", "sum"], typer.Option(help="What a player's entry is made of.")
    ] = "best",
    decimals: Annotated[int, typer.Option(metavar="N", help="Decimal places in a score.")] = 0,
    subscores: Annotated[
        list[str] | None,
        typer.Option("--subscore", metavar="high|low", help="A further tie-break. Repeatable."),
    ] = None,
    windows: _Windows = None,
    scopes: _Scopes = None,
    everyone: Annotated[bool, typer.Option(help="Keep the board without a scope.")] = True,
    history: _History = "7d",
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Create a leaderboard. Doing so again with the same options is fine."""
    import rankband

    given = _given(subscores=subscores, windows=windows, scopes=scopes, history=history)
    with rankband.connect(address) as client:
        leaderboard = client.create(
            name, order=order, keep=keep, decimals=decimals, everyone=everyone, **given
        )
        _print_definition(leaderboard.definition(), as_json)


def update(
    name: Name,
    windows: _Windows = None,
    scopes: _Scopes = None,
    history: _History = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Add scopes to a leaderboard, or change its history."""
    import rankband

    given = _given(windows=windows, scopes=scopes, history=history)
    if not given:
        raise rankband.InvalidArgument("nothing to change: give --scope or --history")
    with rankband.connect(address) as client:
        _print_definition(client.leaderboard(name).update(**given), as_json)


def list_leaderboards(address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """List the leaderboards."""
    import rankband

    with rankband.connect(address) as client:
        rows = [_row(definition) for definition in client.leaderboards()]
    if rows and not as_json:
        print_table(rows, numbers={"decimals"})
    else:
        print_result(rows, "no leaderboards", as_json)


def delete(name: Name, address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """Delete a leaderboard with all its boards and history."""
    import rankband

    with rankband.connect(address) as client:
        client.delete(name)
    print_result({"name": name, "deleted": True}, f"deleted {name}", as_json)


def _given(**options: object) -> dict[str, Any]:
    return {option: value for option, value in options.items() if value is not None}


def _row(definition: "Definition") -> dict[str, object]:
    return {"name": definition.name, **definition.options()}


def _print_definition(definition: "Definition", as_json: bool) -> None:
    if as_json:
        print_json(_row(definition))
    else:
        print_table([_row(definition)], numbers={"decimals"})
