"""One seeded run: game servers play while faults strike, and then the checker has its turn.

python -m tests.simulation.faults FIRST_SEED COUNT [clubs]

With "clubs", the players move, merge, form teams and play in leagues.
"""

import asyncio
import collections
import contextlib
import logging
import random
import sys
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from functools import partial

import rankband
from rankband.concurrency.waiting import Signal
from rankband_protos.internal import methods
from tests.simulation.cluster import START, SimulatedCluster, now, tiny
from tests.simulation.loop import simulate
from tests.simulation.network import ETCD, LONGEST_DELAY_SECONDS
from tests.support.checker import Truth
from tests.support.clubs import Clubs
from tests.support.workload import GameServer, introduce

PLAYERS = 12
_HOUR, _DAY = 3_600, 86_400
_RESET = START + timedelta(minutes=1)  # The arena's day turns while the faults strike.


class LogTap:
    """Every record that any primary sent out, which outlasts the logs' own release."""

    def __init__(self):
        self._records = {}
        self.first_sent = {}  # The true time, by partition and position.
        self.count = 0
        self.changed = Signal()

    def __call__(self, address, method, request):
        if method is methods.APPEND:
            previous = request.previous
            for record in request.records:
                self._records[request.partition, record.position] = previous, record.payload
                self.first_sent.setdefault((request.partition, record.position), now())
                previous = record.position
            self.count += len(request.records)
            self.changed.notify()

    async def next_record(self):
        count = self.count
        await self.changed.until(lambda: self.count > count, seconds=1)

    def log(self, partition, last):
        records = []
        while last:
            previous, payload = self._records[partition, last]
            records.append((last, payload))
            last = previous
        return records[::-1]


class Faults:
    """Each fault strikes, lasts a while and heals. They overlap."""

    def __init__(self, cluster, pick):
        self.cluster, self.pick = cluster, pick
        self.struck = collections.Counter()
        self._busy = set()
        self._wrong_clocks = 0  # One fault of clocks lasts at a time, and makes this many wrong.

    async def _lasts(self):
        await asyncio.sleep(self.pick.choice([0.01, 0.3, 1.5, 3, 6]) * self.pick.uniform(0.5, 1.5))

    async def crash(self, machine):
        end = self.pick.choice([machine.kill, machine.lose_power])
        if self._wrong_clocks > 1:  # After a reboot of most, that is like having been switched off.
            end = machine.kill
        if self.cluster.settings.fsync == "everysec":  # Then a crash costs a replica its place.
            self.struck["crashes under everysec"] += self._may_lose_disk(machine)
            await self._lose_disk(machine, end)
        else:
            end()
            await self._lasts()
            machine.start()

    async def stop(self, machine):
        await machine.stop()
        await self._lasts()
        machine.start()

    def _may_lose_disk(self, machine):
        """P1 covers the loss of one disk: every in-sync set must have another that is intact."""
        state = self.cluster.state()
        others = [m for m in self.cluster.machines if m is not machine]
        logs = {(m.node.id, report.log) for m in others for report in m.node.partitions.reports()}
        in_sync = [set(p.in_sync.items()) for p in state.partitions.values()]
        return not self.struck["losing a disk"] and all(members & logs for members in in_sync)

    async def wipe(self, machine):
        await self._lose_disk(machine, machine.wipe)

    async def damage(self, machine):
        def flip_a_byte():
            machine.kill()
            files = [p for p in machine.disk.files() if len(p.parts) > 3 and machine.disk.read(p)]
            newest = {path.parent: path for path in files if path.suffix == ".wal"}
            at_the_end = self.pick.random() < 0.5  # Of a log, where it looks like a torn write.
            if path := self.pick.choice((list(newest.values()) if at_the_end else files) or [None]):
                data = bytearray(machine.disk.read(path))
                data[-1 if at_the_end else self.pick.randrange(len(data))] ^= 0x80
                machine.disk.overwrite(path, bytes(data))

        await self._lose_disk(machine, flip_a_byte)

    async def _lose_disk(self, machine, lose):
        if self._may_lose_disk(machine):
            self.struck["losing a disk"] += 1
            self.struck["lost disks"] += 1
            lose()
            await self._lasts()
            machine.start()
            await self.recovered()
            self.struck["losing a disk"] -= 1

    async def recovered(self):
        forcing = asyncio.create_task(self._keep_forcing())
        try:
            await self.cluster.healthy(120)
        finally:
            forcing.cancel()

    async def _keep_forcing(self):
        """As the runbook says, if a torn log's only peer has lost its own. Nothing may be lost."""
        while True:
            await asyncio.sleep(10)
            logs = {
                (machine.node.id, report.log): report
                for machine in self.cluster.machines
                for report in machine.node.partitions.reports()
            }
            for number, partition in self.cluster.state().partitions.items():
                left = [logs[member] for member in partition.in_sync.items() if member in logs]
                all_back = all(
                    m.up and m.node.metadata.loaded and m.node.partitions.all_open
                    for m in self.cluster.machines
                )
                if len(left) == 1 and left[0].torn and all_back:
                    with contextlib.suppress(rankband.Conflict, rankband.Unavailable):
                        await self.cluster.client().cluster().force(number, accept_loss=True)
                        self.struck["forced"] += 1

    async def pause(self, machine):
        machine.process.paused = True
        await self._lasts()
        machine.process.resume()

    async def fill_disk(self, machine):
        machine.disk.full = True
        await self._lasts()
        machine.disk.full = False

    def _large_error(self):
        size = self.pick.choice([_HOUR, _DAY, 10 * _DAY, 400 * _DAY]) * self.pick.uniform(1, 2)
        return self.pick.choice([-size, size])

    async def _set_clocks_wrong(self, machines, seconds):
        if self._wrong_clocks:
            return
        self._wrong_clocks = len(machines)
        for machine in machines:
            machine.wall_error_seconds = seconds
        await self._lasts()
        await self._lasts()
        for machine in machines:
            machine.wall_error_seconds = 0
        self._wrong_clocks = 0

    async def skew(self, machine):
        """A node that starts without its peers cannot tell so small an error, so this one runs."""
        if machine.node.time.is_checked:
            await self._set_clocks_wrong([machine], self.pick.uniform(-200, 200))

    async def jump(self, machine):
        await self._set_clocks_wrong([machine], self._large_error())

    async def jump_and_reboot(self, machine):
        await asyncio.gather(self.jump(machine), self._strike(self.crash, machine))

    async def jump_everywhere(self, _):
        if all(m.up and m.node.time.is_checked for m in self.cluster.machines):
            await self._set_clocks_wrong(self.cluster.machines, self._large_error())

    async def leap(self, machine):
        """Both clocks, as after a suspension that was timed by a wrong hardware clock."""
        if not self._wrong_clocks and machine.node.time.is_checked:
            machine.steady_error_seconds += (seconds := self._large_error())
            await self._set_clocks_wrong([machine], seconds)
            while machine.up and not machine.node.time.is_checked:  # noqa: ASYNC110
                await asyncio.sleep(0.5)
            await asyncio.sleep(0.1)  # The node has stored its time anew before it can crash.

    async def wrong_clock(self, machine):
        kinds = [self.skew, self.jump, self.jump_and_reboot, self.jump_everywhere, self.leap]
        await self._strike(self.pick.choice(kinds), machine)

    async def cut(self, machine):
        """From everything, from etcd, or from some; and in one direction or both."""
        everyone = [ETCD, *(m.name for m in self.cluster.machines), "c2", "c3", "c4"]
        some = self.pick.sample(everyone, self.pick.randint(1, 3))
        others = self.pick.choice([everyone, everyone[1:], [ETCD], some])
        out, back = {(machine.name, o) for o in others}, {(o, machine.name) for o in others}
        cuts = self.pick.choice([out, back, out | back])
        self.cluster.wires.cuts |= cuts
        await self._lasts()
        self.cluster.wires.cuts -= cuts

    async def delay_messages(self, _):
        self.cluster.wires.slow = self.pick.choice([0.02, 0.2])
        await self._lasts()
        self.cluster.wires.slow = 0
        await asyncio.sleep(LONGEST_DELAY_SECONDS)  # It lasts until the last of them has arrived.

    async def freeze_etcd(self, _):
        self.cluster.etcd.frozen = True
        await self._lasts()
        self.cluster.etcd.frozen = False
        self.cluster.etcd.changed.notify()

    async def break_watches(self, _):
        self.cluster.etcd.hang_ups += 1

    async def black_out(self, unlucky):
        worse = self.pick.choice([self.crash, self.damage])
        await asyncio.gather(
            *(self._strike(worse if m is unlucky else self.crash, m) for m in self.cluster.machines)
        )

    async def split(self, _):
        board = self.cluster.client().leaderboard("arena").board()
        with contextlib.suppress(rankband.Conflict, rankband.InvalidArgument, rankband.Unavailable):
            await board.split(into=self.pick.randint(1, 3), timeout=60)

    async def move(self, machine):
        band = self.pick.choice(self.cluster.state().bands)
        with contextlib.suppress(rankband.Conflict, rankband.NotFound, rankband.Unavailable):
            await self.cluster.client().cluster().move_band(band.id, machine.name, timeout=60)

    async def drain(self, machine):
        """Ends with an undrain at any point, after which the planner moves partitions back."""
        operator = self.cluster.client().cluster()
        with contextlib.suppress(rankband.Conflict, rankband.NotFound, rankband.Unavailable):
            await operator.drain(machine.name, timeout=self.pick.uniform(0.5, 8))
        with contextlib.suppress(rankband.NotFound):
            await operator.undrain(machine.name, timeout=120)

    async def release(self, _):
        """After this the planner merges the bands."""
        await self.cluster.client().cluster().release("arena")

    async def _strike(self, fault, machine):
        takes_machine = fault in (
            self.crash,
            self.stop,
            self.wipe,
            self.damage,
            self.pause,
            self.fill_disk,
            self.skew,
            self.leap,
        )
        if takes_machine and machine.name in self._busy:
            return
        self.struck[fault.__name__] += 1
        self._busy |= {machine.name} if takes_machine else set()
        try:
            await fault(machine)
        finally:
            self._busy -= {machine.name} if takes_machine else set()

    def _mix(self):
        """Each run has its own, so that rare combinations come up."""
        kinds = [self.crash] * 3 + [self.cut] * 3 + [self.pause] * 2
        kinds += [self.stop, self.wipe, self.damage, self.fill_disk, self.split]
        kinds += [self.wrong_clock] * 2
        kinds += [self.move, self.drain, self.release]
        kinds += [self.delay_messages, self.freeze_etcd, self.break_watches, self.black_out]
        return self.pick.sample(kinds, self.pick.randint(3, len(kinds)))

    async def run(self, count):
        kinds = self._mix()
        async with asyncio.TaskGroup() as tasks:
            for _ in range(count):
                fault, machine = self.pick.choice(kinds), self.pick.choice(self.cluster.machines)
                if self.pick.random() < 0.7:  # The worst moment is while a record is in flight.
                    await self.cluster.wires.watch.next_record()
                    await asyncio.sleep(self.pick.choice([0, self.pick.expovariate(1000)]))
                tasks.create_task(self._strike(fault, machine))
                await asyncio.sleep(self.pick.expovariate(0.7))


async def _cluster_before_the_reset(pick):
    nodes, replicas = pick.choice([(3, 3), (3, 3), (4, 3), (3, 2), (4, 2)])
    settings = tiny(
        rebuild_after_seconds=pick.choice([2, 300]),
        fsync="everysec" if pick.random() < 0.15 else "always",
        segment_bytes=1_000,
        snapshot_log_bytes=3_000,
        kept_log_bytes=pick.choice([1_000, 20_000]),
        band_snapshot_seconds=4,
        head_keys=16,
        feed_bytes=1_000,
    )
    cluster = SimulatedCluster(nodes, pick.randint(1, 2), replicas, settings)
    cluster.wires.watch = LogTap()
    await asyncio.sleep((_RESET - now()).total_seconds() - pick.uniform(2, 12))
    return cluster


async def play_in_clubs(seed):
    pick = random.Random(f"clubs {seed}")
    async with await _cluster_before_the_reset(pick) as cluster:
        clubs = Clubs([cluster.client() for _ in range(3)], pick, PLAYERS, "arena")
        await clubs.create(windows=["daily"], reset_at=f"{_RESET:%H:%M}")
        faults = Faults(cluster, pick)
        async with asyncio.TaskGroup() as tasks:
            playing = tasks.create_task(clubs.play(pause_seconds=0.4))
            await faults.run(count=6)
            await faults.recovered()
            playing.cancel()
        await clubs.check()
    return faults.struck + clubs.done


async def play_through_faults(seed):
    pick = random.Random(seed)
    async with await _cluster_before_the_reset(pick) as cluster:
        tap = cluster.wires.watch
        clients = [cluster.client() for _ in range(3)]
        arena = await clients[0].create(
            "arena",
            keep="sum",
            scopes=["region"],
            windows=["all", "daily"],
            reset_at=f"{_RESET:%H:%M}",
            grace="2s",
            retain="7d",
        )
        servers = [
            GameServer(f"s{n}", c, random.Random(pick.random()), PLAYERS, now=now)
            for n, c in enumerate(clients)
        ]
        introduce(servers)
        await servers[0].enrol()
        await clients[0].cluster().settings(period_seconds=2)
        faults = Faults(cluster, pick)
        async with asyncio.TaskGroup() as tasks:
            playing = [tasks.create_task(server.play(pause_seconds=0.5)) for server in servers]
            await faults.run(count=6)
            await faults.recovered()
            for task in playing:
                task.cancel()
        for server in servers:
            await server.finish()
        definition = await arena.definition()
        present = now(), [await server.today() for server in servers]
        # A submit whose caller was cancelled may still commit, so the logs come after every read.
        days = {day: await servers[-1].scores_on(day) for day in (_RESET - timedelta(1), _RESET)}
        logs = [
            tap.log(partition, last) for partition, last in enumerate(servers[-1].observed.floor)
        ]
        truth, seen = Truth(definition, logs), [each.observed for each in servers]
        truth.check(seen)
        truth.check_times(seen, tap.first_sent)
        truth.check_present(*present)
        for day, (scores, floor) in days.items():
            truth.check_day(day, scores, floor)
        async with asyncio.timeout(60):  # With a planted bug, it may never get its answers.
            found = await clients[0].cluster().verify()
        assert not found["differences"], found
    return faults.struck + collections.Counter(
        acknowledged=sum(len(server.observed.acknowledged) for server in servers),
        exact=sum(len(server.observed.answers) for server in servers),
        inexact=sum(server.inexact for server in servers),
        epochs=sum(partition.epoch for partition in cluster.state().partitions.values()),
    )


def run_seed(seed, play=play_through_faults):
    return simulate(lambda: play(seed), seed)


def _try_seed(play, seed):
    logging.disable()
    try:
        return run_seed(seed, play)
    except Exception as error:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        print(f"seed {seed} failed: {error!r}"[:400], flush=True)
        return collections.Counter(failed=1)


def main(first, count, play):
    with ProcessPoolExecutor() as pool:
        totals = sum(
            pool.map(partial(_try_seed, play), range(first, first + count), chunksize=5),
            collections.Counter(),
        )
    print(f"{count} seeds, {totals['failed']} failed:", dict(sorted(totals.items())))
    return totals["failed"] > 0


if __name__ == "__main__":
    play = play_in_clubs if sys.argv[3:] == ["clubs"] else play_through_faults
    sys.exit(main(*map(int, sys.argv[1:3]), play))
