"""The coordinator's job that counts teams again from the boards of a source's final period."""

import operator
from collections.abc import AsyncIterator, Sequence
from functools import partial

from rankband import limits
from rankband.concurrency.batching import settle, unwrap
from rankband.errors import Outdated, quoted
from rankband.limits import DEFAULT_TIMEOUT_SECONDS
from rankband.model.boards import EVERYONE, scope_number
from rankband.model.checks import SEPARATOR
from rankband.model.definition import Definition
from rankband.model.keys import TIME_BYTES, after_key, after_prefix, marks_of
from rankband.model.periods import LEADERBOARD_BYTES, Span
from rankband.reads.reading import Walk, require_exact, start_reading
from rankband.reads.target import Target
from rankband.transport import reference
from rankband_coordinator.catalog import leaderboards, period_lifecycle, teams
from rankband_coordinator.catalog.barrier import logged_everywhere
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.metadata.store import Transaction
from rankband_coordinator.reconciler import Job
from rankband_node.host import Host
from rankband_node.ledger.entry_overlay import is_open
from rankband_node.teams.members import Members
from rankband_protos.internal import methods
from rankband_protos.internal.audit_pb2 import PutRequest


def recount_jobs(host: Host, state: ClusterState) -> list[Job]:
    jobs = []
    for own in period_lifecycle.deriving(state.catalog):
        if not (source := state.catalog.by_id.get(own.timeline.source_id)):
            continue
        for spans in teams.to_recount(own):
            if all(_is_ready(own, source, span) for span in spans):
                which = (
                    f"{own.schedule.names[spans[0].window]} period {spans[0].id}"
                    if spans
                    else "a period"
                )
                run = partial(_Recount(host, own, source).run, spans)
                jobs.append(Job(f"recount {which} of {quoted(own.name)}", run))
    return jobs


def _in_source(source: Definition, span: Span) -> Span:
    return source.schedule.of(source.schedule.leaderboard + span.prefix[LEADERBOARD_BYTES:])


def _is_ready(own: Definition, source: Definition, span: Span) -> bool:
    """Both boards must be at rest. A period that waits for a moderator is still followed."""
    its = _in_source(source, span)
    revising = {*dict(own.timeline.amending), *dict(source.timeline.amending)}
    is_at_rest = revising.isdisjoint([span.prefix.hex(), its.prefix.hex()])
    schedule = source.schedule
    return is_at_rest and (
        schedule.is_final(its) or schedule.is_expired(its) or is_open(source, its.prefix)
    )


class _Recount:
    def __init__(self, host: Host, own: Definition, source: Definition) -> None:
        self._host, self._router = host, host.session.router
        self._own, self._source = own, source
        self._members = Members(own, source)

    async def run(self, spans: Sequence[Span]) -> None:
        own, source, router = self._own, self._source, self._router
        await router.retrying(DEFAULT_TIMEOUT_SECONDS, lambda: logged_everywhere(router, 0))
        counted = []
        for span in spans:
            its = _in_source(source, span)
            is_expired = own.schedule.is_expired(span) or source.schedule.is_expired(its)
            if source.schedule.is_final(its) and not is_expired:
                counted.append(span.prefix)
                await self._put(span, await self._differences(span, its))

        def decide(state: ClusterState) -> Transaction | None:
            if not (now := state.catalog.by_id.get(own.id)):
                return None
            done = teams.recounted(now, own, spans)
            final = [period for period in counted if not is_open(now, period)]
            if final and self._host.storage.settings.archive:
                done = period_lifecycle.amending(done, final, f"revision {state.catalog.revision}")
            return leaderboards.redefine(state, [done])

        await self._host.commit_as_leader(decide)

    async def _differences(self, span: Span, its: Span) -> dict[bytes, bytes]:
        """By team: its right mark, where its board has another."""
        width = self._members.mark_bytes
        right = {team: mark async for team, mark in self._teams_in(its)}
        async for keys in self._keys(self._own, span, board := span.prefix + bytes([EVERYONE])):
            for key in keys:
                mark, team = key[len(board) :][:width], key[len(board) + width :]
                if right.setdefault(team, b"") == mark:
                    del right[team]
        return right

    async def _teams_in(self, its: Span) -> AsyncIterator[tuple[bytes, bytes]]:
        """A team's board may take many pages, so each team comes again with all it has so far."""
        assert self._own.teams
        marks, counted = marks_of(self._own), self._own.teams.counted
        start = its.prefix + bytes([scope_number(self._source, self._own.teams.by) or 0])
        last, steps, latest, seen = b"", list[int](), b"", 0
        async for keys in self._keys(self._source, its, start):
            found = {}
            for key in keys:
                team, _, rest = key[len(start) :].partition(SEPARATOR)
                if team != last:
                    last, steps, latest, seen = team, [0] * (marks.points_bytes // 8), b"", 0
                if (seen := seen + 1) <= counted or not counted:
                    steps = list(map(operator.add, steps, marks.unpack(rest)))
                    latest = max(latest, rest[marks.points_bytes :][:TIME_BYTES])
                    if seen >= self._members.least:
                        found[team] = steps, latest
            for team, (total, time) in found.items():
                yield team, self._members.points(total) + time

    async def _keys(
        self, seen: Definition, span: Span, prefix: bytes
    ) -> AsyncIterator[list[bytes]]:
        """A page at a time, from the bands or the archive, wherever the period is by then."""
        start, size = prefix, self._host.storage.settings.compaction_rows

        async def read() -> list[bytes]:
            definition = self._host.metadata.state.catalog.by_id.get(seen.id)
            if not definition or definition.schedule.is_expired(span):
                raise _Gone
            reading = await start_reading(self._router, Target(definition, span, span.prefix))
            (keys,) = (await reading.count(walks=[Walk(start, after_prefix(prefix), size)])).walked
            require_exact(reading.protocol)
            return keys

        try:
            while keys := await self._router.retrying(DEFAULT_TIMEOUT_SECONDS, read):
                yield keys
                start = after_key(keys[-1])
        except _Gone:
            raise Outdated("the period has expired, or its leaderboard was deleted") from None

    async def _put(self, span: Span, marks: dict[bytes, bytes]) -> None:
        router, board, names = self._router, span.prefix + bytes([EVERYONE]), list(marks)

        async def put(number: int, some: list[bytes]) -> None:
            entries = [
                PutRequest.Entry(player=team, board=board, mark=marks[team]) for team in some
            ]
            request = PutRequest(definition=reference(self._own), partition=number, entries=entries)
            call = partial(router.call_partition, number, methods.PUT_TEAMS, request)
            await router.retrying(DEFAULT_TIMEOUT_SECONDS, call)

        for start in range(0, len(names), limits.SUBMIT_ROWS):
            batch = names[start : start + limits.SUBMIT_ROWS]
            groups = (await router.map()).by_partition(batch).items()
            unwrap(await settle([put(number, [batch[n] for n in own]) for number, own in groups]))


class _Gone(Exception):
    """Trying again would not help."""
