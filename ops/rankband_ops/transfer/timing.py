"""Times for rows that have none. Ties go by time, so these keep them in the file's order."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from rankband.concurrency.batching import settle, unwrap
from rankband.model.boards import leaderboard_prefix
from rankband.model.definition import Definition
from rankband.model.times import from_us, to_us
from rankband.transport import Router, reference
from rankband_protos.internal import methods
from rankband_protos.internal.client_pb2 import LookupRequest

_MICROSECOND = timedelta(microseconds=1)


async def time_after_all_submits(router: Router, name: str, timeout: float) -> int:
    """A partition's time may be ahead of the nodes' clocks, so each partition is asked."""
    await router.retrying(timeout, lambda: _hear_times(router, name))
    return router.time_us + 1


async def _hear_times(router: Router, name: str) -> None:
    definition, map = await router.fresh_definition(name), await router.map()
    known, board = reference(definition), leaderboard_prefix(definition.id)
    requests = (
        LookupRequest(definition=known, partition=p.number, board=board, players=b"-")
        for p in map.partitions
    )
    calls = [router.call_primary(map, r.partition, methods.LOOKUP, r) for r in requests]
    for reply in unwrap(await settle(calls)):
        router.saw_time(reply.time_us)


class RowTimes:
    """Row N has the import's start plus N microseconds, whenever and however often it is sent."""

    def __init__(self, router: Router, name: str, began_us: int) -> None:
        self._router = router
        self._name = name
        self._began = from_us(began_us)

    def of(self, numbers: Sequence[int]) -> list[datetime]:
        return [self._began + number * _MICROSECOND for number in numbers]

    async def windows_and_delays(
        self, timeout: float
    ) -> tuple[Sequence[str], dict[str, timedelta]]:
        """The windows, and how long after the import's start the current period of some began.

        Rows that are too late for a window count in that period, at their times plus the delay.
        """
        router = self._router
        definition = await router.retrying(timeout, lambda: router.fresh_definition(self._name))
        return definition.windows, _delays(definition, to_us(self._began), router.time_us)


def _delays(definition: Definition, began_us: int, now_us: int) -> dict[str, timedelta]:
    schedule = definition.schedule
    starts = {schedule.names[w]: schedule.at(w, now_us).start_us for w in schedule.places}
    return {
        name: (start_us - began_us) * _MICROSECOND
        for name, start_us in starts.items()
        if began_us < start_us <= now_us
    }
