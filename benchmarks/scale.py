"""`make bench-scale`: one board on one node, grown tenfold twice by `rankband import`."""

import asyncio
import contextlib
import os
import shutil
import time
from collections.abc import Awaitable
from pathlib import Path
from typing import Annotated, Any

import pyarrow as pa
import pyarrow.parquet as pq
import typer
import uvloop

import rankband
from benchmarks import machine
from benchmarks.closed_loop import call_each, latency
from benchmarks.known_players import KnownPlayers
from rankband import Error, aio
from rankband_ops.loadtest.game_server import BATCH
from rankband_ops.loadtest.population import Population, as_array, player_id
from rankband_ops.loadtest.run import check_at_end
from rankband_ops.local.processes import RANKBAND, Child, NodeProcess

_NAME = "benchmark"
_DISK_BYTES = 400  # For a player: the file, ledger, band and history, and their merges.
_LOG_BYTES = 2**29
_FILE_ROWS = 1_000_000  # In a row group.
_LOOK_SECONDS = 1.0
_PATIENT_SECONDS = 600.0
_LONE = 50  # Lone calls are fewer than the rows in batches by this much.

Figures = dict[str, Any]


def _write_file(file: Path, population: Population, numbers: range) -> None:
    types: dict[str, Any] = {"player": pa.string(), "score": pa.int64()}
    schema = pa.schema(types)
    with pq.ParquetWriter(file, schema) as writer:
        for start in range(0, len(numbers), _FILE_ROWS):
            part = numbers[start : start + _FILE_ROWS]
            scores = as_array(population.first)[part.start : part.stop]
            columns: dict[str, Any] = {"player": list(map(player_id, part)), "score": scores}
            writer.write_table(pa.table(columns, schema=schema))


class _Peaks:
    """The most that was seen during an import, at one look a second."""

    def __init__(self, node: NodeProcess) -> None:
        self.bytes = dict.fromkeys(("memory", "heap", "disk", "importer"), 0)
        self._node = node

    async def during(self, work: Awaitable[object], importer: Child | None = None) -> None:
        running, node = asyncio.ensure_future(work), self._node
        while not running.done():
            self._note("memory", machine.memory_bytes(node))
            self._note("heap", machine.status_bytes(node, "RssAnon"))
            self._note("disk", machine.disk_bytes(node.data))
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # It has just ended.
                self._note("importer", machine.status_bytes(importer, "VmHWM") if importer else 0)
            await asyncio.wait([running], timeout=_LOOK_SECONDS)
        running.result()

    def _note(self, name: str, size: int) -> None:
        self.bytes[name] = max(self.bytes[name], size)


async def _import(node: NodeProcess, board: aio.Board, file: Path, rows: int) -> Figures:
    flags = "--player=player", "--score=score", f"--address={node.address}"
    peaks, began, cpu_seconds = _Peaks(node), time.monotonic(), machine.cpu_seconds([node])
    with Child([*RANKBAND, "import", _NAME, str(file), *flags], file.with_suffix(".log")) as child:
        await peaks.during(asyncio.to_thread(child.process.wait), child)
        if child.process.returncode:
            raise Error(f"the import failed: {child.last_words()}")
    await peaks.during(board.count(timeout=_PATIENT_SECONDS))
    seconds = time.monotonic() - began
    await peaks.during(machine.until_quiet([node], _PATIENT_SECONDS))
    cpu_us = (machine.cpu_seconds([node]) - cpu_seconds) / rows * 1e6
    print(
        f"  Import of {rows:,} rows: {seconds:,.1f} s, {rows / seconds:,.0f}/s; merges ended "
        f"{time.monotonic() - began - seconds:.1f} s later; node CPU {cpu_us:.1f} µs a row",
        f"  At most meanwhile: {_sizes(peaks.bytes)}",
        sep="\n",
        flush=True,
    )
    return {"rows": rows, "seconds": seconds, "cpu_us": cpu_us, "peak_bytes": peaks.bytes}


def _settled(node: NodeProcess, entries: int) -> Figures:
    sizes = {
        "memory": machine.memory_bytes(node),
        "heap": machine.status_bytes(node, "RssAnon"),
        "disk": machine.disk_bytes(node.data),
        "history on disk": machine.disk_bytes(node.data, "history-*"),
        "most resident yet, history included": machine.status_bytes(node, "VmHWM"),
    }
    print(f"  Settled: {sizes['memory'] / entries:.1f} bytes an entry; {_sizes(sizes)}", flush=True)
    return sizes


def _sizes(sizes: dict[str, int]) -> str:
    return ", ".join(f"{name} {size / 1e9:.2f} GB" for name, size in sizes.items())


async def _costs(node: NodeProcess, known: KnownPlayers, board: aio.Board, calls: int) -> Figures:
    """The node's CPU time includes the merges that the calls set off."""

    async def cpu_us(work: Awaitable[object], count: int) -> float:
        before = machine.cpu_seconds([node])
        await work
        await board.count()
        await machine.until_quiet([node], _PATIENT_SECONDS)
        return (machine.cpu_seconds([node]) - before) / count * 1e6

    figures: Figures = {}
    batches, lone = [BATCH] * (calls // BATCH), [1] * (calls // _LONE)
    for name, call in (("submit", known.submit), ("rank", known.rank)):
        in_batches = await cpu_us(call_each(call, batches), sum(batches))
        timing = asyncio.ensure_future(latency(call, lone))
        alone = await cpu_us(timing, len(lone))
        figures[name] = {
            "batch_cpu_us": in_batches,
            "lone_cpu_us": alone,
            **timing.result()._asdict(),
        }
        print(
            f"  A {name}: node CPU {in_batches:.2f} µs in batches and {alone:,.0f} µs alone; "
            f"{timing.result()}",
            flush=True,
        )
    return figures


async def _grow(
    node: NodeProcess, population: Population, calls: int, settle: float
) -> list[Figures]:
    stages, file, entries = [], node.data.with_name("players.parquet"), 0
    async with aio.connect(node.address) as client:
        arena = await client.create(_NAME)
        board, known = arena.board(), KnownPlayers(arena, population, regions=False)
        for known.count in (population.size // 100, population.size // 10, population.size):
            print(f"{known.count:,} entries", flush=True)
            _write_file(file, population, range(entries, known.count))
            imported = await _import(node, board, file, known.count - entries)
            file.unlink()
            entries = known.count
            if (found := await board.count()) != entries:
                raise Error(f"the board has {found:,} entries, not {entries:,}")
            await asyncio.sleep(settle)
            stage = {"entries": entries, "import": imported, "bytes": _settled(node, entries)}
            stages.append(stage | await _costs(node, known, board, calls))
    return stages


def _stop_and_forget(node: NodeProcess) -> None:
    """Its files leave the page cache, as if the machine had been restarted."""
    node.stop()
    for path in filter(Path.is_file, node.data.rglob("*")):
        with path.open("rb") as file:
            os.fsync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


async def _first_calls(node: NodeProcess, population: Population, calls: int) -> Figures:
    """Of a node that has only just been started."""
    began = time.monotonic()
    async with aio.connect(node.wait_ready().address) as client:
        arena = client.leaderboard(_NAME)
        known = KnownPlayers(arena, population, regions=False)
        await arena.board().count(timeout=_PATIENT_SECONDS)
        await known.submit(1)
        await known.rank(1)
        seconds = time.monotonic() - began
        ranks = await latency(known.rank, [1] * (calls // _LONE))
    print(f"served a submit and an exact rank after {seconds:.1f} s; then a rank {ranks}")
    return {"seconds": seconds, **ranks._asdict()}


def _check(node: NodeProcess, population: Population) -> None:
    with rankband.connect(node.address) as client:
        verdict = check_at_end(client.leaderboard(_NAME), population, [])
    if verdict.wrong:
        raise Error(f"the node gave a wrong answer: {verdict.examples[0]}")
    print(f"The scores and ranks of {verdict.checked:,} players are right.")


def main(
    players: Annotated[int, typer.Option(min=1_000)] = 100_000_000,
    calls: Annotated[int, typer.Option(min=BATCH, help="Rows in batches, at each size.")] = 500_000,
    settle: Annotated[float, typer.Option(min=0, help="Seconds before memory is read.")] = 15,
    json_file: machine.JsonFile = None,
) -> None:
    """Measures a hundredth, a tenth and all of the players, under the current folder.

    Memory counts every mapped run whole, but not history. Heap is what is in no file.
    """
    needed, free = players * _DISK_BYTES + _LOG_BYTES, shutil.disk_usage(".").free
    if free < needed:
        raise Error(f"this needs {needed / 1e9:,.1f} GB of disk, and {free / 1e9:,.1f} GB are free")
    population = Population(players, seed=1)
    with machine.scratch_folder() as folder, contextlib.ExitStack() as nodes:
        node = nodes.enter_context(NodeProcess(folder / "node").wait_ready())
        stages = uvloop.run(_grow(node, population, calls, settle))
        print(f"All three imports: {sum(stage['import']['seconds'] for stage in stages):,.1f} s")
        figures: Figures = {"stages": stages, "restarts": {}}
        machine.write_json(json_file, figures)
        for how, stop in (("kill -9", Child.kill), ("a stop, with a cold cache", _stop_and_forget)):
            stop(node)
            print(f"After {how}: ", end="", flush=True)
            node = nodes.enter_context(NodeProcess(node.data))
            figures["restarts"][how] = uvloop.run(_first_calls(node, population, calls))
        _check(node, population)
        machine.write_json(json_file, figures)


if __name__ == "__main__":
    machine.run(main)
