"""`rankband backup` and `rankband restore`."""

import contextlib
import os
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rankband_ops.cli.command import Cli, command
from rankband_ops.cli.options import argument, flag, option
from rankband_ops.cli.output import show_time

if TYPE_CHECKING:
    from rankband.transport import Router
    from rankband_ops.backups.folder import Contents

_PLACE = "folder, or s3://BUCKET/PREFIX."


@command("backup")
def backup(
    cli: Cli,
    dest: Annotated[str, argument("DEST", f"A new or empty {_PLACE}")],
    data: Annotated[
        list[Path] | None,
        option("DIR", "When etcd is lost: a stopped node's directory. Give every node's."),
    ] = None,
    archive: Annotated[str, option("DIR|s3://...", "With --data: the nodes' --archive.")] = "",
) -> None:
    """Save every leaderboard, with its history and archives, at one cut. Writes go on."""
    import asyncio
    from functools import partial

    from rankband_ops.backups.folder import BackupFolder
    from rankband_ops.backups.online import frozen_cluster
    from rankband_ops.backups.saving import back_up
    from rankband_ops.transfer.progress import progress_bar

    if archive and not data:
        raise typer.BadParameter("it goes only with --data", param_hint="--archive")
    folder = BackupFolder(dest)
    os.umask(0o077)  # A backup holds the signing keys.

    async def run() -> "Contents":
        with progress_bar() as progress:
            if data:
                from rankband_ops.backups.offline import stopped_nodes

                return await back_up(partial(stopped_nodes, data, archive), folder, progress)
            async with _connected(cli) as router:
                return await back_up(partial(frozen_cluster, router), folder, progress)

    _report("saved", asyncio.run(run()), cli)


@command("restore")
def restore(
    cli: Cli,
    source: Annotated[str, argument("SOURCE", f"The backup's {_PLACE}")],
    check: Annotated[
        bool, flag("--check", "Only read and check the backup. It needs no cluster.")
    ] = False,
) -> None:
    """Fill a new cluster of any size from a backup. If it is cut short, run it again."""
    import asyncio

    from rankband_ops.backups import restoring
    from rankband_ops.backups.folder import BackupFolder
    from rankband_ops.transfer.progress import progress_bar

    folder = BackupFolder(source)
    contents = folder.contents()

    async def run() -> dict[str, str]:
        with progress_bar() as progress:
            if check:
                await restoring.check(folder, contents, progress)
                return {}
            async with _connected(cli) as router:
                return {"cut": (await restoring.restore(router, folder, contents, progress)).token}

    _report("checked" if check else "restored", contents, cli, **asyncio.run(run()))


@contextlib.asynccontextmanager
async def _connected(cli: Cli) -> AsyncIterator["Router"]:
    """These calls are no part of the library, which game servers load."""
    from rankband.aio.client import session_of

    async with cli.connect_aio() as client:
        yield session_of(client).router


def _report(done: str, contents: "Contents", cli: Cli, **more: str) -> None:
    from rankband.model.times import from_us

    time = from_us(contents.time_us)
    counts = {
        "leaderboards": len(contents.catalog.definitions),
        "rows": contents.rows,
        "archives": sum(file.name.endswith(".json") for file in contents.archive_files),
        "bytes": sum(file.size for file in contents.files),
    }
    shown = ", ".join(f"{what}: {count:,}" for what, count in counts.items())
    result = {"id": contents.id, "time": time.isoformat(), **counts, **more}
    cli.print(result, f"{done} backup {contents.id} of {show_time(time)}; {shown}")
