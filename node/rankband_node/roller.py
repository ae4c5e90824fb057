"""The coordinator's work on rollbacks."""

from functools import partial

from rankband.calls.session import Session
from rankband.calls.sweeping import sweep
from rankband.errors import counted
from rankband.limits import DEFAULT_TIMEOUT_SECONDS
from rankband.rollbacks import RollbackJob
from rankband_coordinator import journal, records, rollbacks
from rankband_coordinator.state import ClusterState
from rankband_node.duties import Job
from rankband_node.host import Host


def rollback_jobs(host: Host, session: Session, state: ClusterState) -> list[Job]:
    async def roll(name: str, job: RollbackJob) -> None:
        swept = await sweep(session, name, job, DEFAULT_TIMEOUT_SECONDS)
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
        for job in state.rollbacks.values()
        if job.state in rollbacks.UNFINISHED
        and (definition := state.catalog.by_id.get(job.leaderboard))
    ]
    return jobs + [Job("forget old rollbacks", tidy)] * bool(rollbacks.tidy(state))
