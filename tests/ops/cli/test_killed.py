"""A command or a test that is killed with SIGKILL leaves no process, and no temporary folder."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tests.ops.cli.running import COMMAND, wait_until

TEST_SERVER = """
import os, sys, threading
from rankband_ops.testing import Server

server = Server()
starter = threading.Thread(target=server.__enter__)
starter.start()
starter.join()  # The node outlives the thread that started it.
server.client.create("arena")
if not os.fork():  # A child that outlives this process does not keep the node alive.
    sys.stdin.read()
    os._exit(0)
print("ready", flush=True)
sys.stdin.read()
"""


def descendants(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for task in tasks for child in task.read_text().split()]
    return [*children, *(each for child in children for each in descendants(child))]


def command_line(pid):
    """It is empty for a process that has ended."""
    try:
        return Path(f"/proc/{pid}/cmdline").read_text()
    except OSError:
        return ""


def kill_when(is_ready, command, temporary):
    temporary.mkdir()
    with subprocess.Popen(
        command,
        env={**os.environ, "TMPDIR": str(temporary)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=temporary.parent,
    ) as parent:
        try:
            wait_until(lambda: is_ready(parent))
            own = command_line(parent.pid)
            started = [pid for pid in descendants(parent.pid) if command_line(pid) != own]
        finally:
            parent.kill()
        assert started
        wait_until(lambda: not any(map(command_line, started)) and not any(temporary.iterdir()))


def has_printed(parent):
    return parent.stdout.readline()


def test_cluster_up_whose_folder_is_private(tmp_path):
    (data := tmp_path / "data").mkdir(0o755)
    (data / "etcd.log").touch(0o644)
    up = ["cluster", "up", "--nodes=1", "--listen=127.0.0.1:0", f"--data={data}"]
    kill_when(has_printed, [*COMMAND, *up], tmp_path / "tmp")
    assert {stat.S_IMODE(path.stat().st_mode) for path in (data, *data.iterdir())} == {0o600, 0o700}


@pytest.mark.parametrize("command", [[*COMMAND, "demo"], [sys.executable, "-c", TEST_SERVER]])
def test_the_demo_and_the_test_server(command, tmp_path):
    def has_a_leaderboard(_):
        return any(b"arena" in path.read_bytes() for path in tmp_path.rglob("map.sqlite"))

    kill_when(has_a_leaderboard if "demo" in command else has_printed, command, tmp_path / "tmp")


def test_a_load_test(node, client, tmp_path):
    def is_generating(parent):
        return any("spawn_main" in command_line(pid) for pid in descendants(parent.pid))

    flags = ["--players=100", "--rate=10", "--seconds=600", f"--address={node.address}"]
    kill_when(is_generating, [*COMMAND, "loadtest", *flags], tmp_path / "tmp")
    for left in (each.name for each in client.leaderboards() if each.name.startswith("loadtest-")):
        client.delete(left)
