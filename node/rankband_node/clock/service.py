"""The shell round the rules of time: it reads the clocks, asks the peers and stores the anchor."""

import asyncio
import contextlib
import logging
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NoReturn, Self

from google.protobuf.empty_pb2 import Empty

from rankband.concurrency.waiting import Signal
from rankband.errors import Busy, Error
from rankband_coordinator.metadata.cache import MetadataCache
from rankband_node.clock import rules
from rankband_node.concurrency.threads import offload
from rankband_node.ledger.primary import Clock
from rankband_node.peers.peers import Peers
from rankband_node.rpc.routes import rpc
from rankband_node.storage.disk import Damaged, Disk
from rankband_node.storage.documents import read_document, write_document
from rankband_protos.internal import methods
from rankband_protos.internal.health_pb2 import ClockReply

_STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_UPTIME = Path("/proc/uptime")
_UPTIME_TOLERANCE_SECONDS = 2.0
log = logging.getLogger(__name__)
ANCHOR = "clock"  # The file's name and its kind of document.
_HEARTBEAT_SECONDS = 2.0
_FIRST_RETRY_SECONDS = 0.05
_ANSWER_SECONDS = 2.0
_PEERS_PER_HEARTBEAT = 16  # A larger cluster has fewer rounds, so that a node's cost is bounded.
_LEAP_US = 5 * rules.SECOND_US  # A node that runs reads its steady clock more often than this.
_ANCHOR_EVERY_US = 60 * rules.SECOND_US


@dataclass
class Clocks:
    """The clocks of a machine, behind an interface small enough to fake."""

    wall_us: Clock
    steady_us: Clock  # Nobody sets it, and it counts suspension. Its zero is arbitrary.
    # Steady readings of one boot can be compared, also between processes. Empty if the boot is
    # unknown, and None for clocks that are not a machine's, whose readings are never stored.
    boot: str | None
    movable: bool = False  # A test moves the steady clock, so its leaps are time that has passed.

    @classmethod
    def of_machine(cls, wall_us: Clock) -> Self:
        return cls(wall_us, _steady_us, _boot_id())

    @classmethod
    def moved_by(cls, clock: Clock) -> Self:
        return cls(clock, clock, boot=None, movable=True)


def _steady_us() -> int:
    return time.clock_gettime_ns(_STEADY) // 1000


def _boot_id() -> str:
    """Empty unless the steady clock counts from the boot, which under libfaketime it may not."""
    try:
        uptime, boot = float(_UPTIME.read_text().split()[0]), _BOOT_ID.read_text().strip()
    except (OSError, ValueError, IndexError):
        return ""
    return boot if abs(_steady_us() / 1e6 - uptime) <= _UPTIME_TOLERANCE_SECONDS else ""


class TimeService:
    def __init__(
        self,
        clocks: Clocks,
        metadata: MetadataCache,
        peers: Peers,
        disk: Disk,
        folder: Path,
        alone: bool,
    ) -> None:
        """A node is `alone` if it runs without etcd."""
        self._clocks, self._steady_us = clocks, clocks.steady_us
        self._metadata, self._peers = metadata, peers
        self._disk, self._path = disk, folder / ANCHOR
        self._alone = alone
        anchor = self._read_anchor()
        self._seen_us = clocks.steady_us()
        self._keeper = rules.Timekeeper(clocks.boot or "", self._seen_us, clocks.wall_us(), anchor)
        self._samples: list[rules.Sample] = []  # Of the round that is under way.
        self._changed = Signal()
        self._logged = False
        self.has_asked = False  # The peers have had their say since the start, or the last leap.
        if alone:
            self._decide()

    def clock(self) -> int:
        """The node's time. While that is not `known`, a time that has certainly passed."""
        steady_us = self._steady_us()
        if abs(steady_us - self._seen_us) > _LEAP_US:
            self._leap(steady_us - self._seen_us)
        self._seen_us = steady_us
        return steady_us + self._keeper.offset_us

    def _leap(self, by_us: int) -> None:
        if not self._clocks.movable and self._others():
            self._keeper.leap(by_us)
            self._samples.clear()
            self.has_asked = False
            self._changed.notify()

    def known(self) -> bool:
        self.clock()
        return self._keeper.trust is not rules.Trust.UNKNOWN

    @property
    def is_checked(self) -> bool:
        return self._keeper.trust is rules.Trust.CHECKED

    def best_guess_us(self) -> int:
        """For a line of a log, which needs some time even if none is known."""
        return self.clock() if self.known() else self._clocks.wall_us()

    def wall_error_us(self) -> int:
        return self._clocks.wall_us() - self.clock() if self.known() else 0

    def trouble(self) -> str:
        wall = self._wall()
        return self._keeper.trouble(self._seen_us, wall) if self._metadata.state.cluster else ""

    async def until_known(self) -> None:
        await self._changed.until(self.known)

    async def admit(self, *, writes: bool) -> None:
        """Holds a call back while the peers are asked. If they cannot tell, only a read goes on."""
        if not (await self._metadata.reach(0)).cluster:
            return  # The call's handler says that there is no cluster yet.
        await self._changed.until(
            lambda: self.known() or (self.has_asked and not writes), _ANSWER_SECONDS
        )
        if writes and not self.known():
            raise Busy("the node refuses writes until other nodes have confirmed its clock")

    @rpc(methods.CLOCK, "node")
    async def answer(self, _: Empty) -> ClockReply:
        own, steady_us = self._keeper.own_sample(self._wall()), self._seen_us
        guess_us = None if own.guess is None else own.guess + steady_us
        return ClockReply(
            node=self._peers.node_id,
            trust=own.trust,
            time_us=own.time + steady_us,
            wall_us=own.wall + steady_us,
            guess_us=guess_us,
        )

    async def run(self) -> None:
        # Before there is a cluster, the first node to start would be a majority by itself.
        await self._metadata.changed.until(lambda: self._metadata.state.cluster)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_comparing())
            if self._clocks.boot is not None:
                tasks.create_task(self._keep_anchoring(self._clocks.boot))

    def _others(self) -> list[str]:
        nodes = () if self._alone else self._metadata.state.nodes
        return [node for node in nodes if node != self._peers.node_id]

    def _wall(self) -> int:
        """The wall clock as an offset. It also notices a leap, and brings `_seen_us` up to date."""
        wall_us = self._clocks.wall_us()
        self.clock()
        return wall_us - self._seen_us

    def _all_samples(self) -> list[rules.Sample]:
        own = self._keeper.own_sample(self._wall())
        return [own, *self._samples]

    async def _keep_comparing(self) -> NoReturn:
        pause = _FIRST_RETRY_SECONDS
        while True:
            self._samples.clear()
            await asyncio.gather(*map(self._ask, others := self._others()))
            self._decide()
            if self.is_checked:
                pause = _FIRST_RETRY_SECONDS
                for _ in range(1 + len(others) // _PEERS_PER_HEARTBEAT):
                    await self._changed.until(lambda: not self.known(), _HEARTBEAT_SECONDS)
            else:
                await self._metadata.next_state(self._metadata.state, pause)
                pause = min(2 * pause, _HEARTBEAT_SECONDS / 2)

    async def _ask(self, node_id: str) -> None:
        self.clock()
        sent_us = self._seen_us
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                reading = await self._peers.call(node_id, methods.CLOCK, Empty())
        except (Error, TimeoutError):
            return
        self.clock()
        error_us = (self._seen_us - sent_us) // 2
        # Another node may have taken over the address.
        if reading.node == node_id and 0 <= error_us <= _ANSWER_SECONDS * rules.SECOND_US / 2:
            at_us = sent_us + error_us
            guess = reading.guess_us - at_us if reading.HasField("guess_us") else None
            times = reading.time_us - at_us, reading.wall_us - at_us, guess
            self._samples.append(rules.Sample(rules.Trust(reading.trust), *times, error_us))
            if not self.is_checked:  # The check need not wait for a peer that is silent.
                self._keeper.check(self._all_samples(), 1 + len(self._others()))
                self._changed.notify()

    def _decide(self) -> None:
        keeper, samples = self._keeper, self._all_samples()
        was_known, before_us = keeper.trust, keeper.offset_us
        keeper.decide(self._seen_us, samples, 1 + len(self._others()))
        self.has_asked = True
        self._changed.notify()
        if was_known and abs(step_us := keeper.offset_us - before_us) > rules.TOLERANCE_US:
            way = "forwards" if step_us > 0 else "back"
            log.warning("this node has moved its time %s by %s", way, rules.span_text(step_us))
        wrong = abs(self.wall_error_us()) > rules.TOLERANCE_US
        if wrong and not self._logged:
            log.warning("this node: %s", keeper.trouble(self._seen_us, samples[0].wall))
        elif self._logged and not wrong:
            log.info("this node's clock agrees with its time again")
        self._logged = wrong

    def _read_anchor(self) -> rules.Anchor | None:
        if self._clocks.boot is None:
            return None
        try:
            anchor: rules.Anchor | None = read_document(
                self._disk, self._path, ANCHOR, rules.Anchor
            )
        except Damaged as error:
            log.warning("%s; going on without it", error)
            return None
        return anchor

    async def _keep_anchoring(self, boot: str) -> NoReturn:
        """Apart from the heartbeats, so that a disk that hangs does not stop those."""
        while True:
            await self.until_known()
            error_us, time_us = self.wall_error_us(), self.clock()
            await self._store(rules.Anchor(boot, self._seen_us, time_us, error_us))

    async def _store(self, anchor: rules.Anchor) -> None:
        """Returns when the next anchor is due."""

        def is_stale() -> bool:
            moved_us = self._keeper.offset_us - (anchor.time_us - anchor.steady_us)
            jumped_us = self.wall_error_us() - anchor.wall_error_us
            is_old = not 0 <= self._seen_us - anchor.steady_us < _ANCHOR_EVERY_US
            return is_old or max(abs(moved_us), abs(jumped_us)) > rules.TOLERANCE_US // 4

        with contextlib.suppress(OSError):  # On a full disk, the last anchor stays.
            await offload(lambda: write_document(self._disk, self._path, ANCHOR, asdict(anchor)))
        await self._changed.until(is_stale)
