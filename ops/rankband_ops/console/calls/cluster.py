"""The calls that show the cluster and its load, and that act on its nodes and jobs."""

from collections.abc import Awaitable, Callable
from typing import Any

from google.protobuf.empty_pb2 import Empty

from rankband.aio import Client
from rankband.aio.client import session_of
from rankband.errors import Unavailable
from rankband.transport import from_message
from rankband_ops.console.calls.arguments import READ_SECONDS, Arguments
from rankband_protos.internal import methods

_BEGIN_SECONDS = 2.0
_MOST_GROUPS = 20

Status = dict[str, Any]


async def caller(client: Client, _: Arguments) -> object:
    reply = await session_of(client).router.perform(methods.CALLER, Empty(), READ_SECONDS)
    return from_message(dict, reply)


async def status(client: Client, _: Arguments) -> Status:
    return await client.cluster().status(timeout=READ_SECONDS)


async def usage(client: Client, given: Arguments) -> object:
    found = await client.cluster().usage(
        given.by, leaderboard=given.name or None, timeout=READ_SECONDS
    )
    return found | {"groups": found["groups"][:_MOST_GROUPS], "count": len(found["groups"])}


async def log(client: Client, _: Arguments) -> object:
    lines = await client.cluster().log(timeout=READ_SECONDS)
    return [{"at": at.isoformat(), "what": what} for at, what in reversed(lines)]


async def preview(client: Client, _: Arguments) -> object:
    return await client.cluster().rebalance(dry_run=True, timeout=READ_SECONDS)


async def rebalance(client: Client, _: Arguments) -> object:
    return await client.cluster().rebalance()


async def pause(client: Client, _: Arguments) -> object:
    return await client.cluster().settings(paused=True)


async def resume(client: Client, _: Arguments) -> object:
    return await client.cluster().settings(paused=False)


async def undrain(client: Client, given: Arguments) -> None:
    await client.cluster().undrain(given.node)


async def cancel_step(client: Client, given: Arguments) -> None:
    await client.cluster().cancel(given.step)


async def drain(client: Client, given: Arguments) -> None:
    def has_begun(now: Status) -> bool:
        return any(n["id"] == given.node and n["state"].startswith("drain") for n in now["nodes"])

    await _begin(client, client.cluster().drain(given.node, timeout=_BEGIN_SECONDS), has_begun)


async def remove(client: Client, given: Arguments) -> None:
    def has_begun(now: Status) -> bool:
        return all(node["removed"] for node in now["nodes"] if node["id"] == given.node)

    removing = client.cluster().remove_node(given.node, timeout=_BEGIN_SECONDS)
    await _begin(client, removing, has_begun)


async def cancel_rollback(client: Client, given: Arguments) -> None:
    def has_begun(now: Status) -> bool:
        jobs = now["rollback_jobs"]
        return any((job["id"], job["state"]) == (given.rollback, "undoing") for job in jobs)

    cancelling = given.leaderboard(client).cancel_rollback(
        given.rollback, reason=given.reason, timeout=_BEGIN_SECONDS
    )
    await _begin(client, cancelling, has_begun)


async def _begin(
    client: Client, work: Awaitable[object], has_begun: Callable[[Status], bool]
) -> None:
    """For work that goes on in the cluster after its call's timeout. The status then shows it."""
    try:
        await work
    except Unavailable:
        if not has_begun(await client.cluster().status(timeout=READ_SECONDS)):
            raise
