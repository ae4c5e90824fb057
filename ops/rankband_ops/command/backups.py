"""`rankband backup` and `rankband restore`."""

import contextlib
import os
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rankband_ops.command.options import DEFAULT_ADDRESS, Address, Json
from rankband_ops.command.output import print_result, show_time

if TYPE_CHECKING:
    from rankband.calls.router import Router
    from rankband_ops.backups.folder import Contents

_PLACE = "folder, or s3://BUCKET/PREFIX."


def backup(
    dest: Annotated[str, typer.Argument(metavar="DEST", help=f"A new or empty {_PLACE}")],
    data: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="DIR", help="When etcd is lost: a stopped node's directory. Give every node's."
        ),
    ] = None,
    archive: Annotated[
        str, typer.Option(metavar="DIR|s3://...", help="With --data: the nodes' --archive.")
    ] = "",
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Save every leaderboard, with its history and archives, at one cut. Writes go on."""
    import asyncio
    from functools import partial

    from rankband_ops.backups.folder import BackupFolder
    from rankband_ops.backups.online import pinned_cluster
    from rankband_ops.backups.saving import back_up
    from rankband_ops.files.progress import progress_bar

    if archive and not data:
        raise typer.BadParameter("it goes only with --data", param_hint="--archive")
    folder = BackupFolder(dest)
    os.umask(0o077)  # A backup holds the signing keys.

    async def run() -> "Contents":
        with progress_bar() as progress:
            if data:
                from rankband_ops.backups.offline import stopped_nodes

                return await back_up(partial(stopped_nodes, data, archive), folder, progress)
            async with _connected(address) as router:
                return await back_up(partial(pinned_cluster, router), folder, progress)

    _report("saved", asyncio.run(run()), as_json)


def restore(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help=f"The backup's {_PLACE}")],
    check: Annotated[
        bool, typer.Option("--check", help="Only read and check the backup. It needs no cluster.")
    ] = False,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Fill a new cluster of any size from a backup. If it is cut short, run it again."""
    import asyncio

    from rankband_ops.backups import restoring
    from rankband_ops.backups.folder import BackupFolder
    from rankband_ops.files.progress import progress_bar

    folder = BackupFolder(source)
    contents = folder.contents()

    async def run() -> dict[str, str]:
        with progress_bar() as progress:
            if check:
                await restoring.check(folder, contents, progress)
                return {}
            async with _connected(address) as router:
                return {"cut": (await restoring.restore(router, folder, contents, progress)).token}

    _report("checked" if check else "restored", contents, as_json, **asyncio.run(run()))


@contextlib.asynccontextmanager
async def _connected(address: str) -> AsyncIterator["Router"]:
    from rankband import aio

    async with aio.connect(address) as client:
        yield client._router  # These calls are no part of the library, which game servers load.


def _report(done: str, contents: "Contents", as_json: bool, **more: str) -> None:
    from rankband.times import from_us

    time = from_us(contents.time_us)
    counts = {
        "leaderboards": len(contents.catalog.definitions),
        "rows": contents.rows,
        "archives": sum(file.name.endswith(".json") for file in contents.archive_files),
        "bytes": sum(file.size for file in contents.files),
    }
    shown = ", ".join(f"{what}: {count:,}" for what, count in counts.items())
    result = {"id": contents.id, "time": time.isoformat(), **counts, **more}
    print_result(result, f"{done} backup {contents.id} of {show_time(time)}; {shown}", as_json)
