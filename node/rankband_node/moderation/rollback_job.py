"""The coordinator's work on rollbacks."""

import asyncio
from functools import partial

from rankband.calls.session import Session
from rankband.calls.sweeping import sweep
from rankband.errors import Outdated, counted
from rankband.limits import DEFAULT_TIMEOUT_SECONDS
from rankband.rollbacks import RollbackJob
from rankband_coordinator import journal, records, rollbacks
from rankband_coordinator.state import ClusterState
from rankband_node.duties import Job
from rankband_node.host import Host


def rollback_jobs(host: Host, session: Session, state: ClusterState) -> list[Job]:
    async def stop_if_cancelled(job: RollbackJob) -> None:
        mirror = host.mirror
        await mirror.changed.until(
            lambda: mirror.state.rollbacks.get(job.id, job).state != job.state
        )
        raise Outdated(f"rollback {job.id} is no longer {job.state}")

    async def roll(name: str, job: RollbackJob) -> None:
        async with asyncio.TaskGroup() as tasks:
            watching = tasks.create_task(stop_if_cancelled(job))
            swept = await sweep(session, name, job, DEFAULT_TIMEOUT_SECONDS)
            watching.cancel()
        amended = swept.final_periods if host.storage.settings.archive else ()
        cut = session.router.known.positions
        await host.mirror.change(
            records.CATALOG, lambda state: rollbacks.end(state, swept.job, amended, cut)
        )
        done = "retracted" if job.state == "running" else "restored"
        line = f"rollback {job.id} {done} {counted(swept.job.submits, 'submit')}"
        await journal.note(host.mirror, host.clock(), [line])

    async def tidy() -> None:
        await host.mirror.change(records.CATALOG, rollbacks.tidy)

    jobs = [
        Job(f"finish rollback {job.id}", partial(roll, definition.name, job))
        for job in state.unfinished_rollbacks
        if (definition := state.catalog.by_id.get(job.leaderboard))
    ]
    return jobs + [Job("forget old rollbacks", tidy)] * bool(rollbacks.tidy(state))
