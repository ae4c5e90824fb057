"""The erasures that are under way, kept so that a change of one need not look at the others."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Self

from rankband_coordinator.records import Erasure


@dataclass(frozen=True)
class ErasureIndex:
    by_player: Mapping[str, Erasure] = field(default_factory=dict)
    _by_stage: Mapping[str, Mapping[str, Erasure]] = field(default_factory=dict)  # And by id.

    def __iter__(self) -> Iterator[Erasure]:
        return (each for stage in self._by_stage.values() for each in stage.values())

    def __len__(self) -> int:
        return sum(map(len, self._by_stage.values()))

    def at(self, stage: str) -> Collection[Erasure]:
        return self._by_stage.get(stage, {}).values()

    def changed(self, replaced: Iterable[object], stored: Iterable[object]) -> Self:
        """Both are records, of any kind."""
        gone = [each for each in replaced if isinstance(each, Erasure)]
        come = [each for each in stored if isinstance(each, Erasure)]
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
