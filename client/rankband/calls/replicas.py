"""Choosing among a band's replicas: in turn, and round one that is dead, slow or cut off."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Collection, Sequence

from rankband.errors import CutTooOld, Outdated, Retry
from rankband_protos.internal.client_pb2 import CountReply

_SLOW_SECONDS = 0.1  # After this long without a good answer, the next replica is asked as well.
_SETTLE_SECONDS = 0.3  # How long a poor answer waits for a better one.
_SHUNNED_SECONDS = 2.0

Answer = tuple[str, CountReply]


class ReplicaChoice:
    def __init__(self) -> None:
        self._shunned_until: dict[str, float] = {}

    async def ask(
        self,
        nodes: Sequence[str],
        away: Collection[str],
        ask: Callable[[str], Awaitable[CountReply]],
    ) -> Answer:
        """The best reply that comes in good time, and the node that gave it."""
        if len(nodes) == 1:
            return nodes[0], await ask(nodes[0])
        now = asyncio.get_running_loop().time()
        order = random.sample(nodes, len(nodes))
        order.sort(key=lambda node: (node in away, self._shunned_until.get(node, 0.0) > now))
        asked: dict[asyncio.Future[CountReply], str] = {}
        try:
            return await self._race(order, asked, ask)
        finally:
            for attempt in asked:
                attempt.cancel()
                if attempt.done() and not attempt.cancelled():
                    attempt.exception()  # Marks it as seen.

    async def _race(
        self,
        untried: list[str],
        asked: dict[asyncio.Future[CountReply], str],
        ask: Callable[[str], Awaitable[CountReply]],
    ) -> Answer:
        poor: list[Answer] = []
        errors: list[Retry] = []
        while untried or asked:
            if untried:
                node = untried.pop(0)
                asked[asyncio.ensure_future(ask(node))] = node
            seconds = _SLOW_SECONDS if untried else _SETTLE_SECONDS if poor else None
            await asyncio.wait(asked, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            done = [attempt for attempt in asked if attempt.done()]
            if not done and not untried and poor:
                break
            if not done:
                self._shun(next(reversed(asked.values())))
            for attempt in done:
                node = asked.pop(attempt)
                try:
                    reply = attempt.result()
                except (CutTooOld, Outdated):
                    raise
                except Retry as error:
                    errors.append(error)
                else:
                    if reply.exact and not reply.cut_off:
                        return node, reply
                    poor.append((node, reply))
                self._shun(node)
        if poor:
            return max(poor, key=lambda answer: (answer[1].exact, sum(answer[1].cut)))
        raise errors[0]

    def _shun(self, node: str) -> None:
        self._shunned_until[node] = asyncio.get_running_loop().time() + _SHUNNED_SECONDS
