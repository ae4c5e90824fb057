"""Choosing bands' replicas: on few nodes, in turn, and round one that is dead, slow or cut off."""

import asyncio
import random
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator, Sequence
from typing import Any, Protocol, TypeVar

from rankband import limits
from rankband.concurrency.waiting import start
from rankband.errors import CutTooOld, Outdated, Retry
from rankband.model.map import Band, Map
from rankband.timing import SLOW_READ_SECONDS

_SETTLE_SECONDS = 0.3  # How long a poor answer waits for a better one.
_SHUNNED_SECONDS = 2.0
_COVER_USES = 16  # Before a cover is drawn anew. Drawing costs as much as a count.
_KEPT_COVERS = 1_000

# Nodes that hold all of some bands between them, each with the indexes of those that it is to
# answer for. The caller's own node comes first, if it is among them.
Cover = dict[str, list[int]]


class Answer(Protocol):
    """What a node says beside its counts."""

    @property
    def exact(self) -> bool: ...
    @property
    def cut_off(self) -> bool: ...
    @property
    def cut(self) -> Sequence[int]: ...


Result = TypeVar("Result", bound=Answer)
# An `Ask` removes from the set each node that has answered well. `waiting.start` runs it.
Ask = Callable[[Cover, set[str]], Coroutine[Any, Any, Result]]


def is_good(answer: Answer) -> bool:
    return answer.exact and not answer.cut_off


class ReplicaChoice:
    def __init__(self, own_node: str) -> None:
        self.own_node = own_node
        self._shunned_until: dict[str, float] = {}
        self._poor_until: dict[str, float] = {}
        self._map: Map | None = None
        self._covers: dict[tuple[int, int], Iterator[Cover]] = {}  # By the first and last band.

    def choose(self, map: Map, band: Band) -> str:
        (node,) = self._cover(map, [band], set())
        return node

    def can_hand_over(self, node: str) -> bool:
        until = self._poor_until.get(node)
        return until is None or until < asyncio.get_running_loop().time()

    def answered_poorly(self, node: str) -> None:
        """The node may be cut off from its peers, so for a while the caller reads by itself."""
        self._poor_until[node] = asyncio.get_running_loop().time() + _SHUNNED_SECONDS

    async def ask(self, map: Map, bands: Sequence[Band], ask: Ask[Result]) -> Result:
        """The best answer that comes in good time."""
        cover = self._usual_cover(map, bands)
        if len(bands[0].nodes) == 1 and all(len(band.nodes) == 1 for band in bands):
            return await ask(cover, set())
        awaited = set(cover)
        first = start(ask(cover, awaited))
        if first.done() and not first.exception() and is_good(first.result()):
            return first.result()
        asked = {first: awaited}
        try:
            return await self._race(map, bands, [cover], asked, ask)
        finally:
            for attempt in asked:
                attempt.cancel()
                if attempt.done() and not attempt.cancelled():
                    attempt.exception()  # Marks it as seen.

    async def _race(
        self,
        map: Map,
        bands: Sequence[Band],
        tried: list[Cover],
        asked: dict[asyncio.Future[Result], set[str]],
        ask: Ask[Result],
    ) -> Result:
        poor: list[Result] = []
        errors: list[Retry] = []
        failed: set[str] = set()
        has_more = True
        while asked:
            seconds = SLOW_READ_SECONDS if has_more else _SETTLE_SECONDS if poor else None
            await asyncio.wait(asked, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            done = [attempt for attempt in asked if attempt.done()]
            if not (done or has_more):
                break
            blamed = set() if done else set(next(reversed(asked.values())))
            for attempt in done:
                blamed |= asked.pop(attempt)
                try:
                    if is_good(answer := attempt.result()):
                        return answer
                    poor.append(answer)
                except (CutTooOld, Outdated):
                    raise
                except Retry as error:
                    errors.append(error)
            self.shun(blamed)
            failed |= blamed
            cover = self._cover(map, bands, failed)
            if has_more := has_more and cover not in tried and len(tried) < limits.REPLICAS:
                has_more = not failed.issuperset(cover)
            if has_more:
                tried.append(cover)
                awaited = set(cover)
                asked[start(ask(cover, awaited))] = awaited
        if poor:
            return max(poor, key=lambda answer: (answer.exact, sum(answer.cut)))
        raise errors[0]

    def shun(self, nodes: set[str]) -> None:
        until = asyncio.get_running_loop().time() + _SHUNNED_SECONDS
        self._shunned_until.update(dict.fromkeys(nodes, until))
        self._covers.clear()

    def _usual_cover(self, map: Map, bands: Sequence[Band]) -> Cover:
        if len(bands) == 1:
            return self._cover(map, bands, set())
        if map is not self._map or len(self._covers) >= _KEPT_COVERS:
            self._map, self._covers = map, {}
        key = bands[0].id, bands[-1].id
        if not (cover := next(self._covers.get(key, iter(())), None)):
            cover = self._cover(map, bands, set())
            self._covers[key] = iter([cover] * _COVER_USES)
        return cover

    def _cover(self, map: Map, bands: Sequence[Band], failed: set[str]) -> Cover:
        """Takes the caller's own node, and then always the one that holds the most of the rest."""
        left = {index: self._best(map, band.nodes, failed) for index, band in enumerate(bands)}
        if len(left) == 1:
            return {self.own_node if self.own_node in left[0] else random.choice(left[0]): [0]}
        cover: Cover = {}
        while left:
            holding = Counter(node for nodes in left.values() for node in nodes)
            node = self.own_node
            if node not in holding:
                node = max(random.sample(list(holding), len(holding)), key=holding.__getitem__)
            cover[node] = [index for index, nodes in left.items() if node in nodes]
            left = {index: nodes for index, nodes in left.items() if node not in nodes}
        return cover

    def _best(self, map: Map, nodes: Sequence[str], failed: set[str]) -> Sequence[str]:
        """The replicas of a band against which the least is known."""
        if not (failed or map.away or self._shunned_until):
            return nodes
        now = asyncio.get_running_loop().time()
        self._shunned_until = {n: until for n, until in self._shunned_until.items() if until > now}
        faults = [(n in failed, n in map.away, n in self._shunned_until) for n in nodes]
        return [node for node, own in zip(nodes, faults, strict=True) if own == min(faults)]
