"""Operators' calls, some of which wait for long."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rankband.calls.router import Router, check_timeout
from rankband.errors import Busy
from rankband.limits import DEFAULT_TIMEOUT_SECONDS
from rankband.map import Map
from rankband.wire import methods
from rankband.wire.methods import DocumentMethod


async def ask(router: Router, timeout: float, method: DocumentMethod, **arguments: object) -> Any:
    check_timeout(timeout)
    if timeout > DEFAULT_TIMEOUT_SECONDS:  # A wrong address should not take an hour to show.
        await router.retrying(DEFAULT_TIMEOUT_SECONDS, router.map)
    return await router.retrying(timeout, lambda: router.ask(method, arguments))


async def fulfil(
    router: Router, timeout: float, method: DocumentMethod, wish: Mapping[str, object]
) -> None:
    """Asks until the bands are as wished. A step that a failure undoes is begun again."""
    step = 0

    async def attempt() -> None:
        nonlocal step
        reply = await router.ask(method, {**wish, "step": step})
        step = reply["step"]
        if not reply["map"]:
            raise Busy("the new bands are still being built")
        router.adopt(Map.from_json(reply["map"]))

    await router.retrying(DEFAULT_TIMEOUT_SECONDS, router.map)
    await router.retrying(timeout, attempt)


async def wait_for(
    router: Router, timeout: float, waiting: Callable[[Any], Sequence[str]], revision: int = 0
) -> None:
    """`waiting` says what the cluster's status, at `revision` or later, still lacks."""

    async def attempt() -> None:
        status = await router.ask(methods.STATUS, {})
        if left := ["the map is behind"] if status["revision"] < revision else waiting(status):
            raise Busy(left[0])

    await router.retrying(timeout, attempt)


async def first_map(router: Router, timeout: float) -> Map:
    """The map as it is before a long call."""
    check_timeout(timeout)
    return await router.retrying(min(timeout, DEFAULT_TIMEOUT_SECONDS), router.fresh_map)


async def wait_for_successors(router: Router, timeout: float, before: Map, node: str) -> None:
    """A node that is down leaves its partitions as soon as others are named to rebuild them.

    This waits until those others are in sync. `node` is an id or an address in `before`.
    """
    ids = {each.id for each in before.nodes.values() if node in (each.id, each.address)}
    left = [partition for partition in before.partitions if not ids.isdisjoint(partition.replicas)]

    def rebuilding(status: dict[str, Any]) -> list[str]:
        now = status["partitions"]
        return [
            f"partition {old.number} is still being rebuilt on node {new}"
            for old in left
            for new in now[old.number]["replicas"]
            if new not in (*old.replicas, *now[old.number]["in_sync"])
        ]

    await wait_for(router, timeout, rebuilding, before.version)
