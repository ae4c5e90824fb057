"""The call that merges two players, the coordinator's job for it, and each partition's part."""

import asyncio
import contextlib
from collections.abc import Sequence
from functools import partial

from rankband.errors import Conflict, InvalidArgument, Moved, Pending
from rankband.limits import DEFAULT_TIMEOUT_SECONDS
from rankband.model.checks import check_reason, checked_text
from rankband_coordinator.catalog import leaderboards
from rankband_coordinator.catalog.barrier import logged_everywhere
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.records import Merge
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.reconciler import Failures, Job, Share
from rankband_node.auth.caller import current_caller
from rankband_node.auth.token_scope import by_name
from rankband_node.host import Host
from rankband_node.leagues.seating import Seating
from rankband_node.ledger.primary import Primary
from rankband_node.ledger.record import Prerequisite
from rankband_node.ledger.work import logged_definition
from rankband_node.moderation import orders
from rankband_node.moderation.merge import giving, merges
from rankband_node.moderation.merge.taking import Taking
from rankband_node.moderation.moderator import Moderator
from rankband_node.replication.partitions import Partitions
from rankband_node.rpc.attempts import current_call
from rankband_node.rpc.routes import rpc
from rankband_protos import Method
from rankband_protos.internal import methods
from rankband_protos.internal.players_pb2 import MergeReply, MergeRequest
from rankband_protos.v1 import methods as v1
from rankband_protos.v1.moderation_pb2 import MergePlayersRequest, MergePlayersResponse

_WAIT_SECONDS = 1.0


class MergeService:
    def __init__(
        self, host: Host, partitions: Partitions, moderator: Moderator, seating: Seating
    ) -> None:
        self._host = host
        self._partitions = partitions
        self._moderator = moderator
        self._seating = seating

    @rpc(v1.MERGE_PLAYERS, "moderate", by_name, time="stores")
    async def merge_players(self, request: MergePlayersRequest) -> MergePlayersResponse:
        call, metadata, router = current_call(), self._host.metadata, self._host.session.router

        async def begin() -> int:
            definition = leaderboards.find(
                await metadata.current(records.CATALOG), request.leaderboard
            )
            leaderboards.check_has_players(definition, "merges")
            old, into = (
                checked_text(each, "a player id") for each in (request.player, request.into)
            )
            who = current_caller().name, check_reason(request.reason)
            merge = Merge(call.id, definition.id, old, into, *who)
            return (
                await metadata.change(
                    records.MERGING, lambda s: merges.begin(s, merge, self._host.clock())
                )
            ).revision

        def has_ended() -> bool:
            return not metadata.state.merges.get(call.id, Merge("", 0)).player

        await metadata.reach(await call.once(int, begin))
        if not await metadata.changed.until(has_ended, _WAIT_SECONDS):
            raise Pending("the merge is still going on; see `rankband cluster status`")
        if not (ended := metadata.state.merges.get(call.id)):
            call.memo = b""  # The outcome has been forgotten, and merging again does no harm.
            raise Pending("the merge is repeated")
        if isinstance(ended.outcome, str):
            raise Conflict(ended.outcome)
        await logged_everywhere(router, 0)
        call.cut = router.known.token
        return MergePlayersResponse(changed=ended.outcome)

    async def _running(self, request: MergeRequest) -> tuple[Merge, Primary]:
        """A coordinator that was deposed may still be at a merge that has ended."""
        merge = (await self._host.metadata.reach(request.revision)).merges.get(request.merge)
        if not (merge and merge.player):
            raise Moved("the merge has ended")
        primary = self._partitions.primary(request.partition)
        await primary.barrier(self._host.metadata.state.catalog.revision)
        if merge.leaderboard not in primary.ledger.catalog.by_id:
            raise Conflict("the leaderboard was deleted")
        return merge, primary

    @rpc(methods.MERGE_FROM, "node", time="stores")
    async def merge_from(self, request: MergeRequest) -> MergeReply:
        (merge, primary), moderator = await self._running(request), self._moderator
        whose = primary, merge.leaderboard, merge.player.encode()
        async with moderator.alone_with(primary, merge.leaderboard, [whose[2]], merge.id):
            if not await moderator.edit(*whose, lambda edit: giving.begin(edit, merge)):
                return MergeReply(position=primary.ledger.position, changed=True)
            with moderator.edit_of(*whose) as edit:  # A new one, which sees all before the mark.
                if not (mark := giving.mark_of(edit, merge)):
                    raise Moved("the merge has just ended")
                earned = await primary.perform(giving.gather(edit, giving.Begun.of(mark)))
            earned.division = await self._seating.division_of(primary, edit.definition, edit.player)
        return MergeReply(position=primary.ledger.position, earned=earned)

    @rpc(methods.MERGE_INTO, "node", time="stores")
    async def merge_into(self, request: MergeRequest) -> MergeReply:
        (merge, primary), moderator = await self._running(request), self._moderator
        player, definition = (
            merge.into.encode(),
            logged_definition(primary.ledger, merge.leaderboard),
        )
        whose, earned = (primary, merge.leaderboard, player), request.earned
        async with (
            moderator.alone_with(primary, merge.leaderboard, [player]),
            self._seating.offering_to_heir(primary, definition, player, earned) as seats,
        ):
            await moderator.edit(*whose, lambda e: Taking(e, merge, earned, seats).run())
        return MergeReply(position=primary.ledger.position)

    @rpc(methods.END_MERGE, "node", time="stores")
    async def end_merge(self, request: MergeRequest) -> MergeReply:
        (merge, primary), moderator = await self._running(request), self._moderator
        whose = primary, merge.leaderboard, merge.player.encode()
        taken = Prerequisite.of(request.taken)
        async with moderator.alone_with(primary, merge.leaderboard, [whose[2]], merge.id):
            if await moderator.edit(
                *whose, lambda e: giving.end(e, merge, taken, is_refused=request.is_refused)
            ):
                await moderator.edit(*whose, orders.finish_recount)
        return MergeReply(position=primary.ledger.position)


def merge_jobs(host: Host, state: ClusterState) -> list[Job]:
    running = state.unfinished_merges

    async def run(places: Sequence[int], failures: Failures) -> None:
        async def run_one(place: int) -> None:
            with failures.of(place):
                outcomes[running[place].id] = await _carry_out(host, running[place], state.revision)

        outcomes: dict[str, bool | str] = {}
        await asyncio.gather(*map(run_one, places))
        await host.commit_as_leader(
            lambda s: merges.end(s, outcomes, host.clock()), records.MERGING
        )

    async def tidy() -> None:
        await host.commit_as_leader(lambda s: merges.tidy(s, host.clock()), records.MERGING)

    jobs = [Job(f"finish merge {each.id}", Share(run, place)) for place, each in enumerate(running)]
    return jobs + [Job("forget old merges", tidy)] * bool(merges.tidy(state, host.clock()))


async def _carry_out(host: Host, merge: Merge, revision: int) -> bool | str:
    """Whether it changed anything, or why it was refused. Each step can be repeated."""
    router = host.session.router

    async def step(
        method: Method[MergeRequest, MergeReply], player: str, request: MergeRequest
    ) -> MergeReply:
        request.merge, request.revision = merge.id, revision
        request.partition = (await router.map()).partition_of(player.encode())
        call = partial(router.call_partition, request.partition, method, request)
        return await router.retrying(DEFAULT_TIMEOUT_SECONDS, call)

    ending = MergeRequest()
    try:
        given = await step(methods.MERGE_FROM, merge.player, MergeRequest())
        if given.changed:
            return True
        outcome: bool | str = bool(given.earned.rows or given.earned.boards)
        if outcome or given.earned.division:
            taking = MergeRequest(earned=given.earned)
            ending.taken.position = (await step(methods.MERGE_INTO, merge.into, taking)).position
            ending.taken.partition = taking.partition
    except (Conflict, InvalidArgument) as error:
        outcome = str(error)
    ending.is_refused = outcome is not True
    with contextlib.suppress(Conflict):  # The old id has been erased, or the leaderboard deleted.
        await step(methods.END_MERGE, merge.player, ending)
    return outcome
