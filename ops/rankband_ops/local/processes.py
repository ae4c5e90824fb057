"""Nodes and etcd as child processes on this machine."""

import contextlib
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from rankband.errors import Error
from rankband_node.storage.disk import ensure_folders, open_private
from rankband_ops.local.lifeline import Lifeline

RANKBAND = (sys.executable, "-m", "rankband_ops")
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

_START_SECONDS = 120.0
_STOP_SECONDS = 30.0


class Child:
    """A process whose standard error goes to a log file. It never outlives this one."""

    def __init__(self, command: Sequence[str], log: Path) -> None:
        self.log = log
        ensure_folders(log.parent)
        # Settings meant for another node could make this one join that node's cluster.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("RANKBAND_SERVE_")}
        with open(log, "ab", opener=open_private) as file, contextlib.ExitStack() as failure:
            self._lifeline = Lifeline.killing_its_group()
            failure.callback(self._lifeline.release)
            # In another group, Ctrl-C reaches only the parent, which stops it in good order.
            self.process = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=file,
                process_group=self._lifeline.group,
            )
            failure.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> int:
        """Asks the process to end, kills it if it does not, and returns its exit status."""
        self.process.terminate()
        self.process.send_signal(signal.SIGCONT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(_STOP_SECONDS)
        return self.kill()

    def kill(self) -> int:
        self.process.kill()
        self._lifeline.release()
        if self.process.stdout:
            self.process.stdout.close()
        return self.process.wait()

    def last_words(self) -> str:
        lines = self.log.read_text(errors="replace").splitlines()
        return (
            lines[-1].removeprefix("rankband: ")
            if lines
            else f"it ended with status {self.process.poll()}"
        )


class NodeProcess(Child):
    """`rankband serve` on a data directory. Its log is beside the directory."""

    def __init__(
        self,
        data: Path,
        listen: str = "127.0.0.1:0",
        etcd: Sequence[str] = (),
        options: Sequence[str] = (),
    ) -> None:
        command = [*RANKBAND, "serve", f"--data={data}", f"--listen={listen}"]
        command += [f"--etcd={','.join(etcd)}"] if etcd else []
        super().__init__([*command, *options], data.with_name(f"{data.name}.log"))
        self.data = data
        self.address = ""

    def wait_ready(self) -> Self:
        """Waits until the node accepts calls, and learns its address."""
        output = self.process.stdout
        try:
            readable = output and select.select([output], [], [], _START_SECONDS)[0]
            line = output.readline().decode() if output and readable else ""
            if not line.startswith("ready "):
                if readable:  # The child has closed its output, and is about to say why.
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        self.process.wait(_STOP_SECONDS)
                raise Error(f"the node in {self.data} did not start: {self.last_words()}")
        except BaseException:
            self.stop()
            raise
        self.address = line.split()[1]
        return self


class EtcdProcess(Child):
    """One etcd member on loopback. With several, `peers` lists the peer ports of all."""

    def __init__(
        self,
        data: Path,
        port: int,
        peer_port: int,
        peers: Sequence[int] = (),
        flags: Mapping[str, object] | None = None,
    ) -> None:
        self.address = f"127.0.0.1:{port}"
        members = ",".join(f"m{peer}=http://127.0.0.1:{peer}" for peer in peers or [peer_port])
        options = {
            "name": f"m{peer_port}",
            "data-dir": data,
            "listen-client-urls": f"http://{self.address}",
            "advertise-client-urls": f"http://{self.address}",
            "listen-peer-urls": f"http://127.0.0.1:{peer_port}",
            "initial-advertise-peer-urls": f"http://127.0.0.1:{peer_port}",
            "initial-cluster": members,
            "auto-compaction-retention": "10m",
            **(flags or {}),
        }
        command = [
            find_program("etcd", "make etcd"),
            *(f"--{name}={value}" for name, value in options.items()),
        ]
        super().__init__(command, data.with_name(f"{data.name}.log"))


def on_loopback(nodes: Iterable[NodeProcess]) -> dict[str, Any]:
    """The arguments of `connect` for these nodes, whatever the environment has for others."""
    return {"address": [node.address for node in nodes], "tls": False, "token": ""}


def find_program(name: str, fetch: str) -> str:
    search_path = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
    if found := shutil.which(name, path=search_path):
        return found
    raise Error(f"{name} is not on PATH: install it, or run `{fetch}` in a checkout of rankband")


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds signals back, so that none falls between starting a child and noting it for cleanup.

    Blocking them would not do: a child inherits the mask.
    """
    held: list[int] = []
    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = STOP_SIGNALS if on_main_thread else ()
    handlers = {n: signal.signal(n, lambda number, _: held.append(number)) for n in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for pending in held:
            signal.raise_signal(pending)
