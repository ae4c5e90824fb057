"""Values to and from the messages of the internal protocol."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import msgspec
import numpy as np
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message
from numpy.typing import NDArray

from rankband import errors
from rankband.model.definition import Definition
from rankband.model.map import Band, Map, Node, Partition
from rankband_protos.internal import client_pb2 as pb
from rankband_protos.internal.exchange_pb2 import Failure

Value = TypeVar("Value")
Sent = TypeVar("Sent", bound=Message)
Keys = NDArray[np.bytes_]
Counts = NDArray[np.int64]

_WIDEST_BYTES = 2**16
_ERRORS = {
    name: kind
    for name, kind in vars(errors).items()
    if isinstance(kind, type) and issubclass(kind, errors.Error)
}


def to_message(kind: type[Sent], value: object) -> Sent:
    """A dataclass as a message whose fields have the same names."""
    return kind(**msgspec.to_builtins(value, builtin_types=[bytes]))


def from_message(kind: type[Value], message: Message) -> Value:
    """The reverse of `to_message`."""
    return msgspec.convert(_fields(message), kind, builtin_types=[bytes])


def _fields(message: Message) -> dict[str, object]:
    return {name: read(getattr(message, name)) for name, read in _readers(message.DESCRIPTOR)}


@functools.cache
def _readers(message: Descriptor) -> list[tuple[str, Callable[[Any], object]]]:
    def reader(field: FieldDescriptor) -> Callable[[Any], object]:
        if not field.message_type:
            return list if field.is_repeated else lambda value: value
        if field.message_type.GetOptions().map_entry:
            return dict
        return (lambda items: list(map(_fields, items))) if field.is_repeated else _fields

    return [(field.name, reader(field)) for field in message.fields]


def pack_map(map: Map) -> pb.ClusterMap:
    plain = {"nodes": list(map.nodes.values()), "partitions": map.partitions, "bands": map.bands}
    return to_message(
        pb.ClusterMap, {"cluster": map.cluster, "version": map.version, "away": map.away, **plain}
    )


def unpack_map(message: pb.ClusterMap) -> Map:
    return Map(
        message.cluster,
        message.version,
        {node.id: from_message(Node, node) for node in message.nodes},
        tuple(from_message(Partition, partition) for partition in message.partitions),
        tuple(from_message(Band, band) for band in message.bands),
        tuple(message.away),
    )


def reference(definition: Definition) -> pb.DefinitionRef:
    return pb.DefinitionRef(id=definition.id, revision=definition.revision)


def pack_definition(definition: Definition) -> pb.StoredDefinition:
    return pb.StoredDefinition(json=definition.text)


def unpack_definition(message: pb.StoredDefinition) -> Definition:
    return Definition.from_text(message.json)


def to_failure(error: errors.Error) -> Failure:
    kind = next(base for base in type(error).__mro__ if base in _ERRORS.values())
    seconds = error.seconds if isinstance(error, errors.Swamped) else 0
    return Failure(kind=kind.__name__, message=str(error), seconds=seconds)


def from_failure(failure: Failure) -> errors.Error:
    error = _ERRORS.get(failure.kind, errors.Error)(failure.message)
    if isinstance(error, errors.Swamped):
        error.seconds = failure.seconds
    return error


def to_keys(keys: Sequence[bytes]) -> Keys:
    """An array of keys. NumPy is slower at finding the width by itself."""
    return np.array(keys, f"S{max(map(len, keys), default=0) or 1}")


def pack_keys(keys: Keys) -> pb.PackedKeys:
    return pb.PackedKeys(width=keys.itemsize, packed=keys.tobytes())


def unpack_keys(message: pb.PackedKeys) -> Keys:
    packed, width = message.packed, message.width
    if not 0 < width <= _WIDEST_BYTES or len(packed) % width:
        raise errors.InvalidArgument(
            f"{len(packed)} bytes are not a column of keys {width} bytes wide"
        )
    return np.frombuffer(packed, f"S{width}")


def split_packed(packed: bytes, width: int) -> list[bytes]:
    """Cuts a column into its values, which keep their trailing zeros."""
    if len(packed) == width:
        return [packed]
    values: list[bytes] = np.frombuffer(packed, f"V{width}").tolist()
    return values
