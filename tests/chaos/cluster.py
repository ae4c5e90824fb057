"""Nodes with default settings and three etcd members, with proxies between them."""

import asyncio
import contextlib
import signal
import socket

from rankband import aio
from rankband_ops.local.processes import EtcdProcess, NodeProcess
from tests.chaos.network import ETCD, HOST, Network
from tests.support.checker import require

_SIZE = 3
_RECOVERY_SECONDS = 60


class Machine:
    """A data directory and a port, and the process that runs on them, if one should."""

    def __init__(self, data):
        self.data, self.name = data, data.name
        self.child = None

    def check(self):
        if self.child and (status := self.child.process.poll()) is not None:
            raise AssertionError(
                f"{self.name} ended by itself, with status {status}: {self.child.last_words()}"
            )

    def kill(self):
        self.check()
        self.close()

    def close(self):
        if self.child:
            self.child.kill()
        self.child = None

    @contextlib.contextmanager
    def frozen(self):
        process = self.child.process
        process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            process.send_signal(signal.SIGCONT)


class Member(Machine):
    def __init__(self, data, port, peer_port, peers):
        super().__init__(data)
        self.address = f"{HOST}:{port}"
        self._ports = port, peer_port, peers

    def start(self):
        self.child = EtcdProcess(self.data, *self._ports)


class Node(Machine):
    def __init__(self, data, listen, address, etcd, peer_listen, peer_address):
        """`address`, `etcd` and `peer_address` are those of proxies."""
        super().__init__(data)
        self.address = address
        self._listen, self._etcd = listen, etcd
        self._for_peers = [f"--peer-listen={peer_listen}", f"--peer-advertise={peer_address}"]

    async def start(self):
        """Returns when the node says that it is ready."""
        options = [f"--advertise={self.address}", *self._for_peers]
        self.child = NodeProcess(self.data, self._listen, self._etcd, options)
        await asyncio.to_thread(self.child.wait_ready)

    async def stop(self):
        """SIGTERM. Returns when the node has ended."""
        self.check()
        child, self.child = self.child, None
        try:
            status = await asyncio.to_thread(child.stop)
        finally:
            child.kill()
        assert status == 0, f"{self.name} stopped with status {status}: {child.last_words()}"


class Cluster:
    """Leaving its block kills every process, and fails if a node has ended or logged a bug."""

    def __init__(self, folder, nodes=_SIZE):
        self._count = nodes
        self.network = Network(self._pids)
        self.nodes, self.etcd = [], []
        self._folder = folder
        self._cleanup = contextlib.AsyncExitStack()

    @property
    def addresses(self):
        return [node.address for node in self.nodes]

    def _pids(self):
        return {node.name: node.child.process.pid for node in self.nodes if node.child}

    def client(self, addresses=None):
        client = aio.connect(addresses or self.addresses)
        self._cleanup.push_async_callback(client.close)
        return client

    async def healthy(self):
        """Waits until the cluster has no problem, and returns its status."""
        try:
            async with aio.connect(self.addresses) as client:
                return await client.cluster().init(wait_for=self._count, timeout=_RECOVERY_SECONDS)
        finally:
            self._check()

    def _check(self):
        for machine in (*self.nodes, *self.etcd):
            machine.check()
        for log in self._folder.glob("node-*.log"):
            _, found, rest = log.read_text(errors="replace").partition("Traceback")
            require(not found, "no bug", f"{log} has a traceback{rest[:4000]}")

    async def __aenter__(self):
        try:
            await self._start()
        except BaseException:
            await self._close()
            raise
        return self

    async def __aexit__(self, *_):
        try:
            self._check()
        finally:
            await self._close()

    async def _close(self):
        for machine in (*self.nodes, *self.etcd):
            machine.close()  # Before any await, which a cancellation could cut short.
        await self._cleanup.aclose()

    async def _start(self):
        self._cleanup.push_async_callback(self.network.close)
        peers = [self._reserve_port() for _ in range(_SIZE)]
        for number, peer_port in enumerate(peers, 1):
            data = self._folder / f"etcd-{number}"
            self.etcd.append(Member(data, self._reserve_port(), peer_port, peers))
            self.etcd[-1].start()
        for index in range(self._count):
            name, listen = f"node-{index + 1}", f"{HOST}:{self._reserve_port()}"
            # Each node starts on another member, so that the loss of any one is felt.
            members = self.etcd[index % _SIZE :] + self.etcd[: index % _SIZE]
            etcd = [await self.network.proxy(ETCD, m.address, caller=name) for m in members]
            address = await self.network.proxy(name, listen)
            peer_listen = f"{HOST}:{self._reserve_port()}"
            for_peers = peer_listen, await self.network.proxy(name, peer_listen)
            self.nodes.append(Node(self._folder / name, listen, address, etcd, *for_peers))
        await self.start_nodes()
        await self.healthy()

    async def start_nodes(self):
        async with asyncio.TaskGroup() as tasks:
            for node in self.nodes:
                tasks.create_task(node.start())

    def _reserve_port(self):
        """A server can bind to it, but the system gives it to nobody while that server is down."""
        holder = self._cleanup.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((HOST, 0))
        return holder.getsockname()[1]
