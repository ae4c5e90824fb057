"""Arrays of keys, to and from the wire without touching each key."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rankband.errors import InvalidArgument
from rankband_protos.internal.client_pb2 import PackedKeys

Keys = NDArray[np.bytes_]
Counts = NDArray[np.int64]

_WIDEST_BYTES = 2**16


def to_keys(keys: Sequence[bytes]) -> Keys:
    """NumPy is slower at finding the width by itself."""
    return np.array(keys, f"S{max(map(len, keys), default=0) or 1}")


def pack_keys(keys: Keys) -> PackedKeys:
    return PackedKeys(width=keys.itemsize, packed=keys.tobytes())


def unpack_keys(message: PackedKeys) -> Keys:
    packed, width = message.packed, message.width
    if not 0 < width <= _WIDEST_BYTES or len(packed) % width:
        raise InvalidArgument(f"{len(packed)} bytes are not a column of keys {width} bytes wide")
    return np.frombuffer(packed, f"S{width}")


def split_packed(packed: bytes, width: int) -> list[bytes]:
    """Cuts a column into its values, which keep their trailing zeros."""
    if len(packed) == width:
        return [packed]
    values: list[bytes] = np.frombuffer(packed, f"V{width}").tolist()
    return values
