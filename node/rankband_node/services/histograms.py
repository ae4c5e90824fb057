"""Making the histograms behind approximate ranks, once for all the clients that ask."""

from rankband.calls.archived import start_reading
from rankband.calls.histogram import Histogram
from rankband.calls.session import Session
from rankband.calls.target import Target
from rankband.checks import check_number
from rankband.limits import DEFAULT_TIMEOUT_SECONDS
from rankband.wire import methods
from rankband_coordinator.mirror import Mirror
from rankband_node.services.data import current_definition
from rankband_node.services.dispatch import Dispatcher
from rankband_protos.internal import client_pb2 as pb


class HistogramService:
    def __init__(self, mirror: Mirror, session: Session) -> None:
        self._mirror = mirror
        self._session = session

    def register(self, dispatcher: Dispatcher) -> None:
        dispatcher.add(methods.HISTOGRAM, self._histogram)

    async def _histogram(self, request: pb.HistogramRequest) -> pb.HistogramReply:
        check_number("max_age", request.max_age, 0, float("inf"))
        definition = await current_definition(self._mirror, request.definition)
        target = Target(definition, definition.schedule.of(request.board), request.board)
        router = self._session.router

        async def make(_: float) -> Histogram:
            await router.fresh_map()
            return await Histogram.of(await start_reading(router, target, None))

        histogram = await self._session.cache.get(
            request.board, request.max_age, DEFAULT_TIMEOUT_SECONDS, make
        )
        return histogram.pack()
