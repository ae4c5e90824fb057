"""Running a benchmark on this release and then on another, and setting the figures side by side."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import typer

from rankband import Error
from rankband_ops.cli.output import print_table


def compare(app: typer.Typer, arguments: list[str], python: str, script: str) -> None:
    """The other interpreter runs the same script, with its own nodes, client and load test."""
    asking = [
        python,
        "-P",
        "-c",
        "from importlib.metadata import version; print(version('rankband'))",
    ]
    try:
        version = subprocess.run(asking, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        raise Error(f"{python} is not a Python that has rankband installed") from None
    if any(argument.partition("=")[0] == "--json" for argument in arguments):
        raise Error("give either --against or --json")
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("ours", "theirs")]
        print("This release", flush=True)
        app([*arguments, f"--json={files[0]}"], standalone_mode=False)
        print(f"\nRelease {version}", flush=True)
        command = [python, "-P", script, *arguments, f"--json={files[1]}"]
        checkout = {"PYTHONPATH": str(Path(__file__).parents[1])}
        if subprocess.run(command, env=os.environ | checkout).returncode:
            raise Error(f"it failed on release {version}")
        ours, theirs = (_headline(file) for file in files)
    rows = [
        {
            "figure": name,
            "this": f"{value:,.2f}",
            "other": f"{theirs[name]:,.2f}",
            "other over this": f"{theirs[name] / value:,.2f}" if value else "",
        }
        for name, value in ours.items()
        if name in theirs
    ]
    if rows:
        print()
        print_table(rows, numbers=list(rows[0])[1:])


def _headline(file: Path) -> dict[str, float]:
    figures = json.loads(file.read_text())
    headline: dict[str, float] = figures.get("headline", {}) if isinstance(figures, dict) else {}
    return headline
