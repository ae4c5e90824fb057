import os
import signal
import socket
import subprocess
import sys
from importlib.metadata import version

import pytest

from rankband_ops.local.processes import free_ports
from tests.ops.cli.running import Command


@pytest.fixture
def command(node):
    """How a process ends is part of these tests."""
    return Command(RANKBAND_ADDRESS=node.address)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["tpo"], "No such command 'tpo'"),
        (["bands"], "Missing command"),
        (["submit", "b", "ana"], "SCORE"),
        (["submit", "b", "--jsno", "5"], "--jsno"),
        (["submit", "b", "ana", "5", "--at", "2024-03-08T18:30"], "with its zone"),
        (["create", "b", "--keep", "most"], "'best', 'latest', 'sum'"),
        (["create", "b", "--window", "dayly"], "dayly"),
        (["update", "b", "--clear", "grace"], "retain, max-attempts"),
        (["update", "b", "--clear", "tiers", "--tier", "a=top 1"], "also given"),
        (["update", "b"], "nothing to change"),
        (["top", "b", "-n", "ten"], "'-n'"),
        (["top", "b", "--scope", "eu"], "KEY=VALUE"),
        (["top", "b", "--scope", "a=1", "--scope", "a=2"], "twice"),
        (["top", "b", "--period", "2024", "--at", "2024-03-08T18:30Z"], "at most one"),
        (["top", "b", "--address", "nowhere"], "HOST:PORT"),
        (["top", "no-such-board"], "no-such-board"),
        (["top", b"caf\xe9"], "not Unicode"),
        (["top", "b", "--\x1b[2J\n"], r"--\x1b[2J"),
        (["bands", "split", "b"], "either --at-score or --into"),
        (["cluster", "up", "--nodes", "0", "--listen", "127.0.0.1:0"], "--nodes"),
    ],
)
def test_wrong_call_names_its_cause(command, arguments, cause):
    assert cause in command.failure(*arguments)


def test_refused_submit_fails(command, client, name):
    client.create(name)
    assert "whole number" in command.failure("submit", name, "ana", "1.5")


@pytest.mark.parametrize("read", ["rank", "around"])
def test_player_without_an_entry_is_a_failure(command, client, name, read):
    client.create(name).submit("bo", 1)
    assert "'ana' has no entry" in command.failure(read, name, "ana", "--json")


def test_node_that_is_not_there_is_named(command):
    address = f"127.0.0.1:{free_ports(1)[0]}"
    assert address in command.failure("cluster", "init", "--address", address, "--timeout", "1")


def test_closed_pipe_is_one_line(command):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as pipe:
        assert "output was closed" in command.failure("list", stdout=pipe)


def test_ctrl_c_while_waiting_for_an_answer_is_one_line():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        command = Command(RANKBAND_ADDRESS=f"127.0.0.1:{silent.getsockname()[1]}")
        with command.started("list") as process, silent.accept()[0]:
            process.send_signal(signal.SIGINT)
            assert process.communicate() == ("", "rankband: interrupted\n")
    assert process.returncode == 130


def test_version_is_the_distribution_s():
    assert Command().text("--version") == f"rankband {version('rankband')}\n"


def test_help_loads_nothing_heavy():
    arguments = [sys.executable, "-X", "importtime", "-m", "rankband_ops", "--help"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    loaded = {line.split()[-1] for line in result.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"grpc", "numpy", "pyarrow", "rankband", "rich"}
    assert "cluster" in result.stdout
