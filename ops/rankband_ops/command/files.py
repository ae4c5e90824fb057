"""`rankband import` and `rankband export`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from rankband_ops.command.options import (
    DEFAULT_ADDRESS,
    Address,
    At,
    Json,
    Name,
    Period,
    PeriodsAgo,
    Scope,
    Ties,
    Window,
    parse_pairs,
)
from rankband_ops.command.output import complain, print_result

File = Annotated[
    Path,
    typer.Argument(metavar="FILE", help="A .csv, .tsv or .jsonl file, each also .gz, or .parquet."),
]


def import_file(
    name: Name,
    file: File,
    player: Annotated[str, typer.Option(metavar="COLUMN", help="The player's id.")],
    score: Annotated[str, typer.Option(metavar="COLUMN", help="The score.")],
    at: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="When it was achieved. By default, now.")
    ] = None,
    match_id: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="By default, made from the file and the row's number."),
    ] = None,
    scope: Annotated[
        list[str] | None, typer.Option(metavar="K=COLUMN", help="A scope's values. Repeatable.")
    ] = None,
    subscore: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Once for each subscore, in order.")
    ] = None,
    window: Annotated[
        list[str] | None,
        typer.Option(
            metavar="W", help="Count only here. Repeatable. Needed with several and no --at."
        ),
    ] = None,
    timezone: Annotated[
        str | None,
        typer.Option(metavar="ZONE", help="Of times that name none, such as UTC or Europe/Paris."),
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, typer.Option(help="How to read 03/04/2025.")
    ] = None,
    decimal_mark: Annotated[
        Literal["point", "comma"] | None, typer.Option(help="How to read 1,234.")
    ] = None,
    encoding: Annotated[
        str, typer.Option(metavar="NAME", help="Of a text file, such as cp1252 or utf-16.")
    ] = "utf-8",
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Import the good rows, and name the others.")
    ] = False,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Submit every row of a file. Running it again counts no row twice.

    It skips the fair-play rules and signatures, so it needs an admin token.
    """
    import asyncio
    import gc

    from rankband import PermissionDenied, Unauthenticated, aio
    from rankband.definition import Definition
    from rankband_ops.files.importing import import_rows
    from rankband_ops.files.numbers import Numbers
    from rankband_ops.files.progress import progress_bar
    from rankband_ops.files.source import Source
    from rankband_ops.files.submits import Columns, Submits
    from rankband_ops.files.times import Times

    columns = Columns(player, score, at, match_id, parse_pairs(scope, "--scope"), subscore or ())
    source, times = Source(file, encoding), Times(date_order, timezone)
    on_skip = (lambda row: complain(f"skipped {row}")) if skip_bad_rows else None
    gc.set_threshold(50_000)  # By default, each batch of rows would set off the collector.

    async def fetch_definition() -> Definition:
        async with aio.connect(address) as client:
            return await client.leaderboard(name).definition()

    with asyncio.Runner() as runner, progress_bar() as progress:
        definition = runner.run(fetch_definition())
        submits = Submits(definition, columns, Numbers(decimal_mark), times, window or ())
        try:
            counts = asdict(import_rows(runner, address, source, submits, on_skip, progress))
        except Unauthenticated:
            raise
        except PermissionDenied as error:
            raise PermissionDenied(f"an import skips the fair-play rules: {error}") from None
    print_result(counts, ", ".join(f"{what}: {n:,}" for what, n in counts.items()), as_json)


def export_file(
    name: Name,
    file: File,
    scope: Scope = None,
    window: Window = None,
    period: Period = None,
    periods_ago: PeriodsAgo = 0,
    at: At = None,
    ties: Ties = "ordinal",
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Write a whole board, as it is at one cut, to a file."""
    import asyncio

    from rankband import aio
    from rankband_ops.files.exporting import export_pages
    from rankband_ops.files.progress import progress_bar

    values = parse_pairs(scope, "--scope")

    async def run() -> int:
        async with aio.connect(address) as client:
            leaderboard = client.leaderboard(name)
            board = leaderboard.board(
                window, scope=values, period=period, periods_ago=periods_ago, at=at
            )
            pages = board.scan(ties=ties)
            with progress_bar() as progress:
                return await export_pages(pages, await leaderboard.definition(), file, progress)

    entries = asyncio.run(run())
    sentence = f"wrote {entries:,} {'entry' if entries == 1 else 'entries'} to {file}"
    print_result({"entries": entries, "file": str(file)}, sentence, as_json)
