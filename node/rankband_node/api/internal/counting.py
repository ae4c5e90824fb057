"""Answering Count from sorted sets, whether bands' or an archive's."""

from collections.abc import Callable, Sequence
from typing import Protocol

from rankband.model.boards import board_of, leaderboard_prefix
from rankband.model.definition import Definition
from rankband.model.keys import after_prefix
from rankband.reads.reading import Walk
from rankband.transport import Keys
from rankband_protos.internal import client_pb2 as pb

_STRIDE_KEYS = 256

AnyWalk = Walk | pb.Walk
OnRead = Callable[[int, list[bytes]], None]  # Is given a band's index, and keys counted or taken.


class Ordered(Protocol):
    """The methods are those of `View`."""

    @property
    def size(self) -> int: ...
    def places(self, probes: Sequence[bytes]) -> list[int]: ...
    def skip(self, start: bytes, end: bytes, count: int) -> bytes: ...
    def keys(
        self, start: bytes, end: bytes, take: int, *, backward: bool = False
    ) -> list[bytes]: ...
    def sample(self, start: bytes, end: bytes, take: int, every: int) -> Keys: ...

    def distinct(self, start: bytes, end: bytes, take: int, width: int) -> list[bytes]: ...


def is_slow(request: pb.CountRequest) -> bool:
    return any(walk.every or walk.one_per_board or walk.distinct for walk in request.walks)


def count(
    bands: Sequence[Ordered],
    definition: Definition,
    request: pb.CountRequest,
    on_read: OnRead = lambda band, keys: None,
) -> pb.CountReply:
    probes, counts, start = request.probes[:], [], 0
    for number, share in enumerate(request.shares):
        if share:
            own, start = probes[start : start + share], start + share
            counts += bands[number].places(own)
            # The first band's last probe, and then the last band's, may be a bound of the board.
            if len(own) > (bounds := (number == 0) + (number == len(bands) - 1)):
                on_read(number, own[: len(own) - bounds])
    reply = pb.CountReply(counts=counts, sizes=[band.size for band in bands])
    for each in request.walks:
        reply.walked.add(keys=walk(bands, definition, each, on_read))
    return reply


def walk(
    bands: Sequence[Ordered], definition: Definition, walk: AnyWalk, on_read: OnRead
) -> list[bytes]:
    keys: list[bytes] = []
    for number in range(len(bands))[:: -1 if walk.backward else 1]:
        # The prefix that one band ends with may also begin the next.
        if (take := walk.take - len(keys) + number * bool(walk.distinct)) <= 0:
            break
        on_read(number, more := _walk(bands[number], definition, walk, take))
        keys = more + keys if walk.backward else keys + more
    return keys


def _walk(band: Ordered, definition: Definition, walk: AnyWalk, take: int) -> list[bytes]:
    if walk.every:
        every = min(walk.every, band.size + 1)
        samples: list[bytes] = band.sample(walk.start, walk.end, take, every).tolist()
        return samples
    if walk.distinct:
        return band.distinct(walk.start, walk.end, take, walk.distinct)
    if walk.one_per_board:
        return _first_of_each_board(band, definition, walk, take)
    start = band.skip(walk.start, walk.end, walk.skip) if walk.skip else walk.start
    return band.keys(start, walk.end, take, backward=walk.backward)


def _first_of_each_board(
    band: Ordered, definition: Definition, walk: AnyWalk, take: int
) -> list[bytes]:
    found: list[bytes] = []
    own = leaderboard_prefix(definition.id)  # The definition cannot tell the boards of another.
    start, end = max(walk.start, own), min(walk.end, after_prefix(own))
    while len(found) < take and (stretch := band.keys(start, end, _STRIDE_KEYS)):
        for key in stretch:
            if key >= start:
                found.append(key)
                start = after_prefix(board_of(definition, key))
    return found[:take]
