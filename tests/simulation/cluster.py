"""Real nodes and clients, wired to the fakes."""

import asyncio
import dataclasses
import zlib
from datetime import UTC, datetime, timedelta
from functools import partial

from rankband import aio
from rankband_coordinator.metadata.state import ClusterState
from rankband_node.auth.caller import NODE
from rankband_node.clock.service import Clocks
from rankband_node.identity import Identity
from rankband_node.node import RankNode
from rankband_node.settings import Settings
from rankband_node.storage.run_store import Storage
from tests.simulation.disk import ROOT, FakeDisk
from tests.simulation.etcd import FakeEtcd, FakeStore
from tests.simulation.loop import Process
from tests.simulation.network import FakeNetwork, Wires

START = datetime(2030, 1, 1, tzinfo=UTC)
_START_US = int(START.timestamp()) * 10**6

# So small that heads freeze, levels merge, segments roll and the log is released all the time.
TINY = Settings(
    head_keys=4,
    level_growth=2,
    chunk_keys=8,
    run_file_bytes=600,
    batch_rows=16,
    compaction_rows=5,
    edit_rows=3,
    segment_bytes=200,
    snapshot_log_bytes=2_000,
    kept_log_bytes=6_000,
    band_snapshot_seconds=1.0,
    feed_bytes=400,
)


def tiny(**changes):
    return dataclasses.replace(TINY, **changes)


def now():
    return START + timedelta(seconds=asyncio.get_running_loop().time())


class Machine:
    """A disk and two clocks, and the node that runs on them, if one does.

    `skew_seconds` is time that has really passed: it moves both clocks, and the node follows at
    once. `wall_error_seconds` and `steady_error_seconds` each make one clock wrong.
    """

    def __init__(self, cluster, name):
        self.cluster, self.name = cluster, name
        self.disk = FakeDisk()
        self.wall_error_seconds = self.steady_error_seconds = 0.0
        self._skew_seconds = 0.0
        self._clocks = Clocks(self._wall_us, self._steady_us, "")
        self._boots = 0
        self.reboot()
        self.process = self.node = self.running = None
        self._births = 0

    @property
    def skew_seconds(self):
        return self._skew_seconds

    @skew_seconds.setter
    def skew_seconds(self, seconds):
        self._skew_seconds, self._clocks.movable = seconds, True

    def _true_us(self):
        return _START_US + round((asyncio.get_running_loop().time() + self._skew_seconds) * 1e6)

    def _wall_us(self):
        return self._true_us() + round(self.wall_error_seconds * 1e6)

    def _steady_us(self):
        return self._true_us() + round(self.steady_error_seconds * 1e6) - self._zero_us

    def reboot(self):
        """The steady clock gets another zero. The node must be down."""
        self._boots += 1
        self._clocks.boot = f"boot {self._boots}"
        self._zero_us = _START_US - zlib.crc32(f"{self.name} {self._boots}".encode()) * 1000

    @property
    def up(self):
        return self.process is not None and not self.process.dead

    def start(self):
        cluster = self.cluster
        self.process = process = Process(self.name)
        self._births += 1
        identity = Identity.load(self.disk, ROOT, False, lambda: f"{self.name}.{self._births}")
        store = FakeStore(cluster.etcd, cluster.wires, process)
        connect = partial(cluster.wires.connect, process)
        storage = Storage(self.disk, cluster.settings)
        self.node = RankNode(
            identity, self.name, ROOT, storage, store, connect, self._clocks, self.name
        )
        cluster.wires.listeners[self.name] = process, self.node.dispatcher
        cluster.wires.node_ids[self.name] = self.node.id
        self.running = process.spawn(self._run(process, self.node))

    async def _run(self, process, node):
        async def leave_when_removed():
            await node.removed()
            await self.stop()

        process.spawn(leave_when_removed())
        try:
            await node.run()
        except Exception as error:
            if not process.dead:
                while isinstance(error, ExceptionGroup):
                    error = error.exceptions[0]
                self.cluster.failures.append(error)
                asyncio.get_running_loop().call_soon(process.kill)

    def kill(self):
        """`kill -9`: what was written stays in the page cache."""
        self.process.kill()

    def lose_power(self):
        self.kill()
        self.reboot()
        self.disk = self.disk.after_power_loss(asyncio.get_running_loop().random)

    def wipe(self):
        self.kill()
        self.disk = FakeDisk()

    async def stop(self):
        """SIGTERM."""

        async def stop(running, node):
            await node.hand_over()
            running.cancel()
            await asyncio.wait([running])
            await node.save()

        await self.process.spawn(stop(self.running, self.node))
        self.kill()


class SimulatedCluster:
    def __init__(self, nodes=1, partitions=1, replicas=1, settings=TINY):
        self.settings = settings
        self.etcd, self.wires = FakeEtcd(), Wires()
        self.machines = [Machine(self, f"n{number}") for number in range(1, nodes + 1)]
        self.failures = []  # Errors that ended a node.
        self._shape = {"partitions": partitions, "replicas": replicas, "wait_for": nodes}
        self._clients = 0

    def client(self, addresses=None, caller=NODE):
        self._clients += 1
        network = FakeNetwork(self.wires, Process(f"c{self._clients}"), caller)
        return aio.Client(addresses or [machine.name for machine in self.machines], network)

    def state(self):
        return ClusterState().updated(self.etcd.read(""))

    def start(self):
        for machine in self.machines:
            if not machine.up:
                machine.start()

    async def healthy(self, seconds=60):
        try:
            return await self.client().cluster().init(**self._shape, timeout=seconds)
        finally:
            assert not self.failures, self.failures

    async def failure(self):
        """Waits for a node to end with an error, and returns it."""
        async with asyncio.timeout(60):
            while not self.failures:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
        return self.failures.pop()

    async def __aenter__(self):
        self.start()
        await self.healthy()
        return self

    async def __aexit__(self, *_):
        for machine in self.machines:
            if machine.up:
                machine.kill()
        # A write that was under way fails now, which is no error of a process that is dead.
        await asyncio.gather(
            *(m.running for m in self.machines if m.running), return_exceptions=True
        )
        if self.failures:
            raise self.failures[0]
