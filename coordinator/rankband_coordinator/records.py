"""The keys in the store and the JSON under each. docs/formats.md lists them."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

from rankband.definition import Definition
from rankband.errors import Error
from rankband.map import Band, Node, Partition
from rankband_coordinator.store import Item

FORMAT = 1

CLUSTER = "cluster"
COORDINATOR = "coordinator"
CATALOG = "catalog"  # Written with every change to a leaderboard, so its revision covers them all.
BAND_IDS = "band-ids"
NODES = "nodes/"
LIVE = "live/"
PARTITIONS = "partitions/"
BANDS = "bands/"
STEPS = "steps/"
LEADERBOARDS = "leaderboards/"


@dataclass(frozen=True)
class Cluster:
    """What `cluster init` settles for good."""

    id: str
    partitions: int
    replicas: int

    @property
    def least_in_sync(self) -> int:
        return min(2, self.replicas)


@dataclass(frozen=True)
class Holder:
    """A running process: the value of a key that vanishes with its lease."""

    node: str
    lease: int
    leaving: bool = False  # It has been told to stop, and waits for others to take over.


@dataclass(frozen=True)
class Counter:
    next_id: int = 1


@dataclass(frozen=True)
class Step:
    """Bands that are being built to replace others, which cover the same range."""

    id: int
    old: tuple[int, ...]
    new: tuple[Band, ...]
    reason: str

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "new": [band.to_json() for band in self.new]}

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        new = tuple(map(Band.from_json, value["new"]))
        return cls(value["id"], tuple(value["old"]), new, value["reason"])


Record = Cluster | Holder | Counter | Step | Node | Partition | Band | Definition


def encode(record: Record) -> bytes:
    value = asdict(record) if isinstance(record, Cluster | Holder | Counter) else record.to_json()
    return json.dumps({"format": FORMAT, **value}).encode()


def decode(key: str, item: Item) -> Record:
    try:
        value = json.loads(item.value)
        if (found := value.pop("format")) > FORMAT:
            raise Error(
                f"the map's record {key!r} has format {found}; this release reads up to {FORMAT}"
            )
        folder, slash, _ = key.partition("/")
        if folder + slash == LEADERBOARDS:
            value["revision"] = item.revision
        record: Record = _DECODERS[folder + slash](value)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Error(f"the map's record {key!r} was not written by rankband") from None
    return record


_DECODERS: dict[str, Any] = {
    CLUSTER: lambda value: Cluster(**value),
    COORDINATOR: lambda value: Holder(**value),
    LIVE: lambda value: Holder(**value),
    CATALOG: lambda value: Counter(**value),
    BAND_IDS: lambda value: Counter(**value),
    NODES: Node.from_json,
    PARTITIONS: Partition.from_json,
    BANDS: Band.from_json,
    STEPS: Step.from_json,
    LEADERBOARDS: Definition.from_json,
}
