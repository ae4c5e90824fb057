"""`make bench-recovery`: what a continuous backup costs, and how long a restore from it takes."""

import asyncio
import json
import random
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from benchmarks import machine
from benchmarks.closed_loop import fill
from rankband import Error, aio
from rankband_ops.local.processes import RANKBAND, Child, NodeProcess, on_loopback

_POLL_SECONDS = 0.1


def _command(nodes: list[NodeProcess], folder: Path, *arguments: str) -> Child:
    address = f"--address={','.join(node.address for node in nodes)}"
    return Child([*RANKBAND, *arguments, str(folder / "backup"), address, "--json"], folder / "log")


def _lines(child: Child) -> Iterator[dict[str, Any]]:
    return map(json.loads, child.process.stdout or ())


async def _play(nodes: list[NodeProcess], players: int) -> float:
    """One submit of every player, in batches. Returns their rate."""
    async with aio.connect(**on_loopback(nodes)) as client:
        arena = await client.create("arena", keep="sum")
        await machine.until_quiet(nodes)
        began = time.perf_counter()
        await fill(arena, players, lambda: random.getrandbits(16))
        return players / (time.perf_counter() - began)


async def _fingerprint(nodes: list[NodeProcess]) -> int:
    async with aio.connect(**on_loopback(nodes)) as client:
        pages = client.leaderboard("arena").board().scan()
        return hash(tuple([hash((e.player, e.score)) async for page in pages for e in page]))


def _follow(nodes: list[NodeProcess], folder: Path, players: int) -> None:
    _, before = (asyncio.run(_play(nodes, players)) for _ in range(2))
    began = time.perf_counter()
    with _command(nodes, folder, "backup", "--follow") as follower:
        if not any("base" in line for line in _lines(follower)):
            raise Error(follower.last_words())
        base_bytes = machine.disk_bytes(folder / "backup")
        print(f"A base: {time.perf_counter() - began:.1f} s, {base_bytes / 1e6:,.0f} MB")
        cpu = machine.cpu_seconds([follower])
        followed = asyncio.run(_play(nodes, players))
        cpu = machine.cpu_seconds([follower]) - cpu
        memory = machine.status_bytes(follower, "VmHWM")
        follower.process.terminate()
        lines = list(_lines(follower))
    if any("gap" in line for line in lines):
        raise Error("the backup has a gap")
    after = asyncio.run(_fingerprint(nodes))
    log_bytes = machine.disk_bytes(folder / "backup") - base_bytes
    behind = max(line["behind_seconds"] for line in lines)
    print(
        f"Submits/s: {before:,.0f} alone, {followed:,.0f} with a follower. It was at most "
        f"{behind:.1f} s behind, took {memory / 1e6:,.0f} MB, "
        f"and for a submit {cpu / players * 1e6:.1f} µs and {log_bytes / players:.0f} bytes"
    )
    _restore(folder, after)


def _restore(folder: Path, expected: int) -> None:
    with machine.serving(1) as nodes:
        began, memory = time.perf_counter(), 0
        with _command(nodes, folder, "restore") as restoring:
            while restoring.process.poll() is None:
                memory = max(memory, machine.status_bytes(restoring, "RssAnon"))
                time.sleep(_POLL_SECONDS)
        seconds = time.perf_counter() - began
        if restoring.process.returncode:
            raise Error(restoring.last_words())
        if asyncio.run(_fingerprint(nodes)) != expected:
            raise Error("the restored board differs")
    print(f"A restore to one node: {seconds:.1f} s, with a heap of {memory / 1e6:,.0f} MB")


def main(
    nodes: Annotated[int, typer.Option(min=1)] = 3,
    players: Annotated[
        list[int] | None, typer.Option(min=1, help="Repeatable. [100000, 1000000]")
    ] = None,
) -> None:
    """Each player submits twice before the base and once after it. It runs under this folder."""
    random.seed(1)
    for count in players or [100_000, 1_000_000]:
        print(f"Players: {count:,}", flush=True)
        with machine.serving(nodes) as running, machine.scratch_folder() as folder:
            _follow(running, folder, count)


if __name__ == "__main__":
    machine.run(main)
