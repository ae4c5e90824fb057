"""Comparing the digests of every copy, all taken at one cut. A pure function."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from rankband.errors import quoted
from rankband.model.boards import leaderboard_prefix
from rankband.model.periods import LEADERBOARD_BYTES
from rankband_coordinator.metadata.state import ClusterState

# A number of rows and the sum of their hashes. Digests add up as the rows do.
Digest = Sequence[int]
_MODULUS = 2**64


@dataclass(frozen=True)
class LedgerDigest:
    tables: Mapping[str, Digest]
    slices: Sequence[Digest]  # Of its entries as keys, from each bound to the next.


@dataclass(frozen=True)
class Difference:
    kind: str  # "partition" or "band".
    id: int
    node: str
    what: str
    tied: bool = False  # No majority says so: the copy that is named may be the good one.


def slice_bounds(state: ClusterState) -> list[bytes]:
    """Each slice lies in one band and one leaderboard, so a difference can name both."""
    leaderboards = map(leaderboard_prefix, state.catalog.by_id)
    return sorted({*(band.start for band in state.bands), *leaderboards})


def compare(
    state: ClusterState,
    ledgers: Mapping[int, Mapping[str, LedgerDigest]],
    bands: Mapping[tuple[int, str], Sequence[Digest]],
) -> Iterator[Difference]:
    """`ledgers` is by partition and node, and `bands` by band id and node."""
    truths = []
    for number, copies in ledgers.items():
        # Most copies decide what is true. Between equals, the primary does.
        primary, digests = state.partitions[number].primary, list(copies.values())
        witness = max(copies, key=lambda node: (digests.count(copies[node]), node == primary))
        truths.append(truth := copies[witness])
        for node, digest in copies.items():
            for table in (t for t in truth.tables if digest.tables[t] != truth.tables[t]):
                how = _how(
                    digest.tables[table], truth.tables[table], "rows", state.name_of(witness)
                )
                what = f"partition {number} on {state.name_of(node)} differs in its {table}: {how}"
                tied = 2 * digests.count(truth) <= len(digests)
                yield Difference("partition", number, node, what, tied)

    by_id = {band.id: band for band in state.bands}
    for index, start in enumerate(slice_bounds(state)):
        ledger = [
            sum(t.slices[index][0] for t in truths),
            sum(t.slices[index][1] for t in truths) % _MODULUS,
        ]
        definition = state.catalog.by_id.get(int.from_bytes(start[:LEADERBOARD_BYTES]))
        for (band_id, node), slices in bands.items():
            expected = ledger if by_id[band_id].start <= start < by_id[band_id].end else [0, 0]
            if list(slices[index]) != expected:
                where = f"leaderboard {quoted(definition.name)}" if definition else "no leaderboard"
                how = _how(slices[index], expected, "entries", "the ledger")
                yield Difference(
                    "band",
                    band_id,
                    node,
                    f"band {band_id} on {state.name_of(node)} differs in {where}: {how}",
                )


def _how(found: Digest, expected: Digest, rows: str, witness: str) -> str:
    if found[0] == expected[0]:
        return f"some of its {found[0]:,} {rows} are not as {witness} has them"
    return f"it has {found[0]:,} {rows} where {witness} has {expected[0]:,}"
