"""Reading a whole stream, and every board of a cluster."""

import contextlib
import json

from rankband import Event
from tests.simulation.cluster import SimulatedCluster, tiny

WHOLE_LOG = {"kept_log_bytes": 2**30, "segment_bytes": 4_000, "feed_bytes": 4_000}


async def batches(client, after=None):
    return [batch async for batch in client.events(after=after, follow=False)]


async def stream(client, after=None):
    return [event for batch in await batches(client, after) for event in batch.events]


def through_json(events):
    return [Event.from_json(json.loads(json.dumps(event.to_json()))) for event in events]


def by_player(events):
    hers = {}
    for event in events:
        if event.player:
            hers.setdefault(event.player, []).append(event)
    return hers


async def every_board(client):
    """Each leaderboard's options, each period, and each entry with its time and data."""
    found = {}
    for definition in await client.leaderboards():
        leaderboard = client.leaderboard(definition.name)
        found[definition.name] = definition.options()
        for window in definition.windows:
            for period in await leaderboard.periods(window):
                place = definition.name, window, period.id
                found[place] = period.start, period.end, period.final
                for each in await leaderboard.boards(window, period=period.id):
                    board = leaderboard.board(window, period=period.id, scope=each.scope)
                    entries = list(await board.top(10_000, with_data=True))
                    found[*place, *sorted(each.scope.items()), "entries"] = entries
    return found


@contextlib.asynccontextmanager
async def empty_cluster(s, partitions=3):
    """Another cluster beside the scene's, whose clocks show the same time."""
    cluster = SimulatedCluster(1, partitions, 1, tiny(**WHOLE_LOG))
    cluster.machines[0].skew_seconds = s.cluster.machines[0].skew_seconds
    async with cluster:
        yield cluster.client()
