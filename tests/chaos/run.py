"""One chaos run: game servers play and an operator rebalances, while faults strike."""

import asyncio
import random
import time
from collections.abc import Callable
from typing import NamedTuple

from rankband_coordinator.timing import LEASE_SECONDS
from tests.chaos import faults
from tests.chaos.cluster import Cluster
from tests.chaos.load import Load
from tests.chaos.steering import Operator
from tests.support.clubs import Clubs

_PAST_THE_LEASE_SECONDS = LEASE_SECONDS + 1.5


class Strike(NamedTuple):
    fault: Callable
    node: int
    seconds: float

    def __str__(self):
        whole = self.fault in (faults.kill_all, faults.freeze_etcd)
        where = "" if whole else f" ({self.node + 1})"
        return f"{self.fault.__name__.replace('_', ' ')}{where} for {self.seconds:.1f} s"


def each_fault_once(pick):
    for fault in pick.sample(faults.ALL, len(faults.ALL)):
        # Starting again takes time enough, unless the node is to be missed.
        brief = fault in (faults.stop, faults.wipe, faults.kill_all)
        yield [Strike(fault, pick.randrange(3), 0 if brief else _PAST_THE_LEASE_SECONDS)]


def random_faults(pick, minutes):
    """Some are over before a lease lapses, some outlast a call, and some come in pairs."""
    end = time.monotonic() + 60 * minutes
    while time.monotonic() < end:
        for fault in pick.sample(faults.ALL, len(faults.ALL)):
            paired = fault not in faults.ALONE and pick.random() < 0.3
            together = [fault, pick.choice(faults.OF_ONE_NODE)] if paired else [fault]
            yield [
                Strike(each, node, pick.choice([0.5, 2, 4, 4, 6, 12]) * pick.uniform(0.8, 1.2))
                for each, node in zip(together, pick.sample(range(3), 2), strict=False)
            ]
            if time.monotonic() >= end:
                return


async def run(folder, rounds, seed):
    """Each round starts on a healthy cluster. Raises if a promise is broken."""
    struck, start = 0, time.monotonic()
    async with Cluster(folder, nodes=4) as cluster:
        load = Load(cluster, seed)
        operator = Operator(cluster, random.Random(seed))
        clubs = Clubs([cluster.client() for _ in range(2)], random.Random(seed), players=40)
        async with load.playing(), asyncio.TaskGroup() as tasks:
            policy = tasks.create_task(operator.run())
            await clubs.create(windows=["* * * * *"], retain="1h")
            playing = tasks.create_task(clubs.play(pause_seconds=0.1))
            for strikes in rounds:
                when = f"{time.strftime('%H:%M:%S')} {time.monotonic() - start:4.0f} s"
                print(when, " and ".join(map(str, strikes)), end=": ", flush=True)
                print(await _strike(cluster, load, strikes), flush=True)
                struck += len(strikes)
            policy.cancel()
            playing.cancel()
            await asyncio.wait([playing])
            await clubs.check()
    print(f"{struck} faults, {operator.summary()}, {load.summary()}; P1 to P4 held")
    print(f"Moves, merges, teams and leagues were right after {dict(clubs.done)}")


async def _strike(cluster, load, strikes):
    failed = load.failed
    async with asyncio.TaskGroup() as tasks:
        for fault, node, seconds in strikes:
            tasks.create_task(fault(cluster, cluster.nodes[node], seconds))
    ended = time.monotonic()
    await cluster.healthy()
    recovery_seconds = time.monotonic() - ended
    await load.progress(count=3)
    await cluster.healthy()  # What a fault sets off can come late, such as the end of a lease.
    return f"healthy {recovery_seconds:.1f} s later, {load.failed - failed} failed calls"
