"""`rankband import`, `import-redis` and `export`."""

import time
from collections.abc import Callable
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rankband_ops.cli.command import Cli, command
from rankband_ops.cli.options import (
    BoardChoice,
    Name,
    Scope,
    Ties,
    argument,
    flag,
    option,
    parse_pairs,
    time_option,
)
from rankband_ops.cli.output import complain

if TYPE_CHECKING:
    from rankband.model.definition import Definition
    from rankband_ops.transfer.progress import Progress
    from rankband_ops.transfer.submits import Submits
    from rankband_ops.transfer.table import Source

SkipBadRows = Annotated[bool, flag("--skip-bad-rows", "Import the good rows, and name the others.")]
Again = Annotated[bool, flag("--again", "Count every row, even if it repeats an earlier import.")]
_FORMATS = "A .csv, .tsv, .json or .jsonl file, each also .gz, or .parquet"


@command("import")
def import_file(
    cli: Cli,
    name: Name,
    file: Annotated[Path, argument("FILE", f"{_FORMATS}, .xlsx or .ods.")],
    player: Annotated[str, option("COLUMN", "The player's id.")],
    score: Annotated[str, option("COLUMN", "The score: a number, or a time such as 1:23.456.")],
    at: Annotated[str | None, option("COLUMN", "When it was achieved. By default, now.")] = None,
    match_id: Annotated[
        str | None, option("COLUMN", "By default, made from the file and the row's number.")
    ] = None,
    scope: Annotated[list[str] | None, option("K=COLUMN", "A scope's values. Repeatable.")] = None,
    subscore: Annotated[
        list[str] | None, option("COLUMN", "Once for each subscore, in order.")
    ] = None,
    name_column: Annotated[
        str | None, typer.Option("--name", metavar="COLUMN", help="Sets the players' names.")
    ] = None,
    sheet: Annotated[
        str | None, option("NAME", "Of a workbook. Needed if several have the columns.")
    ] = None,
    window: Annotated[
        list[str] | None,
        option("W", "Count only here. Repeatable. Needed with several and no --at."),
    ] = None,
    timezone: Annotated[
        str | None, option("ZONE", "Of times that name none, such as UTC or Europe/Paris.")
    ] = None,
    repeated_hour: Annotated[
        Literal["first", "second"] | None,
        typer.Option(help="How to read a local time that a clock change repeats."),
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, typer.Option(help="How to read 03/04/2025.")
    ] = None,
    decimal_mark: Annotated[
        Literal["point", "comma"] | None, typer.Option(help="How to read 1,234.")
    ] = None,
    encoding: Annotated[str, option("NAME", "Of a text file, such as cp1252 or utf-16.")] = "utf-8",
    no_totals_row: Annotated[
        bool, flag("--no-totals-row", "A row named Total or Sum is always a player.")
    ] = False,
    skip_bad_rows: SkipBadRows = False,
    again: Again = False,
) -> None:
    """Submit every row of a file. Running it again counts no row twice.

    It skips the fair-play rules and signatures, so it needs an admin token.
    """
    from rankband_ops.transfer.numbers import Numbers
    from rankband_ops.transfer.source import FileSource
    from rankband_ops.transfer.submits import Submits
    from rankband_ops.transfer.table import Columns
    from rankband_ops.transfer.times import Times

    scopes = parse_pairs(scope, "--scope")
    columns = Columns(player, score, at, match_id, scopes, subscore or (), name_column)
    source, times = FileSource(file, encoding, sheet), Times(date_order, timezone, repeated_hour)

    def prepare(definition: "Definition", now: datetime, _: "Progress") -> tuple["Source", Submits]:
        numbers, ahead = Numbers(decimal_mark), now.timestamp() - time.monotonic()
        return source, Submits(
            definition,
            columns,
            numbers,
            times,
            window or (),
            finds_totals=not no_totals_row,
            clock=lambda: time.monotonic() + ahead,
        )

    _import(name, prepare, skip_bad_rows, again, cli)


@command("import-redis")
def import_redis(
    cli: Cli,
    name: Name,
    url: Annotated[
        str,
        argument(
            "URL", "redis://HOST:PORT/DB, or rediss:// for TLS. Put a password in REDISCLI_AUTH."
        ),
    ],
    key: Annotated[str, argument("KEY", "The sorted set.")],
    scope: Scope = None,
    window: Annotated[
        list[str] | None, option("W", "Count only here. Repeatable. Needed with several.")
    ] = None,
    as_of: Annotated[
        datetime | None, time_option("The time of every score. By default, when the import starts.")
    ] = None,
    rounding: Annotated[
        bool, flag("--round", "Take the nearest step of a score that is not exact.")
    ] = False,
    encoding: Annotated[str, option("NAME", "Of the members, such as cp1252.")] = "utf-8",
    skip_bad_rows: SkipBadRows = False,
    again: Again = False,
) -> None:
    """Submit every member of a Redis or Valkey sorted set. A sum takes each key only once.

    It skips the fair-play rules and signatures, so it needs an admin token.
    """
    from rankband_ops.transfer.checking import scratch_database
    from rankband_ops.transfer.redis_server import RedisServer
    from rankband_ops.transfer.redis_source import RedisSource, SetOptions

    server, values = RedisServer(url), parse_pairs(scope, "--scope")
    with scratch_database("copy the sorted set") as copy:

        def prepare(
            definition: "Definition", now: datetime, progress: "Progress"
        ) -> tuple["Source", "Submits"]:
            options = SetOptions(
                definition, key, now, as_of, values, window or (), encoding, rounding
            )
            return RedisSource(server, options, copy, progress), options.submits()

        _import(name, prepare, skip_bad_rows, again, cli)


def _import(
    name: str,
    prepare: Callable[["Definition", datetime, "Progress"], tuple["Source", "Submits"]],
    skip_bad_rows: bool,
    again: bool,
    cli: Cli,
) -> None:
    import asyncio
    import gc

    from rankband.aio.client import session_of
    from rankband.limits import DEFAULT_TIMEOUT_SECONDS
    from rankband.model.times import from_us
    from rankband_ops.transfer.importing import Importer, Summary
    from rankband_ops.transfer.progress import progress_bar
    from rankband_ops.transfer.timing import time_after_all_submits

    gc.set_threshold(50_000)  # By default, each batch of rows would set off the collector.

    async def definition_and_time() -> tuple["Definition", datetime]:
        """The time is the cluster's, as this machine's clock may be wrong."""
        async with cli.connect_aio() as client:
            definition = await client.leaderboard(name).definition()
            now_us = await time_after_all_submits(
                session_of(client).router, name, DEFAULT_TIMEOUT_SECONDS
            )
            return definition, from_us(now_us)

    async def run(importer: Importer) -> Summary:
        async with cli.connect_aio() as client:
            return await importer.run(client, again=again)

    with asyncio.Runner() as runner, progress_bar() as progress:
        source, submits = prepare(*runner.run(definition_and_time()), progress)
        importer = Importer(source, submits, progress, complain, skip_bad_rows=skip_bad_rows)
        summary = runner.run(run(importer))
    counts = {what: n for what, n in asdict(summary).items() if n is not None}
    cli.print(counts, ", ".join(f"{what}: {n:,}" for what, n in counts.items()))


@command("export")
def export_file(
    cli: Cli,
    choice: BoardChoice,
    name: Name,
    file: Annotated[Path, argument("FILE", f"{_FORMATS}.")],
    ties: Ties = "ordinal",
    names: Annotated[bool, flag("--names", "Add a column with the players' names.")] = False,
) -> None:
    """Write a whole board, as it is at one cut, to a file."""
    import asyncio

    from rankband.errors import counted
    from rankband_ops.transfer.exporting import export_pages
    from rankband_ops.transfer.progress import progress_bar

    arguments = choice.arguments()

    async def run() -> int:
        async with cli.connect_aio() as client:
            leaderboard = client.leaderboard(name)
            pages = leaderboard.board(**arguments).scan(ties=ties, with_profile=names)
            definition = await leaderboard.definition()
            with progress_bar() as progress:
                return await export_pages(pages, definition, file, progress, with_names=names)

    entries = asyncio.run(run())
    sentence = f"wrote {counted(entries, 'entry', 'entries')} to {file}"
    cli.print({"entries": entries, "file": str(file)}, sentence)
