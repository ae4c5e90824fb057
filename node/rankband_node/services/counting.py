"""Answering Count from a sorted set, whether a band's or an archive's."""

from typing import Protocol

import numpy as np

from rankband import limits
from rankband.boards import board_of, leaderboard_prefix
from rankband.definition import Definition
from rankband.errors import InvalidArgument
from rankband.keys import after_prefix
from rankband.wire.packing import Counts, Keys, pack_keys, unpack_keys
from rankband_protos.internal import client_pb2 as pb

_STRIDE_KEYS = 256


class Ordered(Protocol):
    """The methods are those of `View`."""

    @property
    def size(self) -> int: ...
    def count_below(self, probes: Keys) -> Counts: ...
    def skip(self, start: bytes, end: bytes, count: int) -> bytes: ...
    def walk(self, start: bytes, end: bytes, take: int, *, backward: bool = False) -> Keys: ...
    def sample(self, start: bytes, end: bytes, take: int, every: int) -> Keys: ...


def is_slow(request: pb.CountRequest) -> bool:
    return any(walk.every or walk.one_per_board for walk in request.walks)


def count(keys: Ordered, definition: Definition, request: pb.CountRequest) -> pb.CountReply:
    probes, taken = unpack_keys(request.probes), sum(walk.take for walk in request.walks)
    if len(probes) > 2 * limits.READ_PLAYERS or taken > limits.PAGE_ENTRIES:
        raise InvalidArgument("the request asks for too many keys")
    return pb.CountReply(
        counts=keys.count_below(probes).astype("<i8").tobytes(),
        size=keys.size,
        walked=[pack_keys(_walk(keys, definition, walk)) for walk in request.walks],
    )


def _walk(keys: Ordered, definition: Definition, walk: pb.Walk) -> Keys:
    if walk.every:
        return keys.sample(walk.start, walk.end, walk.take, min(walk.every, keys.size + 1))
    if walk.one_per_board:
        return _first_of_each_board(keys, definition, walk)
    start = keys.skip(walk.start, walk.end, walk.skip) if walk.skip else walk.start
    return keys.walk(start, walk.end, walk.take, backward=walk.backward)


def _first_of_each_board(keys: Ordered, definition: Definition, walk: pb.Walk) -> Keys:
    found: list[bytes] = []
    own = leaderboard_prefix(definition.id)  # The definition cannot tell the boards of another.
    start, end = max(walk.start, own), min(walk.end, after_prefix(own))
    while len(found) < walk.take and len(stretch := keys.walk(start, end, _STRIDE_KEYS)):
        for key in stretch.tolist():
            if key >= start:
                found.append(key)
                start = after_prefix(board_of(definition, key))
    return np.array(found[: walk.take], np.bytes_)
