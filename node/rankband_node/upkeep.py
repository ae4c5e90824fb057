"""What a node's primaries do by themselves: forgetting history, and finishing moderation."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NoReturn

from rankband.errors import Error, Retry, quoted
from rankband_coordinator import rollbacks
from rankband_node.host import Host
from rankband_node.ledger.forget import Pass, has_history, pass_number
from rankband_node.ledger.primary import Primary
from rankband_node.moderation.moderator import Moderator
from rankband_node.replication.partitions import Partitions

log = logging.getLogger(__name__)

_TICK_SECONDS = 1.0
_RETRY_SECONDS = 10.0


class Upkeep:
    def __init__(self, host: Host, partitions: Partitions, moderator: Moderator) -> None:
        self._host = host
        self._partitions = partitions
        self._moderator = moderator
        self._troubles: dict[tuple[int, int], str] = {}  # By partition, and leaderboard or 0.

    def problems(self) -> list[str]:
        by_id = self._host.mirror.state.catalog.by_id
        return [
            trouble
            for (number, id_), trouble in self._troubles.items()
            if self._partitions.serving(number) and (not id_ or id_ in by_id)
        ]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_forgetting())
            tasks.create_task(self._keep_finishing())

    async def _keep_finishing(self) -> NoReturn:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            await self._on_each_primary(0, "finish moderation", self._moderator.finish_abandoned)

    async def _keep_forgetting(self) -> NoReturn:
        passes: dict[int, int] = {}
        retry_at: dict[int, float] = {}  # For leaderboards whose last pass failed.
        clock = asyncio.get_running_loop().time
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            definitions, now_us = self._host.mirror.state.catalog.by_id, self._host.clock()
            last, passes = passes, {d.id: pass_number(d, now_us) for d in definitions.all()}
            retry_at = {id_: at for id_, at in retry_at.items() if id_ in passes}
            for id_, number in passes.items():
                if last.get(id_, number) != number or retry_at.get(id_, math.inf) <= clock():
                    what = f"forget the history of {quoted(definitions[id_].name)}"
                    retry_at.pop(id_, None)
                    if not await self._on_each_primary(id_, what, partial(self._forget, id_)):
                        retry_at[id_] = clock() + _RETRY_SECONDS

    async def _forget(self, leaderboard: int, primary: Primary) -> None:
        def is_barred() -> bool:
            """A rollback would miss the submits that were folded away before it came to them."""
            return leaderboard in rollbacks.busy(self._host.mirror.state)

        if not has_history(primary.ledger, leaderboard):
            return
        size = self._host.storage.settings.forget_rows
        await primary.perform(
            Pass(primary.ledger, leaderboard, size, is_barred).run(self._host.clock())
        )

    async def _on_each_primary(
        self, leaderboard: int, what: str, chore: Callable[[Primary], Awaitable[None]]
    ) -> bool:
        """False if it is to be done again. No failure ends the node, as the next would fail too."""

        async def attempt(number: int, primary: Primary) -> bool:
            key = number, leaderboard
            try:
                await chore(primary)
            except Retry:  # The partition reports the cause itself.
                return False
            except Exception as error:
                trouble = f"partition {number} cannot {what}: {error}"
                if trouble != self._troubles.get(key):
                    log.error("%s; trying again", trouble, exc_info=not isinstance(error, Error))
                self._troubles[key] = trouble
                return False
            self._troubles.pop(key, None)
            return True

        serving = {number: self._partitions.serving(number) for number in self._partitions.local}
        return all(await asyncio.gather(*(attempt(n, each) for n, each in serving.items() if each)))
