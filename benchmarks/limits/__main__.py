import asyncio
from collections.abc import Sequence
from dataclasses import asdict
from typing import Annotated

import typer

from benchmarks import machine
from benchmarks.limits import rows
from benchmarks.limits.bench import Figure, bench_of, share_of
from rankband import Error, InvalidArgument, limits

_NAMES = [row.__name__ for group in rows.GROUPS for row in group]
_COLUMNS = "Size", "Seconds", "CPU, s", "Loop held, ms"

Figures = dict[str, list[Figure]]  # By row.


async def _measure(group: Sequence[rows.Row], nodes: int, partitions: int, share: float) -> Figures:
    count = share_of(limits.PARTITIONS, share) if rows.partitions in group else partitions
    figures: Figures = {row.__name__: [] for row in group}
    try:
        with bench_of(nodes, count, share) as bench:
            async with bench.client:
                for row in group:
                    bench.figures = figures[row.__name__]
                    try:
                        await row(bench)
                    except Error as error:
                        bench.figures.append(Figure("prepare", 0, failure=str(error)))
    except Error as error:
        figures[group[0].__name__].append(Figure("start the cluster", count, failure=str(error)))
    return figures


def _cells(figure: Figure | None) -> list[str]:
    if not figure:
        return [""] * len(_COLUMNS)
    seconds = "failed" if figure.failure else f"{figure.seconds:.2f}"
    held = f"{1000 * figure.held_seconds:,.0f}"
    return [f"{figure.size:,}", seconds, f"{figure.cpu_seconds:.2f}", held]


def _print(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main(
    only: Annotated[
        list[str] | None, typer.Option(metavar="ROW", help=f"Any of: {', '.join(_NAMES)}.")
    ] = None,
    share: Annotated[
        list[float] | None,
        typer.Option(min=0, max=1, help="Of each limit. Default: a tenth, and the whole."),
    ] = None,
    nodes: Annotated[int, typer.Option(min=1)] = 1,
    partitions: Annotated[int, typer.Option(min=1, max=limits.PARTITIONS)] = 16,
    json_file: machine.JsonFile = None,
) -> None:
    """Times each limit on real nodes and etcd, in a temporary folder under the current one."""
    if unknown := set(only or ()) - set(_NAMES):
        raise InvalidArgument(f"there is no row {min(unknown)!r}; use {', '.join(_NAMES)}")
    shares, results = share or [0.1, 1.0], []
    _print("Row", "Step", *_COLUMNS * len(shares))
    _print(*["---"] * (2 + len(_COLUMNS) * len(shares)))
    for group in rows.GROUPS:
        if chosen := [row for row in group if row.__name__ in (only or _NAMES)]:
            runs = [asyncio.run(_measure(chosen, nodes, partitions, each)) for each in shares]
            for row in runs[0]:
                by_step = [{figure.step: figure for figure in run[row]} for run in runs]
                for step in dict.fromkeys(step for steps in by_step for step in steps):
                    _print(row, step, *(c for steps in by_step for c in _cells(steps.get(step))))
                results += [{"row": row, **asdict(figure)} for run in runs for figure in run[row]]
    machine.write_json(json_file, results)
    if failed := [each for each in results if each["failure"]]:
        lines = ("{row}, {step}, at {size:,}: {failure}".format(**each) for each in failed)
        raise Error("\n".join(["some steps failed", *lines]))


if __name__ == "__main__":
    machine.run(main)
