"""The calls that begin, undo, cancel and list rollbacks, and a partition's part in them."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import replace
from typing import Any, Generic, TypeVar

import msgspec

from rankband.admin.messages import numbers, timestamp
from rankband.errors import Conflict, InvalidArgument, NotFound, Pending
from rankband.limits import DEFAULT_TIMEOUT_SECONDS
from rankband.model.boards import encode_scope
from rankband.model.checks import check_reason, checked_text
from rankband.model.definition import Definition
from rankband.model.scores import to_steps, typed_text
from rankband.model.times import from_us, to_us
from rankband.results import Move
from rankband_coordinator.catalog import leaderboards
from rankband_coordinator.catalog.barrier import logged_everywhere
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.cache import Decide
from rankband_coordinator.metadata.records import RollbackJob
from rankband_node.auth.caller import by_caller, current_caller
from rankband_node.auth.token_scope import by_name
from rankband_node.concurrency.retained import Retained
from rankband_node.concurrency.timers import Watchdog
from rankband_node.host import Host
from rankband_node.moderation.rollback import rollbacks
from rankband_node.moderation.rollback.job import Driver
from rankband_node.moderation.rollback.sweep import Swept
from rankband_node.moderation.service import ModerationService
from rankband_node.rpc.attempts import current_call
from rankband_node.rpc.requests import instant
from rankband_node.rpc.routes import rpc
from rankband_node.settings import Settings
from rankband_protos.internal import methods
from rankband_protos.internal.moderation_pb2 import SweepReply, SweepRequest
from rankband_protos.v1 import methods as v1
from rankband_protos.v1 import moderation_pb2 as pb

Result = TypeVar("Result")

_ID_CHARACTERS = 12
_WAIT_SECONDS = 1.0
_DRY_RUN_PATIENCE_SECONDS = 5.0


class RollbackService:
    def __init__(self, host: Host, moderation: ModerationService) -> None:
        self._host = host
        self._metadata = host.metadata
        self._moderation, settings = moderation, host.storage.settings
        self._dry_runs: _LongWork[pb.Rollback] = _LongWork(settings, _DRY_RUN_PATIENCE_SECONDS)
        self._stretches: _LongWork[Swept] = _LongWork(settings, settings.retain_seconds)

    @rpc(v1.ROLLBACK, "admin", by_name, time="stores")
    async def rollback(self, request: pb.RollbackRequest) -> pb.RollbackResponse:
        call, name = current_call(), request.leaderboard
        id_ = call.id[:_ID_CHARACTERS]

        async def begin() -> RollbackJob:
            definition = leaderboards.find(await self._metadata.current(records.CATALOG), name)
            job = _job_of(request, id_, definition)
            await self._metadata.change(
                rollbacks.key_of(id_), lambda s: rollbacks.begin(s, name, job, self._host.clock())
            )
            return job

        async def dry_run() -> pb.Rollback:
            driver = Driver(self._host.session, name, await begin(), DEFAULT_TIMEOUT_SECONDS)
            return _message(await driver.run(), await driver.moves())

        async def begun_id() -> str:
            return (await begin()).id

        await call.once(str, begun_id)
        if request.dry_run:
            call.is_local = True
            if not (result := await self._dry_runs.result(f"{call.id} {name}", dry_run)):
                raise Pending("the dry run is still going on")
            return pb.RollbackResponse(rollback=result)
        if (ended := await self._finished(name, id_, "running")).state != "done":
            raise Conflict(f"rollback {id_} was cancelled or undone")
        return pb.RollbackResponse(rollback=_message(ended))

    @rpc(v1.UNDO_ROLLBACK, "admin", by_name, time="stores")
    async def undo(self, request: pb.UndoRollbackRequest) -> pb.UndoRollbackResponse:
        name, id_, clock = request.leaderboard, request.id, self._host.clock
        who = current_caller().name, check_reason(request.reason)
        await self._change_once(
            id_,
            lambda state: rollbacks.undo(state, name, id_, request.amend, *who, clock()),
            "undo",
        )
        undone = await self._finished(name, id_, "done", "undoing")
        return pb.UndoRollbackResponse(rollback=_message(undone))

    @rpc(v1.CANCEL_ROLLBACK, "admin", by_name)
    async def cancel(self, request: pb.CancelRollbackRequest) -> pb.CancelRollbackResponse:
        name, id_ = request.leaderboard, request.id
        who = current_caller().name, check_reason(request.reason)
        await self._change_once(
            id_,
            lambda state: rollbacks.cancel(state, name, id_, *who, self._host.clock()),
            "cancel",
        )
        undone = await self._finished(name, id_, "running", "undoing")
        return pb.CancelRollbackResponse(rollback=_message(undone))

    @rpc(v1.LIST_ROLLBACKS, "admin", by_name)
    async def list_all(self, request: pb.ListRollbacksRequest) -> pb.ListRollbacksResponse:
        state = await self._metadata.current(records.CATALOG)
        jobs = rollbacks.of_leaderboard(state, leaderboards.find(state, request.leaderboard).id)
        return pb.ListRollbacksResponse(rollbacks=map(_message, jobs))

    async def _change_once(self, id_: str, decide: Decide, verb: str) -> None:
        async def change() -> str:
            key = rollbacks.key_of(checked_text(id_, "a rollback's id"))
            await self._metadata.change(key, decide)
            await self._host.note(by_caller(f"{verb} rollback {id_}"))
            return id_

        await current_call().once(str, change)

    async def _finished(self, name: str, id_: str, *unfinished: str) -> RollbackJob:
        """Raises `Pending` until the coordinator's job has ended, and any archives are revised."""
        call, router = current_call(), self._host.session.router
        state = await self._metadata.current(rollbacks.key_of(id_))
        definition, job = leaderboards.find(state, name), state.rollbacks.get(id_)
        if not (job and job.leaderboard == definition.id):
            raise NotFound(f"rollback {id_} is gone, with its leaderboard")
        if job.state in unfinished or (job.amend and definition.timeline.amending):
            raise Pending(f"rollback {id_} is still going on; see `rankband cluster status`")
        await logged_everywhere(router, 0)
        call.redefined, call.cut = name, router.known.token
        return job

    @rpc(methods.SWEEP, "node", time="stores")
    async def sweep(self, request: SweepRequest) -> SweepReply:
        """A stretch with a heavy player outlasts a call. The reply then has the same cursor."""
        _, primary = await self._moderation.logged(request.definition, request.partition)
        job, cursor = msgspec.json.decode(request.job, type=RollbackJob), request.cursor
        name = f"{job.id} {job.leaderboard} {job.state} {job.amend} {request.partition} {cursor!r}"
        swept = await self._stretches.result(
            name, lambda: self._moderation.moderator.sweep(primary, request.partition, job, cursor)
        )
        swept = swept or Swept(cursor)
        return SweepReply(
            position=primary.ledger.position,
            time_us=self._host.clock(),
            cursor=swept.cursor,
            submits=swept.submits,
            refused=swept.refused,
            oldest_us=swept.oldest_us,
            final_periods=swept.final_periods,
            moves=(SweepReply.Move(board=b, player=p, mark=m) for b, p, m in swept.moves),
        )


class _LongWork(Generic[Result]):
    """Work that may outlast the call that began it. The caller asks again until it has ended."""

    def __init__(self, settings: Settings, patience_seconds: float) -> None:
        """Work that nobody has asked about for so long is cancelled."""
        self._tasks: Retained[tuple[asyncio.Task[Result], Watchdog]] = Retained(settings)
        self._running: set[asyncio.Task[Result]] = set()
        self._patience_seconds = patience_seconds

    async def result(
        self, name: str, work: Callable[[], Coroutine[Any, Any, Result]]
    ) -> Result | None:
        """None while the work of this name is still going on."""
        if not (kept := self._tasks.get(name)) or kept[0].cancelling():
            self._running.add(task := asyncio.create_task(work()))
            task.add_done_callback(self._ended)
            self._tasks.put(name, kept := (task, Watchdog(self._patience_seconds, task.cancel)))
        task, unwanted = kept
        unwanted.start()
        await asyncio.wait([task], timeout=_WAIT_SECONDS)
        if not task.done() or task.cancelled():
            return None
        self._tasks.drop(name)
        return task.result()

    def _ended(self, task: asyncio.Task[Result]) -> None:
        self._running.discard(task)
        if not task.cancelled():
            task.exception()  # Its caller may have gone, and asyncio would log that.


def _job_of(request: pb.RollbackRequest, id_: str, definition: Definition) -> RollbackJob:
    """An empty condition is never taken for an absent one, as that would retract more."""
    if not (request.HasField("since") and request.HasField("until")):
        raise InvalidArgument("since and until are required")
    encode_scope(definition, dict(request.scope))
    lowest, highest = (
        to_steps(getattr(request, what), definition.decimals, what)
        if request.HasField(what)
        else None
        for what in ("min_score", "max_score")
    )
    job = RollbackJob(
        id_,
        definition.id,
        to_us(instant(request.since, "since"), "since"),
        to_us(instant(request.until, "until"), "until"),
        sorted(set(request.players.players)) if request.HasField("players") else None,
        request.match_id if request.HasField("match_id") else None,
        dict(request.scope),
        lowest,
        highest,
        request.amend,
        current_caller().name,
        check_reason(request.reason),
    )
    return replace(job, state="dry run", by="") if request.dry_run else job


def _message(job: RollbackJob, moves: list[Move] | None = None) -> pb.Rollback:
    return pb.Rollback(
        id="" if job.state == "dry run" else job.id,
        state=numbers(pb.RollbackState)[job.state],
        since=timestamp(from_us(job.since_us)),
        until=timestamp(from_us(job.until_us)),
        amend=job.amend,
        by=job.by,
        reason=job.reason,
        submits=job.submits,
        refused=job.refused,
        final_periods=job.final_periods,
        moves=map(_move_message, moves or ()),
    )


def _move_message(move: Move) -> pb.Move:
    return pb.Move(
        player=move.player,
        window=move.window,
        period=move.period,
        scope=move.scope,
        rank=move.rank,
        old_score=typed_text(move.old_score),
        new_score=None if move.new_score is None else typed_text(move.new_score),
    )
