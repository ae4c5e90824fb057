"""What the coordinator asks of each node to erase a player."""

from rankband.errors import Busy, Moved
from rankband_coordinator.erasures import HIDING
from rankband_coordinator.records import Erasure
from rankband_node.bands.bands import Bands
from rankband_node.host import Host
from rankband_node.moderation.erase import erase
from rankband_node.peers import methods as peer_methods
from rankband_node.replication.partitions import Partitions
from rankband_node.services.dispatch import Dispatcher

Places = list[list[int]]  # Pairs of a partition, and its position after the erasures.


class ScrubbingService:
    def __init__(self, host: Host, partitions: Partitions, bands: Bands) -> None:
        self._host = host
        self._partitions = partitions
        self._bands = bands

    def register(self, dispatcher: Dispatcher) -> None:
        dispatcher.add_json(peer_methods.REACH, self._reach)
        dispatcher.add_json(peer_methods.HIDE, self._hide)
        dispatcher.add_json(peer_methods.SCRUB_LEDGER, self._scrub_ledger)
        dispatcher.add_json(peer_methods.SCRUB_BANDS, self._scrub_bands)
        dispatcher.add_json(peer_methods.SCRUB_LOGS, self._scrub_logs)

    async def _reach(self, revision: int) -> None:
        await self._host.mirror.reach(revision)

    async def _hide(self, id: str, partition: int, revision: int) -> int:
        host, primary = self._host, self._partitions.primary(partition)
        await host.mirror.reach(revision)

        def erasure() -> Erasure:
            # A request that arrives late must not take what a new player of that name has earned.
            if not ((hiding := host.mirror.state.erasure(id)) and hiding.stage == HIDING):
                raise Moved("the player is already hidden")
            return hiding

        await primary.perform(erase(primary.ledger, erasure, host.storage.settings.forget_rows))
        return primary.ledger.position

    async def _scrub_ledger(self, places: Places) -> None:
        await self._partitions.discard_damaged()
        for number, position in places:
            if self._partitions.is_on_disk(number):
                await self._partitions.replica(number).scrub(position)

    async def _scrub_bands(self, places: Places) -> None:
        positions = {place[0]: place[1] for place in places}
        cut = [positions.get(number, 0) for number in self._host.mirror.state.partitions]
        if not self._bands.is_settled:
            raise Busy("a band is being built or retired")
        for replica in list(self._bands.replicas.values()):
            await replica.scrub(cut)

    async def _scrub_logs(self, places: Places) -> None:
        for number, position in places:
            if self._partitions.is_on_disk(number):
                await self._partitions.replica(number).release_through(position)
