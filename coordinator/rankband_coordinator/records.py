"""The keys in the store and the JSON under each. docs/formats.md lists them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from rankband.access import Role
from rankband.boards import leaderboard_prefix
from rankband.definition import Definition
from rankband.errors import Error
from rankband.map import Band, Node, Partition
from rankband.rollbacks import RollbackJob
from rankband_coordinator.import_records import Imports
from rankband_coordinator.store import Item
from rankband_coordinator.tuning import Tuning

FORMAT = 2

CLUSTER = "cluster"
COORDINATOR = "coordinator"
CATALOG = "catalog"  # Written with every change to a leaderboard, so its revision covers them all.
BAND_IDS = "band-ids"
STEERING = "steering"
JOURNAL = "journal"
RESTORE = "restore"  # Written and deleted only together with the catalog.
TOKEN_IDS = "token-ids"  # Written with every change to a token.
TOKENS = "tokens/"
NODES = "nodes/"
LIVE = "live/"
PARTITIONS = "partitions/"
BANDS = "bands/"
STEPS = "steps/"
LEADERBOARDS = "leaderboards/"
SIGNING = "signing/"
IMPORTS = "imports/"
ROLLBACKS = "rollbacks/"
ERASURES = "erasures/"


@dataclass(frozen=True)
class Cluster:
    """Its id and partitions are settled for good."""

    id: str
    partitions: int
    replicas: int  # The promises go by this number. It rises only once the copies exist.
    wanted: int = 0  # The number that an operator has asked for, until it is reached.
    grows: bool = False  # Nobody chose the number, so it follows the nodes up to 3.

    @property
    def least_in_sync(self) -> int:
        return min(2, self.replicas)


@dataclass(frozen=True)
class Holder:
    """A running process: the value of a key that vanishes with its lease."""

    node: str
    lease: int
    leaving: bool = False  # It has been told to stop, and waits for others to take over.
    writes_format: int = field(default=1, compare=False)  # That of its release's records.
    # What it has run short of.
    memory_full: bool = field(default=False, compare=False)
    disk_full: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class Counter:
    next_id: int = 1


@dataclass(frozen=True)
class Token:
    id: int  # Never reused, though its name may be.
    name: str
    role: Role
    leaderboards: Sequence[str]  # Empty if it is not limited to some.
    digest: str = field(repr=False)
    created_us: int


@dataclass(frozen=True)
class Relocation:
    """A partition's change of nodes. While it lasts, the partition is on those of both lists."""

    partition: int
    before: tuple[str, ...]
    after: tuple[str, ...]

    @property
    def added(self) -> tuple[str, ...]:
        return tuple(node for node in self.after if node not in self.before)


@dataclass(frozen=True)
class Step:
    """Bands that are being built to replace others over the same range, or a relocation."""

    id: int
    old: tuple[int, ...]
    new: tuple[Band, ...]
    reason: str
    relocation: Relocation | None = None

    @property
    def nodes(self) -> list[str]:
        """Those that it cannot finish without."""
        after = self.relocation.after if self.relocation else ()
        return [*after, *(node for band in self.new for node in band.nodes)]

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "new": [band.to_json() for band in self.new]}

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        new, move = tuple(map(Band.from_json, value["new"])), value["relocation"]
        relocation = move and Relocation(
            move["partition"], tuple(move["before"]), tuple(move["after"])
        )
        return cls(value["id"], tuple(value["old"]), new, value["reason"], relocation)


@dataclass(frozen=True)
class Drain:
    node: str
    removed: bool = False  # It is to stop, and be forgotten.


@dataclass(frozen=True)
class Pin:
    """A leaderboard's bands may be only on nodes with a label."""

    leaderboard: int
    label: str
    exclusive: bool  # And bands that are not pinned may not be on them.

    @property
    def start(self) -> bytes:
        return leaderboard_prefix(self.leaderboard)

    @property
    def end(self) -> bytes:
        return leaderboard_prefix(self.leaderboard + 1)


@dataclass(frozen=True)
class Steering:
    """All that operators have told the planner."""

    tuning: Tuning = field(default_factory=Tuning)
    drains: tuple[Drain, ...] = ()
    pins: tuple[Pin, ...] = ()

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        drains, pins = (Drain(**d) for d in value["drains"]), (Pin(**p) for p in value["pins"])
        return cls(Tuning(**value["tuning"]), tuple(drains), tuple(pins))


@dataclass(frozen=True)
class SigningKeys:
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)  # By key id.


@dataclass(frozen=True)
class Erasure:
    id: str
    player: str = field(repr=False)
    by: str = ""
    reason: str = ""
    due_us: int = 0  # When she is to be scrubbed out of the files.
    stage: str = "hiding"
    # Her partition has had no row of hers since this position.
    partition: int = 0
    position: int = 0


@dataclass(frozen=True)
class Restore:
    backup: str  # Its id.


@dataclass(frozen=True)
class Journal:
    lines: Sequence[tuple[int, str]] = ()  # Microseconds since 1970, and what happened.
    cancelled: Sequence[int] = ()  # Steps that whoever waits for them must not begin again.
    undone: Sequence[int] = ()  # Steps that a failure ended.


Record = (
    Cluster
    | Holder
    | Counter
    | Token
    | Steering
    | Journal
    | Step
    | Node
    | Partition
    | Band
    | Definition
    | SigningKeys
    | Imports
    | RollbackJob
    | Erasure
    | Restore
)


def encode(record: Record) -> bytes:
    value = record.to_json() if isinstance(record, Step | Band | Definition) else asdict(record)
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
    TOKEN_IDS: lambda value: Counter(**value),
    TOKENS: lambda value: Token(**value),
    STEERING: Steering.from_json,
    JOURNAL: lambda value: Journal(**value),
    RESTORE: lambda value: Restore(**value),
    SIGNING: lambda value: SigningKeys(**value),
    IMPORTS: Imports.from_json,
    ROLLBACKS: RollbackJob.from_json,
    ERASURES: lambda value: Erasure(**value),
    NODES: Node.from_json,
    PARTITIONS: Partition.from_json,
    BANDS: Band.from_json,
    STEPS: Step.from_json,
    LEADERBOARDS: Definition.from_json,
}
