"""Imports into real nodes in simulated time."""

import asyncio
import contextlib
import dataclasses
from unittest import mock

from rankband import limits
from rankband_node.settings import Settings
from rankband_ops.transfer.importing import Importer
from rankband_ops.transfer.numbers import Numbers
from rankband_ops.transfer.source import FileSource
from rankband_ops.transfer.submits import Submits
from rankband_ops.transfer.table import Columns
from rankband_ops.transfer.times import Times

# The simulation's tiny sizes would make hundreds of rows slow.
SIZES = {
    field: value
    for field, value in dataclasses.asdict(Settings()).items()
    if field.endswith(("_bytes", "_rows", "_keys")) and field != "row_group_keys"
}


@mock.patch.object(limits, "SUBMIT_ROWS", 50)  # A few hundred rows then take many batches.
async def load(s, text, *, file="a.csv", windows=(), again=False, at=None, on_batch=None):
    """Imports into "arena". `on_batch` is called after each reply, and may return True to stop."""
    (path := s.archive / f".{file}").write_text(text)
    client, warnings = s.cluster.client(), []

    def progress(stage, done, total):
        if stage == "Importing" and on_batch and on_batch():
            running.cancel()

    definition = await client.leaderboard("arena").definition()
    columns, readers = Columns("player", "score", at), (Numbers(None), Times(None, None))
    submits = Submits(definition, columns, *readers, windows, clock=s.now.timestamp)
    importer = Importer(FileSource(path), submits, progress, warnings.append, skip_bad_rows=False)
    running = asyncio.create_task(importer.run(client, again=again))
    with contextlib.suppress(asyncio.CancelledError):
        return await running, warnings


def table(rows):
    return "player,score\n" + "".join(f"{player},{score}\n" for player, score in rows)


async def entries(board):
    return [(entry.player, entry.score) async for page in board.scan() for entry in page]
