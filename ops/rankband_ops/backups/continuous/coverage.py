"""Which moments a continuous backup can restore, and what it may drop."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from rankband.errors import NotFound
from rankband.model.times import moment_text
from rankband_ops.backups.continuous.folder import Base, ContinuousFolder, Generation


@dataclass(frozen=True)
class Stretch:
    """A generation that has a base. Every moment from that base to the last log is in it."""

    generation: Generation
    bases: Sequence[Base]
    last_log: int
    end_us: int

    @property
    def start_us(self) -> int:
        return self.bases[0].time_us

    def base_at(self, time_us: int) -> Base:
        return [base for base in self.bases if base.time_us <= time_us][-1]


def stretches_in(folder: ContinuousFolder, *, skips_damaged: bool = False) -> list[Stretch]:
    """The oldest first. Blocks."""
    found = []
    for generation in folder.generations():
        if bases := generation.bases(skips_damaged=skips_damaged):
            last = max(generation.last_log(), bases[-1].first_log)
            found.append(Stretch(generation, bases, last, generation.log(last).time_us))
    return found


def stretch_with(stretches: Sequence[Stretch], time_us: int) -> Stretch:
    """Never one that only comes near."""
    for stretch in reversed(stretches):
        if stretch.start_us <= time_us <= stretch.end_us:
            return stretch
    lacks = f"the backup does not have {moment_text(time_us)}"
    for before, after in pairwise(stretches):
        if before.end_us < time_us < after.start_us:
            raise NotFound(
                f"{lacks}: it has a gap after {moment_text(before.end_us)}, "
                f"and goes on at {moment_text(after.start_us)}"
            )
    if time_us < stretches[0].start_us:
        raise NotFound(f"{lacks}: it begins at {moment_text(stretches[0].start_us)}")
    raise NotFound(f"{lacks}: it ends at {moment_text(stretches[-1].end_us)}")


def gaps_in(folder: ContinuousFolder, stretches: Sequence[Stretch]) -> Iterator[str]:
    """A sentence for each. Blocks."""
    for before, after in pairwise(stretches):
        start, end = moment_text(before.end_us), moment_text(after.start_us)
        yield f"no moment between {start} and {end} can be restored"
    if folder.generations()[-1].number > stretches[-1].generation.number:
        start = moment_text(stretches[-1].end_us)
        yield f"the logs have a gap after {start}, and no base has followed it yet"


def drop_before(folder: ContinuousFolder, time_us: int) -> None:
    """Removes what no restore to this moment or a later one needs. The last base stays. Blocks."""
    stretches = stretches_in(folder, skips_damaged=True)
    if not (kept := [each for each in stretches if each.end_us >= time_us] or stretches[-1:]):
        return
    first = kept[0]
    for generation in folder.generations():
        if generation.number < first.generation.number:
            generation.remove()
    first.generation.remove_before(first.base_at(max(time_us, first.start_us)).first_log)
