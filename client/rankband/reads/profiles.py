"""Reading players' profiles, with one call to each node that has some of them."""

from collections.abc import Iterable, Sequence

from rankband import limits
from rankband.concurrency.batching import settle_eagerly, unwrap
from rankband.model.checks import SEPARATOR
from rankband.model.cut import Cut
from rankband.results import Entry, Profile
from rankband.transport.router import Router
from rankband_protos.internal import methods
from rankband_protos.internal.players_pb2 import ReadProfilesRequest


async def fetch_profiles(
    router: Router, players: Sequence[bytes], min_cut: Cut | None
) -> list[bytes]:
    """As they are stored. It asks for nobody where a player is empty."""
    map = await router.map()
    cut, by_node = router.known.including(min_cut).positions, dict[str, list[int]]()
    for number, places in map.by_partition(players).items():
        by_node.setdefault(map.partitions[number].primary, []).extend(places)
    profiles = [b""] * len(players)

    async def read(places: list[int]) -> None:
        for start in range(0, len(places), limits.SUBMIT_ROWS):
            some = places[start : start + limits.SUBMIT_ROWS]
            request = ReadProfilesRequest(
                players=SEPARATOR.join([players[n] for n in some]), cut=cut
            )
            number = map.partition_of(players[some[0]])
            reply = await router.call_primary(map, number, methods.READ_PROFILES, request)
            for place, stored in zip(some, reply.profiles[:], strict=True):
                profiles[place] = stored

    wanted = ([place for place in places if players[place]] for places in by_node.values())
    unwrap(await settle_eagerly([read(places) for places in wanted]))
    return profiles


def decode_profile(stored: bytes) -> Profile | None:
    name, _, data = stored.partition(SEPARATOR)
    return Profile(name.decode() or None, data or None) if stored else None


def set_profiles(entries: Iterable[Entry], stored: Iterable[bytes]) -> None:
    """`stored` is empty for a read that did not ask for them."""
    for entry, profile in zip(entries, stored, strict=False):
        entry.profile = decode_profile(profile)
