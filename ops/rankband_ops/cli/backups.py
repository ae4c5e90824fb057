"""`rankband backup` and `rankband restore`."""

import contextlib
import os
import sys
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rankband_ops.cli.command import Cli, command
from rankband_ops.cli.options import argument, flag, option, time_option
from rankband_ops.cli.output import complain, show_time

if TYPE_CHECKING:
    from rankband.transport import Router
    from rankband_ops.backups.continuous.folder import ContinuousFolder
    from rankband_ops.backups.folder import Contents

_PLACE = "folder, or s3://BUCKET/PREFIX."


@command("backup")
def backup(
    cli: Cli,
    dest: Annotated[str, argument("DEST", f"A new or empty {_PLACE}")],
    follow: Annotated[
        bool, flag("--follow", "Then save the logs every 2 s until Ctrl-C. It resumes in DEST.")
    ] = False,
    base_every: Annotated[
        str | None, option("DURATION", "With --follow: between whole backups. By default, 1d.")
    ] = None,
    keep: Annotated[
        str | None, option("DURATION", "With --follow: drop what only older moments need.")
    ] = None,
    data: Annotated[
        list[Path] | None,
        option("DIR", "When etcd is lost: a stopped node's directory. Give every node's."),
    ] = None,
    archive: Annotated[str, option("DIR|s3://...", "With --data: the nodes' --archive.")] = "",
) -> None:
    """Save every leaderboard, with its history and archives, as of one moment. Writes go on."""
    import asyncio
    from functools import partial

    from rankband_ops.backups.folder import BackupFolder
    from rankband_ops.backups.online import frozen_cluster
    from rankband_ops.backups.saving import back_up
    from rankband_ops.transfer.progress import progress_bar

    if archive and not data:
        raise typer.BadParameter("it goes only with --data", param_hint="--archive")
    for name, value in ("--base-every", base_every), ("--keep", keep):
        if value is not None and not follow:
            raise typer.BadParameter("it goes only with --follow", param_hint=name)
    if follow and data:
        raise typer.BadParameter("stopped nodes cannot be followed", param_hint="--follow")
    os.umask(0o077)  # A backup holds the signing keys.
    if follow:
        asyncio.run(_follow(cli, dest, "1d" if base_every is None else base_every, keep))
        return
    folder = BackupFolder(dest)

    async def run() -> "Contents":
        with progress_bar() as progress:
            if data:
                from rankband_ops.backups.offline import stopped_nodes

                return await back_up(partial(stopped_nodes, data, archive), folder, progress)
            async with _connected(cli) as router:
                return await back_up(partial(frozen_cluster, router), folder, progress)

    _report("saved", asyncio.run(run()), cli)


async def _follow(cli: Cli, dest: str, base_every: str, keep: str | None) -> None:
    import asyncio
    import signal

    from rankband.model.times import SECOND_US, parse_duration
    from rankband_ops.backups.continuous.folder import ContinuousFolder
    from rankband_ops.backups.continuous.follower import Follower, Policy

    if not (every_us := parse_duration(base_every, "--base-every") * SECOND_US):
        raise typer.BadParameter("it must be longer than 0s", param_hint="--base-every")
    policy = Policy(every_us, None if keep is None else parse_duration(keep, "--keep") * SECOND_US)
    async with _connected(cli) as router:
        follower = Follower(router, ContinuousFolder(dest), policy, _Printing(cli))
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, follower.stop)
        await follower.run()


@dataclass
class _Printing:
    """What a follower says: one line for each thing, with trouble on standard error."""

    cli: Cli

    def _print(self, value: dict[str, object], sentence: str) -> None:
        self.cli.print(value, sentence)
        sys.stdout.flush()

    def status(self, until_us: int | None, behind_seconds: float | None) -> None:
        if until_us is None or behind_seconds is None:
            waiting = "waiting for a base; nothing since the last one can be restored yet"
            self._print({"until": None, "behind_seconds": None}, waiting)
        else:
            until = _moment(until_us)
            value = {"until": until, "behind_seconds": round(behind_seconds, 1)}
            self._print(value, f"saved up to {until}, {behind_seconds:,.1f} s behind")

    def base(self, time_us: int) -> None:
        self._print({"base": _moment(time_us)}, f"saved a base of {_moment(time_us)}")

    def gap(self, why: str) -> None:
        complain(why)
        if self.cli.as_json:
            self._print({"gap": why}, why)

    def trouble(self, why: str) -> None:
        complain(why)


def _moment(time_us: int) -> str:
    from rankband.model.times import moment_text

    return moment_text(time_us)


@command("restore")
def restore(
    cli: Cli,
    source: Annotated[str, argument("SOURCE", f"The backup's {_PLACE}")],
    until: Annotated[
        datetime | None, time_option("For `backup --follow`: the moment. By default, its last.")
    ] = None,
    check: Annotated[
        bool, flag("--check", "Only read and check the backup. It needs no cluster.")
    ] = False,
) -> None:
    """Fill a new cluster of any size from a backup. If it is cut short, run it again."""
    import asyncio

    from rankband import InvalidArgument
    from rankband.model.times import to_us
    from rankband_ops.backups import restoring
    from rankband_ops.backups.continuous.folder import ContinuousFolder
    from rankband_ops.backups.folder import BackupFolder
    from rankband_ops.transfer.progress import progress_bar

    if (continuous := ContinuousFolder(source)).exists:
        if check and not until:
            asyncio.run(_check_continuous(cli, continuous))
        else:
            asyncio.run(_restore_moment(cli, continuous, to_us(until) if until else None, check))
        return
    folder = BackupFolder(source)
    contents = folder.contents()
    if until:
        raise InvalidArgument(
            f"--until needs a backup made with --follow; {source} has only the moment "
            f"{_moment(contents.time_us)}"
        )

    async def run() -> dict[str, str]:
        with progress_bar() as progress:
            if check:
                await restoring.check(folder, contents, progress)
                return {}
            async with _connected(cli) as router:
                return {"cut": (await restoring.restore(router, folder, contents, progress)).token}

    _report("checked" if check else "restored", contents, cli, **asyncio.run(run()))


async def _restore_moment(
    cli: Cli, folder: "ContinuousFolder", until_us: int | None, only_check: bool
) -> None:
    from rankband_ops.backups.continuous import moment
    from rankband_ops.transfer.progress import progress_bar

    found, more = moment.Moment.find(folder, until_us), {}
    if until_us is None:
        complain(f"restoring the last moment, which is --until {_moment(found.time_us)}")
    if found.is_before_a_gap:
        complain("the backup has a gap after this moment; repeat any erasure that was made in it")
    with progress_bar() as progress:
        if only_check:
            async with moment.rebuilt(found, progress) as (_, contents):
                pass
        else:
            async with _connected(cli) as router:
                contents, cut = await moment.restore(router, found, progress)
            more["cut"] = cut.token
    _report("checked" if only_check else "restored", contents, cli, **more)


async def _check_continuous(cli: Cli, folder: "ContinuousFolder") -> None:
    from rankband_ops.backups.continuous import moment
    from rankband_ops.backups.continuous.coverage import gaps_in
    from rankband_ops.transfer.progress import progress_bar

    stretches = moment.restorable(folder)
    with progress_bar() as progress:
        for stretch in stretches:
            await moment.check(stretch, progress)
    rows = [
        {"from": _moment(each.start_us), "until": _moment(each.end_us), "bases": len(each.bases)}
        for each in stretches
    ]
    cli.print_list(rows, rows, "", "bases")
    for gap in gaps_in(folder, stretches):
        complain(gap)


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
