"""A follower beside a simulated cluster, and restores to the moments that it has saved."""

import asyncio
import contextlib
from types import SimpleNamespace

from rankband.model.times import SECOND_US, from_us, to_us
from rankband_ops.backups.continuous import moment
from rankband_ops.backups.continuous.coverage import stretches_in
from rankband_ops.backups.continuous.folder import ContinuousFolder
from rankband_ops.backups.continuous.follower import Follower, Policy
from tests.ops.backups.simulated import SIZES, new_cluster, place, quiet

KEPT = SIZES | {"kept_log_bytes": 2**30}
YEAR_US = 365 * 86_400 * SECOND_US


class Heard:
    def __init__(self):
        self.behind, self.bases, self.gaps, self.troubles = [], [], [], []
        self.base, self.gap = self.bases.append, self.gaps.append
        self.trouble = self.troubles.append

    def status(self, until_us, behind_seconds):
        self.behind.append(behind_seconds)


def folder_of(s):
    return ContinuousFolder(str(place(s, "followed")))


async def saved(s):
    """Waits until the present can be restored."""
    now_us = to_us(s.now)

    async def has_it():
        found = folder_of(s).exists and stretches_in(folder_of(s))
        return found and found[-1].end_us >= now_us

    await s.until(has_it, pause=1)


@contextlib.asynccontextmanager
async def following(s, base_every_us=YEAR_US, keep_us=None):
    """The follower ends as in a crash, with nothing more saved."""
    heard, policy = Heard(), Policy(base_every_us, keep_us)
    follower = Follower(s.cluster.client()._router, folder_of(s), policy, heard)
    async with asyncio.TaskGroup() as tasks:
        heard.running = tasks.create_task(follower.run())
        await saved(s)
        yield heard
        heard.running.cancel()


async def mark(s):
    """A moment that lies clearly between two calls."""
    await asyncio.sleep(0.01)
    time_us = to_us(s.now)
    await asyncio.sleep(0.01)
    return time_us


@contextlib.asynccontextmanager
async def restored(s, time_us, **shape):
    """A new cluster, whose clocks go on from the moment."""
    then = SimpleNamespace(archive=s.archive, now=from_us(time_us))
    async with new_cluster(then, **shape) as target:
        found = moment.Moment.find(folder_of(s), time_us)
        await moment.restore(target.cluster.client()._router, found, quiet)
        yield target
