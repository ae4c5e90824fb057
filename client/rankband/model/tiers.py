"""Named tiers, such as {"legend": "top 100", "gold": "top 5%", "silver": "score 1000"}."""

import math
import re
from collections.abc import Iterable, Sequence
from fractions import Fraction

from rankband import limits
from rankband.errors import InvalidArgument, quoted
from rankband.model.checks import encode_text
from rankband.model.scores import Score, from_steps, to_steps
from rankband.results import Entry

_RULE = re.compile(
    r"top (?P<rank>[1-9][0-9]{0,17})|top (?P<percent>[0-9]{1,3}(\.[0-9]{1,9})?) ?%"
    r"|score (?P<score>\S+)"
)


class Tiers:
    """An entry is in the first tier whose rule it meets."""

    def __init__(self, tiers: Sequence[tuple[str, str]], high: bool, decimals: int) -> None:
        if len(tiers) > limits.TIERS:
            raise InvalidArgument(f"a leaderboard has at most {limits.TIERS} tiers")
        self._high = high
        self._rules: list[tuple[str, int, Fraction, Score | None]] = []
        for name, rule in tiers:
            encode_text(name, "a tier's name")
            match = _RULE.fullmatch(rule) if isinstance(rule, str) else None
            if not match or not 0 < Fraction(match["percent"] or 1) <= 100:
                raise InvalidArgument(
                    f"tier {quoted(name)} must look like 'top 100', 'top 5%' or 'score 1000', "
                    f"not {quoted(rule)}"
                )
            encode_text(rule, f"tier {quoted(name)}")
            share, score = Fraction(match["percent"] or 0) / 100, None
            if match["score"]:
                steps = to_steps(match["score"], decimals, f"the score of tier {quoted(name)}")
                score = from_steps(steps, decimals)
            self._rules.append((name, int(match["rank"] or 0), share, score))

    def name(self, entries: Iterable[Entry | None], total: int) -> None:
        """Sets the `tier` of entries of a board of `total`. A share is rounded up."""
        if not self._rules:
            return
        rules = [(n, rank or math.ceil(total * share), s) for n, rank, share, s in self._rules]
        for entry in filter(None, entries):
            for name, last_rank, score in rules:
                if entry.rank <= last_rank or (
                    score is not None
                    and (entry.score >= score if self._high else entry.score <= score)
                ):
                    entry.tier = name
                    break
