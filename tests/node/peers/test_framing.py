"""The parser of the bytes between nodes."""

import tracemalloc
from random import Random

import pytest

from rankband import limits
from rankband_node.peers.framing import FrameReader, Malformed, framed, greeting
from rankband_protos.internal.exchange_pb2 import Frame, Frames
from tests.fuzz.mutations import seeded, spoil_bytes

MESSAGES = [
    Frames(frames=[Frame(id=1, method="append", cluster="c", body=b"x" * 300)]),
    Frames(),
    Frames(frames=[Frame(method="push"), Frame(id=2**60, failure={"kind": "Busy"})]),
]
GOOD = greeting("n1") + b"".join(map(framed, MESSAGES))


def read_in_pieces(random, data):
    reader, messages = FrameReader("n1"), []
    while data:
        size = random.choice([1, 1, 3, 40, 1_000])
        messages, data = messages + reader.feed(data[:size]), data[size:]
    return messages


def test_messages_arrive_whole_wherever_the_bytes_are_cut():
    for seed in range(300):
        assert read_in_pieces(Random(seed), GOOD) == MESSAGES


@seeded
def test_spoiled_bytes_give_messages_or_end_the_link_whatever_the_pieces(seed):
    random, refused = Random(seed), 0

    def outcome(data):
        try:
            return read_in_pieces(random, data)
        except Malformed as error:
            return str(error)

    for _ in range(2_000):
        data = spoil_bytes(random, GOOD)
        first = outcome(data)
        assert first == outcome(data)
        refused += isinstance(first, str)
    assert 200 < refused < 1_800


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"GET / HTTP/1.1", "does not speak"),
        (b"P", "does not speak"),
        (b"rankband link 2 " + b"n" * 300, "does not speak"),
        (b"rankband link 1 n1\n", "protocol version 1, and this node 2"),
        (greeting("n2"), "another node"),
        (greeting("n1") + (limits.MESSAGE_BYTES + 1).to_bytes(4), "over 67,108,864 bytes"),
        (greeting("n1") + b"\0\0\0\1\xff", "malformed"),
    ],
)
def test_what_is_not_the_protocol_is_refused_at_once(data, cause):
    with pytest.raises(Malformed, match=cause):
        FrameReader("n1").feed(data)


def test_a_length_alone_takes_no_memory():
    tracemalloc.start()
    assert FrameReader("n1").feed(greeting("n1") + limits.MESSAGE_BYTES.to_bytes(4) + b"x") == []
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100_000
