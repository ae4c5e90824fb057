"""The row in which a spreadsheet adds up those above it."""

from collections.abc import Sequence

from rankband.errors import InvalidArgument, quoted
from rankband_ops.files.table import BadRow, Block

_LABELS = {"total", "totals", "total:", "grand total", "sum"}


class Totals:
    """Takes a file's checked blocks in order."""

    def __init__(self, player_column: str) -> None:
        self._column = player_column
        self._steps = self._scoring_rows = 0

    def among(self, block: Block) -> list[BadRow]:
        players, scores = block.columns[:2]
        if _LABELS.isdisjoint(map(str.lower, players)):
            self._add(scores)
            return []
        found = []
        for number, player, steps in zip(block.numbers, players, scores, strict=True):
            if steps == self._steps and self._scoring_rows > 1 and player.lower() in _LABELS:
                error = InvalidArgument(
                    f"{quoted(player)} is the sum of the rows above it; if that is a player, pass "
                    "--no-totals-row"
                )
                found.append(BadRow(number, error, self._column))
            else:
                self._add([steps])
        return found

    def _add(self, scores: Sequence[int]) -> None:
        self._steps += sum(scores)
        self._scoring_rows += len(scores) - scores.count(0)
