"""The long chaos run: `python -m tests.chaos --minutes 10 [--seed N]`."""

import asyncio
import random
import shutil
import signal
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from tests.chaos.run import random_faults, run


async def _run_until_signalled(folder, minutes, seed):
    for number in (signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, asyncio.current_task().cancel)
    await run(folder, random_faults(random.Random(seed), minutes), seed)


def main(minutes: Annotated[float, typer.Option(min=0)] = 10, seed: int | None = None):
    """Strikes a real cluster with faults. A seed repeats the faults, but not their timing."""
    seed = random.randrange(10**6) if seed is None else seed
    folder = Path(tempfile.mkdtemp(prefix="rankband-chaos-"))
    print(f"Seed {seed}. If the run fails, its logs and data stay in {folder}", flush=True)
    asyncio.run(_run_until_signalled(folder, minutes, seed))
    shutil.rmtree(folder)


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(main)
    app()
