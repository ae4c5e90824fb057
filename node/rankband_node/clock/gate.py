"""Keeps the calls that go by the time from a node that does not know it yet."""

from collections.abc import Awaitable, Callable

from rankband.wire import methods
from rankband.wire.methods import Method, Reply, Request
from rankband_node.clock.service import TimeService
from rankband_node.services.dispatch import Dispatcher

# These tell a client the time, by which it picks the current period.
_READS = (
    methods.DESCRIBE,
    methods.LOOKUP,
    methods.COUNT,
    methods.RANKS,
    methods.PAGE,
    methods.ARCHIVE_LOOKUP,
    methods.ARCHIVE_COUNT,
)
# These store the time. An operator's calls about nodes are not held back, as they are the remedy.
_WRITES = (
    methods.SUBMIT,
    methods.MODERATE,
    methods.SWEEP,
    methods.ROLLBACK,
    methods.UNDO_ROLLBACK,
    methods.IMPORTS,
    methods.ERASE,
    methods.REPLAY,
    methods.CREATE,
    methods.UPDATE,
    methods.END_SEASON,
    methods.CREATE_TOKEN,
)


class TimedDispatcher(Dispatcher):
    time: TimeService  # Set before any handler is added. It calls peers through this dispatcher.

    def add(
        self, method: Method[Request, Reply], handler: Callable[[Request], Awaitable[Reply]]
    ) -> None:
        time, writes = self.time, method in _WRITES

        async def after_waiting(request: Request) -> Reply:
            await time.admit(writes=writes)
            return await handler(request)

        def gated(request: Request) -> Awaitable[Reply]:
            return handler(request) if time.known() else after_waiting(request)

        super().add(method, gated if writes or method in _READS else handler)
