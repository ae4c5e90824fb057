"""Ways to spoil good input: bytes, JSON values and protobuf messages."""

import copy
import os

import pytest
from google.protobuf.descriptor import FieldDescriptor

import rankband

_first, _, _last = os.environ.get("FUZZ_SEEDS", "0").partition("-")
seeded = pytest.mark.parametrize("seed", range(int(_first), int(_last or _first) + 1))

NUMBERS = [0, 1, 2, 3, 255, 10_001, 2**24, 2**31, 2**32 - 1, 2**60, 2**62, 2**63 - 1, 2**64 - 1]
TEXTS = [
    *("", " ", "0", "ff", "zz", "../x", "a/b", "CON", "\x00", "a\x01b", "a\nb", "\ud800", "é" * 65),
    *("all", "season", "* * * * *", "9999999999d", "1e999999", "0001-01-01T00:00:00+23:59"),
    *("ff" * 200, "x" * 100_000),
]
VALUES = [
    *NUMBERS,
    *TEXTS,
    *(-1, -(2**60), -(2**63), 10**400, 0.5, 1e300, float("nan"), float("inf"), None, True, False),
    *([], [[]], [None], [""], [1, 0], ["a", "b", "c"], ["a"] * 3_000, {}, {"": {}}, {"a": 1}),
]


def spoil_bytes(random, data):
    start = random.randint(0, len(data))
    end = min(len(data), start + random.choice([1, 1, 2, 8, 40, len(data)]))
    head, part, tail = data[:start], data[start:end], data[end:]
    ways = [
        lambda: (
            head + bytes(byte ^ 1 << random.randrange(8) for byte in part[:1]) + data[start + 1 :]
        ),
        lambda: head + random.randbytes(len(part)) + tail,
        lambda: head + random.choice([b"\x00", b"\x01", b"\xff"]) * len(part) + tail,
        lambda: head + random.choice([b"\x00", b"\x01", b"\xff"]) + part + tail,
        lambda: head + tail,
        lambda: head,
        lambda: head + part * 2 + tail,
        lambda: (
            data + random.choice([b"\x00", b"\x01", b"a", b"a\x01"]) * random.choice([1, 5_000])
        ),
        lambda: random.choice([b"", b"\x00", b"\xff" * 4]),
    ]
    return random.choice(ways)()


def spoil_json(random, value):
    """A copy with one value replaced, nudged, dropped or added, at any depth."""
    root = [copy.deepcopy(value)]
    holder, key = random.choice(list(_places(root)))
    old, way = holder[key], random.random()
    if way < 0.1 and holder is not root:
        del holder[key]
    elif way < 0.2 and isinstance(old, dict):
        old[random.choice(TEXTS)] = random.choice(VALUES)
    elif way < 0.4 and isinstance(old, list):
        old += old[:50] or [random.choice(VALUES)]
    elif way < 0.6 and type(old) is int:
        holder[key] = random.choice([old - 1, old + 1, -old, old * 1_000, *NUMBERS])
    elif way < 0.5 and isinstance(old, str):
        holder[key] = _spoil_text(random, old)
    else:
        holder[key] = random.choice(VALUES)
    return root[0]


def _places(holder):
    for key in holder if isinstance(holder, dict) else range(min(len(holder), 4)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])


def _spoil_text(random, text):
    try:
        return spoil_bytes(random, bytes.fromhex(text)).hex()
    except ValueError:
        return spoil_bytes(random, text.encode(errors="replace")).decode(errors="replace")


def spoil_message(random, message):
    """Changes one field, at any depth."""
    if not message.DESCRIPTOR.fields:
        return
    field = random.choice(message.DESCRIPTOR.fields)
    old = getattr(message, field.name)
    if not field.is_repeated:
        if field.message_type:
            spoil_message(random, old)
        else:
            setattr(message, field.name, _scalar(random, field, old))
    elif field.message_type and field.message_type.GetOptions().map_entry:
        key, value = field.message_type.fields
        old[_scalar(random, key, key.default_value)] = _scalar(random, value, value.default_value)
    elif old and random.random() < 0.15:
        del old[random.randrange(len(old))]
    elif old and random.random() < 0.15:
        old.extend([old[0]] * random.choice([1, 5_000]))
    elif field.message_type:
        spoil_message(random, random.choice(old) if old else old.add())
    elif old:
        place = random.randrange(len(old))
        old[place] = _scalar(random, field, old[place])
    else:
        old.append(_scalar(random, field, b"" if field.type == field.TYPE_BYTES else 0))


def _scalar(random, field, old):
    match field.type:
        case FieldDescriptor.TYPE_BYTES:
            return spoil_bytes(random, old)
        case FieldDescriptor.TYPE_STRING:
            return random.choice(TEXTS).encode(errors="replace").decode()
        case FieldDescriptor.TYPE_BOOL:
            return not old
        case FieldDescriptor.TYPE_DOUBLE:
            return random.choice([0, -1, 1e300, float("nan"), float("inf")])
    bits = 64 if field.cpp_type in (field.CPPTYPE_UINT64, field.CPPTYPE_INT64) else 32
    is_signed = field.cpp_type not in (field.CPPTYPE_UINT32, field.CPPTYPE_UINT64)
    least = -(2 ** (bits - 1)) if is_signed else 0
    return (random.choice([old - 1, old + 1, *NUMBERS]) - least) % 2**bits + least


def check_clear(error):
    """One of the errors that callers know, in one short line that can be sent and shown."""
    assert isinstance(error, rankband.Error), repr(error)[:300]
    assert type(error) is not rankband.Error, error
    assert 0 < len(str(error)) < 600, str(error)[:300]
    assert str(error).isprintable(), repr(error)
