"""Named tiers, such as {"legend": "top 100", "gold": "top 5%", "silver": "score 1000"}."""

import math
import re
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

from rankband import limits
from rankband.errors import InvalidArgument, quoted
from rankband.model.checks import encode_text
from rankband.model.scores import Decimals, Score, from_steps, to_steps
from rankband.results import Entry

_RULE = re.compile(
    r"(?P<end>top|bottom) ((?P<count>[1-9][0-9]{0,17})|(?P<percent>[0-9]{1,3}(\.[0-9]{1,9})?) ?%)"
    r"|score (?P<score>\S+)"
)


class _Tier(NamedTuple):
    name: str
    is_bottom: bool
    entries: int
    share: Fraction
    score: Score | None

    def ranks(self, total: int) -> range:
        """A share is rounded up."""
        count = self.entries or math.ceil(total * self.share)
        return range(total - count + 1, total + 1) if self.is_bottom else range(1, count + 1)


class Tiers:
    """An entry is in the first tier whose rule it meets."""

    def __init__(self, tiers: Sequence[tuple[str, str]], high: bool, decimals: Decimals) -> None:
        if len(tiers) > limits.TIERS:
            raise InvalidArgument(f"a leaderboard has at most {limits.TIERS} tiers")
        self._high = high
        self._tiers = [_parse(name, rule, decimals) for name, rule in tiers]

    def name(self, entries: Iterable[Entry | None], total: int) -> None:
        """Sets the `tier` of entries of a board of `total`."""
        if not self._tiers:
            return
        rules = [(tier.name, tier.ranks(total), tier.score) for tier in self._tiers]
        for entry in filter(None, entries):
            for name, ranks, score in rules:
                if entry.rank in ranks or (
                    score is not None
                    and (entry.score >= score if self._high else entry.score <= score)
                ):
                    entry.tier = name
                    break


def _parse(name: str, rule: str, decimals: Decimals) -> _Tier:
    encode_text(name, "a tier's name")
    match = _RULE.fullmatch(rule) if isinstance(rule, str) else None
    if not match or not 0 < Fraction(match["percent"] or 1) <= 100:
        raise InvalidArgument(
            f"tier {quoted(name)} must look like 'top 100', 'top 5%', 'bottom 6', 'bottom 20%' or "
            f"'score 1000', not {quoted(rule)}"
        )
    encode_text(rule, f"tier {quoted(name)}")
    share, score = Fraction(match["percent"] or 0) / 100, None
    if match["score"]:
        steps = to_steps(match["score"], decimals, f"the score of tier {quoted(name)}")
        score = from_steps(steps, decimals)
    return _Tier(name, match["end"] == "bottom", int(match["count"] or 0), share, score)
