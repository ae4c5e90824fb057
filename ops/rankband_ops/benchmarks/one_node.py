"""`make bench`: one client process against one node that holds one large board."""

import asyncio
import gc
import random
import re
import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from rankband import Error, Submit, aio
from rankband_ops.benchmarks.load import BATCH, latency, player_id, rows_a_second
from rankband_ops.processes import NodeProcess

_latency = partial(latency, count=5_000)
_SETTLE_SECONDS = 15  # Long enough for the undo period to pass and the last merges to end.


def _memory_bytes(node: NodeProcess) -> int:
    """What the process has resident, with every mapped run counted whole, and history not."""
    total = 0
    for mapping in re.split(
        r"\n(?=[0-9a-f]+-)", Path(f"/proc/{node.process.pid}/smaps").read_text()
    ):
        header, *lines = mapping.splitlines()
        kilobytes = {line.split(":")[0]: line.split()[1] for line in lines if line.endswith("kB")}
        if "/history-" not in header:
            total += int(kilobytes["Size" if ".run" in header else "Rss"]) * 1024
    return total


async def _measure(node: NodeProcess, entries: int) -> None:
    pick = random.Random(1)
    async with aio.connect(node.address) as client:
        arena = await client.create("benchmark")
        board, empty_bytes = arena.board(), _memory_bytes(node)

        def sample(rows: int) -> Iterable[Iterable[int]]:
            return (pick.choices(range(entries), k=BATCH) for _ in range(rows // BATCH))

        async def submit(players: list[str]) -> None:
            submits = [Submit(player, pick.getrandbits(24)) for player in players]
            if any(receipt.status != "applied" for receipt in await arena.submit_many(submits)):
                raise Error("a submit was not applied")

        async def rank(players: list[str]) -> None:
            if not all(standing and standing.exact for standing in await board.ranks(players)):
                raise Error("a rank was missing or inexact")

        async def report_memory(when: str) -> None:
            await asyncio.sleep(_SETTLE_SECONDS)
            print(
                f"Memory {when}: {(_memory_bytes(node) - empty_bytes) / entries:.0f} bytes an entry"
            )

        new = (range(first, min(first + BATCH, entries)) for first in range(0, entries, BATCH))
        print(
            f"Submits of {entries:,} new players: {await rows_a_second(new, submit):,.0f} a second"
        )
        await report_memory("after loading")
        history = sum(path.stat().st_size for path in node.data.glob("partitions/*/history-*"))
        print(f"History on disk: {history / entries:.0f} bytes a submit")
        rate = await rows_a_second(sample(entries // 5), submit)
        print(f"Submits of known players: {rate:,.0f} a second")
        await report_memory("after those")
        print(f"Exact ranks: {await rows_a_second(sample(entries // 5), rank):,.0f} a second")
        print(f"One rank: {await _latency(lambda: rank([player_id(pick.randrange(entries))]))}")
        print(f"One submit: {await _latency(lambda: submit([player_id(pick.randrange(entries))]))}")
        print(f"Top 100: {await _latency(lambda: board.top(100))}")
        if await board.count() != entries:
            raise Error("the board does not hold every player once")


def main(entries: Annotated[int, typer.Option(min=5 * BATCH)] = 5_000_000) -> None:
    """Measures one node, with `--fsync always`, in a temporary folder under the current one."""
    gc.freeze()
    # The system's temporary folder is often in memory, where fsync is free.
    with (
        tempfile.TemporaryDirectory(prefix="benchmark-", dir=".") as folder,
        NodeProcess(Path(folder, "data")).wait_ready() as node,
    ):
        asyncio.run(_measure(node, entries))


if __name__ == "__main__":
    typer.run(main)
