"""Fetching the partitions' logs from their primaries, for events and for continuous backups."""

import random
from collections.abc import Mapping

from rankband.concurrency.batching import settle
from rankband.errors import InvalidArgument, Moved, Retry
from rankband.model.cut import Cut
from rankband.transport import Router
from rankband_protos.internal import audit_pb2 as pb
from rankband_protos.internal import methods

IDLE_SECONDS = 0.1  # The pause of a reader that has caught up.


async def fetch_logs(router: Router, cursor: Cut, after: Mapping[int, int]) -> list[pb.Log]:
    """A partition that is down holds up no other. It fails the call once the rest are idle."""
    by_node: dict[str, list[int]] = {}
    map = await router.map()
    if (map.cluster, len(map.partitions)) != (cursor.cluster, len(cursor.positions)):
        raise InvalidArgument("the cursor comes from another cluster")
    for number in random.sample(list(after), len(after)):  # No log may be starved.
        by_node.setdefault(map.partitions[number].primary, []).append(number)
    calls = []
    for numbers in by_node.values():
        request = pb.LogsRequest(partitions=numbers, after=[after[n] for n in numbers])
        calls.append(router.call_primary(map, numbers[0], methods.LOGS, request))
    replies = await settle(calls)
    logs = [log for reply in replies if not isinstance(reply, Exception) for log in reply.logs]
    errors = [reply for reply in replies if isinstance(reply, Exception)]
    for error in errors:
        if not isinstance(error, Retry):
            raise error
    if missing := after.keys() - {log.partition for log in logs}:
        if not any(log.records for log in logs):
            raise errors[0] if errors else Moved(f"partition {min(missing)} is not serving")
        await router.fresh_map()
    return logs
