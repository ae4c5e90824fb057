"""A whole cluster on this machine, or one throwaway node, that leaves no process behind."""

import contextlib
import http.client
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import rankband
from rankband.errors import Error, InvalidArgument
from rankband.transport import is_loopback
from rankband_node.storage.disk import locked, make_private
from rankband_ops.local.lifeline import temporary_directory
from rankband_ops.local.processes import EtcdProcess, NodeProcess, free_ports, uninterrupted

DEFAULT_NODES = 3

_ANY_PORT = "127.0.0.1:0"
_ETCD_START_SECONDS = 60.0
_POLL_SECONDS = 0.05


class LocalCluster:
    """etcd and node processes on loopback. Inside its `with` block the cluster serves.

    With `data` it comes back as it was, by default with the nodes it had. Without, it lives in a
    temporary directory. `listen` is for the first node, and `options` are for every `serve`.
    """

    etcd: EtcdProcess

    def __init__(
        self,
        nodes: int | None = None,
        data: Path | None = None,
        *,
        listen: str = _ANY_PORT,
        partitions: int | None = None,
        replicas: int | None = None,
        options: Sequence[str] = (),
    ) -> None:
        self.nodes: list[NodeProcess] = []
        self._count = nodes
        self._data = data
        self._listen = listen
        self._partitions = partitions
        self._replicas = replicas
        self._options = options
        self._cleanup = contextlib.ExitStack()

    @property
    def addresses(self) -> list[str]:
        return [node.address for node in self.nodes]

    def __enter__(self) -> Self:
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with uninterrupted():
            for node in self.nodes:
                node.process.terminate()  # All save their state at once, while etcd is still up.
            self._cleanup.close()

    def restart(self, index: int) -> NodeProcess:
        """Stops a node, unless it has ended, and starts it on the same data and address."""
        old = self.nodes[index]
        old.stop()
        self.nodes[index] = self._start_node(old.data, old.address)
        return self.nodes[index].wait_ready()

    def add_node(self, options: Sequence[str] = ()) -> NodeProcess:
        """Starts one more node, which takes its share by itself."""
        folder = self.nodes[0].data.with_name(f"node-{len(self.nodes) + 1}")
        self.nodes.append(self._start_node(folder, _ANY_PORT, options))
        return self.nodes[-1].wait_ready()

    def _start(self) -> None:
        if not is_loopback(self._listen):
            raise InvalidArgument(
                f"a local cluster has no TLS and no tokens, so it cannot listen on {self._listen}; "
                "use loopback, or `rankband serve`"
            )
        with uninterrupted():
            data = self._data or self._cleanup.enter_context(temporary_directory())
            # A second etcd on one directory would wait for the first without a word.
            self._cleanup.enter_context(locked(data / "cluster.lock"))
            folders = _node_folders(data, self._count)
            stems = ["etcd", *(folder.name for folder in folders)]
            make_private(data, ["cluster.lock", "archive", *stems, *(f"{s}.log" for s in stems)])
            if (self._replicas or 1) > len(folders):
                raise InvalidArgument(f"{self._replicas} replicas need as many nodes")
            # etcd remembers its first peer port, but a lone member never calls it. So any will do,
            # and it does not matter if the old one has been taken since.
            port, peer_port = free_ports(2)
            self.etcd = self._cleanup.enter_context(EtcdProcess(data / "etcd", port, peer_port))
        wait_for_etcd(self.etcd)
        for folder in folders:
            self.nodes.append(self._start_node(folder, _ANY_PORT if self.nodes else self._listen))
        for node in self.nodes:
            node.wait_ready()
        with rankband.connect(self.addresses, tls=False, token="") as client:
            client.cluster().init(
                partitions=self._partitions, replicas=self._replicas, wait_for=len(self.nodes)
            )

    def _start_node(self, folder: Path, listen: str, options: Sequence[str] = ()) -> NodeProcess:
        with uninterrupted():
            options = [f"--archive={folder.with_name('archive')}", *self._options, *options]
            node = NodeProcess(folder, listen, [self.etcd.address], options)
            return self._cleanup.enter_context(node)


@contextlib.contextmanager
def temporary_node(options: Sequence[str] = ()) -> Iterator[NodeProcess]:
    """One serving node without etcd, whose data is thrown away."""
    with contextlib.ExitStack() as cleanup:
        with uninterrupted():
            data = cleanup.enter_context(temporary_directory()) / "node"
            node = NodeProcess(data, options=options)
            cleanup.callback(node.kill)
        yield node.wait_ready()


def _node_folders(data: Path, count: int | None) -> list[Path]:
    kept = sum(path.is_dir() for path in data.glob("node-*"))
    if count is None:
        count = kept or DEFAULT_NODES
    if count < kept:
        raise InvalidArgument(f"the cluster in {data} has {kept} nodes, and needs them all")
    return [data / f"node-{number}" for number in range(1, count + 1)]


def wait_for_etcd(etcd: EtcdProcess) -> None:
    deadline = time.monotonic() + _ETCD_START_SECONDS
    while etcd.process.poll() is None and time.monotonic() < deadline:
        connection = http.client.HTTPConnection(etcd.address, timeout=1)
        with (
            contextlib.closing(connection),
            contextlib.suppress(OSError, http.client.HTTPException),
        ):
            connection.request("GET", "/health")
            if connection.getresponse().status == http.client.OK:
                return
        time.sleep(_POLL_SECONDS)
    raise Error(f"etcd did not start: {etcd.last_words()}")
