"""The keys in the store and the JSON under each. docs/reference/formats.md lists them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import msgspec

from rankband.errors import Error, InvalidArgument, quoted
from rankband.model.boards import leaderboard_prefix
from rankband.model.definition import Definition
from rankband.model.map import Band, Node, Partition
from rankband.results import Role, State
from rankband_coordinator.metadata.import_records import Imports
from rankband_coordinator.metadata.store import Item

_RANGES = {
    "tolerance": (1.05, 10),
    "most_steps": (1, 16),
    "period_seconds": (1, 86_400),
    "fullest": (0.1, 1),
}
FORMAT = 2
CLUSTER = "cluster"
COORDINATOR = "coordinator"
CATALOG = "catalog"  # Written with every change to a leaderboard, so its revision covers them all.
BAND_IDS = "band-ids"
POLICY = "steering"
JOURNAL = "journal"
RESTORE = "restore"  # Written and deleted only together with the catalog.
TOKEN_IDS = "token-ids"  # Written with every change to a token.
MERGING = "merging"  # Written whenever a merge begins or ends.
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
MERGES = "merges/"


@dataclass(frozen=True)
class Tuning:
    """The planner's settings. They are kept in the store, so every coordinator has the same."""

    paused: bool = False  # Drains, pins and repairs go on regardless.
    period_seconds: int | float = 15  # Between the end of one round's steps and the next round.
    most_steps: int = 8  # In one round.
    tolerance: int | float = 1.12  # A node with more than this times the mean is relieved.
    fullest: int | float = 0.8  # The share of a node's memory that may be planned for.
    most_entries: int = 32_000_000  # A larger band is split.
    most_writes: int | float = 100_000  # A band in which more keys change each second is split.
    most_reads: int | float = 60_000  # Rows a second for each replica. A hotter band gets another.
    least_entries: int = 200_000  # A smaller band is not split just to even out entries.
    least_load: int | float = (
        2_000  # Rows a second. Below this mean for each node, load is ignored.
    )

    def changed(self, changes: Mapping[str, Any]) -> Self:
        kinds: dict[str, Any] = {field.name: field.type for field in fields(self)}
        for name, value in changes.items():
            if name not in kinds:
                raise InvalidArgument(f"unknown setting {quoted(name)}; use {', '.join(kinds)}")
            lowest, highest = _RANGES.get(name, (1, 10**12))
            if kinds[name] is bool:
                if not isinstance(value, bool):
                    raise InvalidArgument(f"{name} must be true or false, not {quoted(value)}")
            elif (
                isinstance(value, bool)
                or not isinstance(value, kinds[name])
                or not lowest <= value <= highest
            ):
                number = "a whole number" if kinds[name] is int else "a number"
                raise InvalidArgument(
                    f"{name} must be {number} from {lowest} to {highest:,}, not {quoted(value)}"
                )
        return replace(self, **changes)


@dataclass(frozen=True)
class Cluster:
    """Its id and partitions are settled for good."""

    id: str
    partitions: int
    replicas: int  # The promises go by this number. It rises only once the copies exist.
    wanted: int = 0  # The number that an operator has asked for, until it is reached.
    grows: bool = False  # Nobody chose the number, so it follows the nodes up to 3.
    forces: int = 0  # How many times an operator has forced a partition, and accepted a loss.

    @property
    def least_in_sync(self) -> int:
        return min(2, self.replicas)


@dataclass(frozen=True)
class Holder:
    """A running process: the value of a key that vanishes with its lease."""

    node: str
    lease: int
    leaving: bool = False  # The node is stopping, and waits for others to take over.
    writes_format: int = field(default=1, compare=False)  # The format of the node's records.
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
    expires_us: int = 0  # 0 if it does not.
    rate: int = 0  # Rows a second on each node, or 0 for any number.

    def has_expired(self, now_us: int) -> bool:
        return 0 < self.expires_us <= now_us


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
        """The nodes that the step cannot finish without."""
        after = self.relocation.after if self.relocation else ()
        return [*after, *(node for band in self.new for node in band.nodes)]


@dataclass(frozen=True)
class Drain:
    node: str
    removed: bool = False  # The node is to stop, and leave the map.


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
class PlacementPolicy:
    """All that operators have told the planner."""

    tuning: Tuning = field(default_factory=Tuning)
    drains: tuple[Drain, ...] = ()
    pins: tuple[Pin, ...] = ()


@dataclass(frozen=True)
class SigningKeys:
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)  # By key id.


@dataclass(frozen=True)
class RollbackJob:
    """A rollback as it is stored, so that any coordinator can go on with it."""

    id: str
    leaderboard: int
    since_us: int  # Submits received from this time,
    until_us: int  # and before this one.
    players: Sequence[str] | None = None
    match_id: str | None = None
    scope: Mapping[str, str] = field(default_factory=dict)
    min_steps: int | None = None
    max_steps: int | None = None
    amend: bool = False
    by: str = ""
    reason: str = ""
    state: State = "running"
    time_us: int = 0
    submits: int = 0
    refused: int = 0
    oldest_us: int = 0  # When the first of its submits was received.
    final_periods: Sequence[str] = ()
    later_states: Sequence[tuple[int, State]] = ()  # Each after "running", with when it began.

    def entering(self, state: State, now_us: int) -> Self:
        return replace(self, state=state, later_states=(*self.later_states, (now_us, state)))


@dataclass(frozen=True)
class Erasure:
    id: str
    player: str = field(repr=False)
    by: str = ""
    reason: str = ""
    due_us: int = 0  # When the player is to be scrubbed out of the files.
    stage: str = "hiding"
    # The partition has had no row of the player since this position.
    partition: int = 0
    position: int = 0


@dataclass(frozen=True)
class Merge:
    """Once it has ended it names nobody."""

    id: str
    leaderboard: int
    player: str = field(default="", repr=False)
    into: str = field(default="", repr=False)
    by: str = ""
    reason: str = ""
    time_us: int = 0  # Of its end.
    outcome: bool | str = False  # Whether it changed anything, or why it was refused.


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
    | PlacementPolicy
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
    | Merge
    | Restore
)


def encode(record: Record) -> bytes:
    return json.dumps({"format": FORMAT, **_plain(record)}).encode()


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
        record: Record = _typed(_KINDS[folder + slash], value)
    except (ValueError, KeyError, TypeError, AttributeError, msgspec.ValidationError):
        raise Error(f"the map's record {key!r} was not written by rankband") from None
    return record


def _plain(record: Record) -> dict[str, Any]:
    if isinstance(record, Definition):
        return record.to_json()
    value: dict[str, Any] = msgspec.to_builtins(record, builtin_types=[bytes])
    for band in [value] if isinstance(record, Band) else value.get("new", ()):
        band.update(start=band["start"].hex(), end=band["end"].hex(), held=band.pop("manual"))
    return value


def _typed(kind: type[Record], value: dict[str, Any]) -> Any:
    """The reverse of `_plain`."""
    if kind is Definition:
        return Definition.from_json(value)
    for band in [value] if kind is Band else value.get("new", ()):
        start, end = bytes.fromhex(band["start"]), bytes.fromhex(band["end"])
        band.update(start=start, end=end, manual=band["held"])
    return msgspec.convert(value, kind)


_KINDS: dict[str, type[Record]] = {
    CLUSTER: Cluster,
    COORDINATOR: Holder,
    LIVE: Holder,
    CATALOG: Counter,
    BAND_IDS: Counter,
    TOKEN_IDS: Counter,
    TOKENS: Token,
    POLICY: PlacementPolicy,
    JOURNAL: Journal,
    RESTORE: Restore,
    SIGNING: SigningKeys,
    IMPORTS: Imports,
    ROLLBACKS: RollbackJob,
    ERASURES: Erasure,
    MERGING: Counter,
    MERGES: Merge,
    NODES: Node,
    PARTITIONS: Partition,
    BANDS: Band,
    STEPS: Step,
    LEADERBOARDS: Definition,
}
