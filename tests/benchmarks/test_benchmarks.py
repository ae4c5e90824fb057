"""The instruments and the arithmetic of the benchmarks."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import rankband
from benchmarks import machine
from benchmarks.limits.rows import GROUPS
from benchmarks.overload import seconds_to_recover
from benchmarks.served import calls_served
from rankband_ops.local.processes import Child, on_loopback
from tests.node.api.programs import program

MAPPER = """
import mmap, sys, time
maps = [mmap.mmap((file := open(name, "r+b")).fileno(), 0) for name in sys.argv[1:]]
print(flush=True)
time.sleep(240)
"""


def run_in(folder, command):
    checkout = {"PYTHONPATH": str(Path(__file__).parents[2])}
    return subprocess.run(
        command, cwd=folder, env=os.environ | checkout, capture_output=True, text=True
    )


def test_memory_counts_a_mapped_run_whole_and_history_not(tmp_path):
    files = [tmp_path / "entries-1.run", tmp_path / "history-2.run"]
    for path in files:
        with path.open("wb") as file:
            file.truncate(10**9)
    with Child([sys.executable, "-c", MAPPER, *files], tmp_path / "log") as child:
        child.process.stdout.readline()
        beside = machine.memory_bytes(child) - 10**9
        assert 0 < machine.status_bytes(child, "RssAnon") < beside < 10**8


def test_the_requests_of_a_node_are_counted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with machine.serving(1) as nodes, rankband.connect(**on_loopback(nodes)) as client:
        arena = client.create("arena")
        for score in range(3):
            arena.submit("ana", score)
        assert calls_served(nodes)["submit"] == 3
    assert list(tmp_path.iterdir()) == []


def test_recovery_is_when_the_last_bad_second_ends():
    well = {"answered": 9, "failed": 0, "p99_ms": 80}
    for bad in ({"failed": 1}, {"p99_ms": 2_001}, {"answered": 0, "p99_ms": None}):
        assert seconds_to_recover([well | bad, well, well | bad, well]) == 3
        assert seconds_to_recover([well, well | bad]) is None
    assert seconds_to_recover([well, well]) == 0


@pytest.mark.parametrize(
    ("benchmark", "flags", "figure"),
    [
        ("costs", ["--seconds=0.01", "--idle-seconds=0.01"], "nodes: 1, rank 1, nodes' µs"),
        ("latency", ["--seconds=2", "--runs=1", "--rate=100"], ", rank p99_ms"),
    ],
)
def test_a_benchmark_sets_another_release_beside_this_one(tmp_path, benchmark, flags, figure):
    flags = [*flags, "--nodes=1", "--players=1000", f"--against={sys.executable}"]
    command = [sys.executable, "-m", f"benchmarks.{benchmark}", *flags]
    done = run_in(tmp_path, command)
    assert done.returncode == 0, done.stderr
    (row,) = (
        line for line in done.stdout.split("OTHER OVER THIS")[1].splitlines() if figure in line
    )
    ours, theirs, ratio = (float(cell.replace(",", "")) for cell in row.split()[-3:])
    assert ratio == pytest.approx(theirs / ours, rel=0.05, abs=0.01)


def test_the_comparison_with_valkey_runs_to_its_end_and_both_sides_rank_alike(tmp_path):
    program("valkey-server")
    flags = "--players=1000", "--calls=2000", "--rounds=1", "--settle=0"
    command = [sys.executable, "-m", "benchmarks.valkey", *flags]
    done = run_in(tmp_path, command)
    assert done.returncode == 0, done.stderr
    assert "Both rank 110 players alike" in done.stdout


def test_profiles_teams_and_leagues_are_measured(tmp_path):
    flags = "--nodes=1", "--players=1000", "--seconds=1"
    done = run_in(tmp_path, [sys.executable, "-m", "benchmarks.features", *flags])
    assert done.returncode == 0, done.stderr
    assert all(figure in done.stdout for figure in ("with profiles", "trail by", "usual rate"))


def test_a_continuous_backup_is_measured_and_restored(tmp_path):
    flags = "--nodes=1", "--players=1000"
    done = run_in(tmp_path, [sys.executable, "-m", "benchmarks.recovery", *flags])
    assert done.returncode == 0, done.stderr
    assert all(figure in done.stdout for figure in ("A base", "s behind", "A restore"))


def test_every_limit_is_measured_at_a_tiny_share(tmp_path):
    flags = "--share=0.002", "--partitions=2", "--json=figures.json"
    command = [sys.executable, "-m", "benchmarks.limits", *flags]
    done = run_in(tmp_path, command)
    assert done.returncode == 0, done.stderr
    figures = json.loads((tmp_path / "figures.json").read_text())
    assert {each["row"] for each in figures} == {row.__name__ for rows in GROUPS for row in rows}
    assert all(any(each[name] > 0 for each in figures) for name in ("seconds", "held_seconds"))
    assert "| leaderboards | apply | 20 |" in done.stdout
