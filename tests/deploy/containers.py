"""Running the command lines in deploy/ as plain processes.

Only two things change: a host becomes a loopback address of this test's own, and a path in the
container becomes a temporary one.
"""

import itertools
import json
import os
import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from rankband_ops.local.processes import Child
from tests.node.monitoring.asking import get
from tests.ops.cli.running import wait_until

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"

_PORTS = (2379, 2380, 2381, 7400, 7401, 7402, 7480, 7490, 7491, 7492)
_numbers = itertools.count(2)


def new_host():
    """A loopback address on which no other server has any of the ports."""
    host = f"127.{1 + os.getpid() // 256 % 254}.{os.getpid() % 256}.{next(_numbers)}"
    for port in _PORTS:
        try:
            socket.create_server((host, port)).close()
        except OSError as error:
            pytest.skip(f"cannot listen on {host}:{port}: {error.strerror}")
    return host


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def stage(name):
    """A stage of the Dockerfile: for each kind of instruction, its arguments."""
    (text,) = re.findall(
        rf"^FROM \S+ AS {name}\n(.*?)(?=^FROM|\Z)", (DEPLOY / "Dockerfile").read_text(), re.M | re.S
    )
    instructions = {}
    for kind, rest in re.findall(r"^([A-Z]+) (.*)", text, re.M):
        instructions.setdefault(kind, []).append(json.loads(rest) if rest[0] == "[" else rest)
    return instructions


def owned_folders(image):
    """Those that its user may write to."""
    user, group = image["USER"][0].split(":")
    prefix = f"install -d -o {user} -g {group} "
    lines = (line.removeprefix(prefix) for line in image["RUN"] if line.startswith(prefix))
    return {folder for line in lines for folder in shlex.split(line)}


class Container:
    """`hosts` and `mounts` say what stands in for each host and folder. Any other is an error."""

    def __init__(self, hosts, mounts, programs=Path(sys.executable).parent):
        self.hosts, self.mounts, self._programs = hosts, mounts, programs

    def translate(self, text):
        text = re.sub(r"[\w.-]+(?=:\d{4}\b)", lambda host: self.hosts[host[0]], text)
        return re.sub(r'(?<![^\s="])/[\w./-]+', lambda path: self._path(Path(path[0])), text)

    def _path(self, path):
        (mount,) = (mount for mount in self.mounts if path.is_relative_to(mount))
        return str(self.mounts[mount] / path.relative_to(mount))

    def command(self, arguments, environment=(), folder=None):
        """It inherits no variable but PATH."""
        variables = [self.translate(f"{name}={value}") for name, value in dict(environment).items()]
        path = os.pathsep.join([str(self._programs), *os.get_exec_path()])
        inside = ["-C", self.translate(folder)] if folder else []
        return ["env", "-i", *inside, f"PATH={path}", *variables, *map(self.translate, arguments)]

    def start(self, log, *arguments, **options):
        return Child(self.command(*arguments, **options), log)


def wait_for_probe(child, address, path):
    wait_until(lambda: child.process.poll() is not None or get(address, path)[0] == 200)
    assert child.process.poll() is None, child.log.read_text()
