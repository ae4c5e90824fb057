"""Everything in the store, as one immutable value."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self, TypeVar

from rankband.model.definition import Definition
from rankband.model.map import Band, Map, Node, Partition
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.definitions import Definitions
from rankband_coordinator.metadata.import_records import Imports
from rankband_coordinator.metadata.store import ABSENT, Update

Kind = TypeVar("Kind", bound=records.Record)
_NO_RECORD = None, ABSENT
# What is costly to work out from one folder, and so is handed on while that stays the same.
_MADE_FROM = {
    records.TOKENS: ("tokens", "tokens_by_id"),
    records.PARTITIONS: ("partitions",),
    records.BANDS: ("bands",),
    records.ROLLBACKS: ("rollbacks", "unfinished_rollbacks"),
    records.ERASURES: ("erased_ids",),
    records.MERGES: ("merges", "unfinished_merges"),
}


@dataclass(frozen=True)
class ErasureIndex:
    """The erasures under way, kept so that a change of one need not look at the others."""

    by_player: Mapping[str, records.Erasure] = field(default_factory=dict)
    _by_stage: Mapping[str, Mapping[str, records.Erasure]] = field(
        default_factory=dict
    )  # And by id.

    def __iter__(self) -> Iterator[records.Erasure]:
        return (each for stage in self._by_stage.values() for each in stage.values())

    def __len__(self) -> int:
        return sum(map(len, self._by_stage.values()))

    def at(self, stage: str) -> Collection[records.Erasure]:
        return self._by_stage.get(stage, {}).values()

    def changed(self, replaced: Iterable[object], stored: Iterable[object]) -> Self:
        """Both are records, of any kind."""
        gone = [each for each in replaced if isinstance(each, records.Erasure)]
        come = [each for each in stored if isinstance(each, records.Erasure)]
        by_stage = defaultdict(dict, {name: dict(each) for name, each in self._by_stage.items()})
        for old in gone:
            by_stage[old.stage].pop(old.id, None)
        for new in come:
            by_stage[new.stage][new.id] = new
        by_player = dict(self.by_player)
        if {old.player for old in gone} - {new.player for new in come}:
            # One has ended, and two that began at once may name the same player.
            by_player, come = {}, [each for stage in by_stage.values() for each in stage.values()]
        by_player.update({new.player: new for new in come if new.player})
        return type(self)(by_player, by_stage)


@dataclass(frozen=True)
class Catalog:
    """The leaderboards that exist."""

    revision: int = ABSENT
    next_id: int = 1  # A lower id that is not in `by_id` has been deleted.
    by_id: Definitions = field(default_factory=Definitions)
    # In a ledger that has logged only some pieces of an edit: the revision that they are from.
    toward: int = 0

    @cached_property
    def by_name(self) -> Mapping[str, Definition]:
        return {definition.name: definition for definition in self.by_id.all()}

    def _after(self, revision: int, next_id: int, named: Mapping[str, Definition | None]) -> Self:
        """None stands for a leaderboard that was deleted."""
        by_name = dict(self.by_name)
        replaced = {by_name.pop(name).id for name in named if name in by_name and not named[name]}
        defined = {name: new for name, new in named.items() if new}
        replaced |= {by_name[name].id for name in defined if name in by_name}
        by_id = self.by_id.changed(defined.values(), replaced - {d.id for d in defined.values()})
        after = type(self)(revision, next_id, by_id)
        by_name.update(defined)
        vars(after)["by_name"] = by_name
        return after


@dataclass(frozen=True)
class ClusterState:
    revision: int = 0
    # Each record with its revision, by folder and key. States share the folders that are equal.
    _folders: Mapping[str, Mapping[str, tuple[records.Record | None, int]]] = field(
        default_factory=dict
    )
    catalog: Catalog = field(default_factory=Catalog)  # The same object until it changes.
    erasures: ErasureIndex = field(default_factory=ErasureIndex)

    def updated(self, update: Update) -> Self:
        changed: dict[str, dict[str, tuple[records.Record | None, int]]] = {}
        named: dict[str, Definition | None] = {}
        for key, item in update.items.items():
            if (folder := _folder_of(key)) not in changed:
                changed[folder] = dict(self._folders.get(folder, {}))
            record = records.decode(key, item) if item else None
            if folder == records.LEADERBOARDS:
                record = record.shared() if isinstance(record, Definition) else None
                named[key.removeprefix(folder)] = record
            if item:
                changed[folder][key] = record, item.revision
            else:
                changed[folder].pop(key, None)
        folders, catalog = {**self._folders, **changed}, self.catalog
        if named or records.CATALOG in update.items:
            counter, revision = folders.get("", {}).get(records.CATALOG, _NO_RECORD)
            next_id = (
                counter if isinstance(counter, records.Counter) else records.Counter()
            ).next_id
            catalog = catalog._after(revision, next_id, named)
        erasures = self.erasures
        if records.ERASURES in changed:
            now = changed[records.ERASURES]
            erasures = erasures.changed(
                (self._find(key)[0] for key in update.items),
                (now[key][0] for key in update.items if key in now),
            )
        state, known = type(self)(update.revision, folders, catalog, erasures), vars(self)
        for folder in _MADE_FROM.keys() - changed.keys():
            vars(state).update({name: known[name] for name in _MADE_FROM[folder] if name in known})
        return state

    def revisions(self, *keys: str) -> dict[str, int]:
        """For a transaction that must land only if these keys are still as they are here."""
        return {key: self._find(key)[1] for key in keys}

    def written_after(self, revision: int, folder: str) -> list[tuple[int, str, records.Record]]:
        """The revision, key and record of each in a folder that has changed since."""
        found = self._folders.get(folder, {}).items()
        return [(at, key, record) for key, (record, at) in found if at > revision and record]

    def _find(self, key: str) -> tuple[records.Record | None, int]:
        return self._folders.get(_folder_of(key), {}).get(key, _NO_RECORD)

    def _one(self, key: str, kind: type[Kind]) -> Kind | None:
        record, _ = self._find(key)
        return record if isinstance(record, kind) else None

    def _all(self, folder: str, kind: type[Kind]) -> list[Kind]:
        found = self._folders.get(folder, {}).values()
        return [record for record, _ in found if isinstance(record, kind)]

    @cached_property
    def cluster(self) -> records.Cluster | None:
        return self._one(records.CLUSTER, records.Cluster)

    @property
    def coordinator(self) -> records.Holder | None:
        return self._one(records.COORDINATOR, records.Holder)

    @property
    def next_band_id(self) -> int:
        return (self._one(records.BAND_IDS, records.Counter) or records.Counter()).next_id

    @property
    def next_token_id(self) -> int:
        return (self._one(records.TOKEN_IDS, records.Counter) or records.Counter()).next_id

    @cached_property
    def tokens(self) -> Mapping[str, records.Token]:
        """By the digest of their secrets."""
        return {token.digest: token for token in self._all(records.TOKENS, records.Token)}

    @cached_property
    def tokens_by_id(self) -> Mapping[int, records.Token]:
        return {token.id: token for token in self.tokens.values()}

    @cached_property
    def nodes_by_address(self) -> Mapping[str, Node]:
        """By the address for clients. Of nodes that have had the same one, the live one counts."""
        nodes = sorted(self.nodes.values(), key=lambda node: node.id in self.live)
        return {node.address: node for node in nodes}

    @cached_property
    def policy(self) -> records.PlacementPolicy:
        return self._one(records.POLICY, records.PlacementPolicy) or records.PlacementPolicy()

    @property
    def journal(self) -> records.Journal:
        return self._one(records.JOURNAL, records.Journal) or records.Journal()

    @property
    def restoring(self) -> str:
        """The id of the backup whose restore has begun and not ended, if any."""
        return (self._one(records.RESTORE, records.Restore) or records.Restore("")).backup

    @property
    def tuning(self) -> records.Tuning:
        return self.policy.tuning

    @cached_property
    def drains(self) -> tuple[str, ...]:
        return tuple(drain.node for drain in self.policy.drains)

    def is_removed(self, node_id: str) -> bool:
        return records.Drain(node_id, removed=True) in self.policy.drains

    @cached_property
    def pins(self) -> tuple[records.Pin, ...]:
        return tuple(pin for pin in self.policy.pins if pin.leaderboard in self.catalog.by_id)

    @cached_property
    def hosts(self) -> tuple[str, ...]:
        """The nodes that may be given copies."""
        return tuple(node for node in self.staying if node not in self.drains)

    @cached_property
    def nodes(self) -> Mapping[str, Node]:
        """Every node that is live, or holds something, or was lost only lately."""
        return {
            node.id: node for node in sorted(self._all(records.NODES, Node), key=lambda n: n.id)
        }

    @cached_property
    def holders(self) -> list[records.Holder]:
        return self._all(records.LIVE, records.Holder)

    @cached_property
    def short_nodes(self) -> list[records.Holder]:
        """The nodes whose memory or disk is full."""
        return [holder for holder in self.holders if holder.memory_full or holder.disk_full]

    @cached_property
    def live(self) -> tuple[str, ...]:
        """The nodes whose lease has not lapsed."""
        return tuple(sorted(holder.node for holder in self.holders if holder.node in self.nodes))

    @cached_property
    def staying(self) -> tuple[str, ...]:
        """The live nodes that are not stopping."""
        leaving = {holder.node for holder in self.holders if holder.leaving}
        return tuple(node for node in self.live if node not in leaving)

    def name_of(self, node_id: str) -> str:
        """What an operator knows a node by."""
        return f"node {(node_id in self.nodes and self.nodes[node_id].address) or node_id}"

    @cached_property
    def partitions(self) -> Mapping[int, Partition]:
        found = sorted(self._all(records.PARTITIONS, Partition), key=lambda p: p.number)
        return {partition.number: partition for partition in found}

    @cached_property
    def bands(self) -> tuple[Band, ...]:
        return tuple(sorted(self._all(records.BANDS, Band), key=lambda band: band.start))

    @cached_property
    def steps(self) -> tuple[records.Step, ...]:
        return tuple(sorted(self._all(records.STEPS, records.Step), key=lambda step: step.id))

    @cached_property
    def all_bands(self) -> tuple[Band, ...]:
        """The bands of the map, and those that are being built."""
        return (*self.bands, *(band for step in self.steps for band in step.new))

    def secrets_of(self, leaderboard: int) -> Mapping[str, str]:
        return (
            self._one(f"{records.SIGNING}{leaderboard}", records.SigningKeys)
            or records.SigningKeys()
        ).secrets

    def imports_of(self, leaderboard: int) -> Imports:
        return self._one(f"{records.IMPORTS}{leaderboard}", Imports) or Imports()

    @cached_property
    def rollbacks(self) -> Mapping[str, records.RollbackJob]:
        """By id, the oldest first."""
        jobs = sorted(
            self._all(records.ROLLBACKS, records.RollbackJob), key=lambda j: (j.time_us, j.id)
        )
        return {job.id: job for job in jobs}

    @cached_property
    def unfinished_rollbacks(self) -> Sequence[records.RollbackJob]:
        return [job for job in self.rollbacks.values() if job.state in ("running", "undoing")]

    @cached_property
    def merges(self) -> Mapping[str, records.Merge]:
        return {merge.id: merge for merge in self._all(records.MERGES, records.Merge)}

    @cached_property
    def unfinished_merges(self) -> Sequence[records.Merge]:
        return [merge for merge in self.merges.values() if merge.player]

    def erasure(self, id_: str) -> records.Erasure | None:
        return self._one(records.ERASURES + id_, records.Erasure)

    @property
    def erasing(self) -> Mapping[str, records.Erasure]:
        return self.erasures.by_player

    @cached_property
    def erased_ids(self) -> frozenset[bytes]:
        return frozenset(map(str.encode, self.erasing))

    def erased_in(self, definition: Definition) -> frozenset[bytes]:
        """A team is no player, even if it has the id of one."""
        return frozenset() if definition.teams else self.erased_ids

    @cached_property
    def map(self) -> Map | None:
        """None until the cluster has been created and the coordinator has placed all of it."""
        cluster = self.cluster
        if not cluster or len(self.partitions) < cluster.partitions or not self.bands:
            return None
        partitions = tuple(self.partitions.values())
        away = tuple(node for node in self.nodes if node not in self.staying)
        return Map(cluster.id, self.revision, self.nodes, partitions, self.bands, away)


def _folder_of(key: str) -> str:
    """With its slash. Empty for a key that is in none."""
    return key[: key.find("/") + 1]
