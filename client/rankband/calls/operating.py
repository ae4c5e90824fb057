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
