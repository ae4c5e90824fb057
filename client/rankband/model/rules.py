"""Fair-play rules, such as {"impossible": "reject score > 100000", "leap": "hold jump > 5000"}."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from rankband import limits
from rankband.errors import InvalidArgument, quoted
from rankband.model.checks import encode_text
from rankband.model.scores import FLOAT, Decimals, from_steps, to_steps
from rankband.model.times import SECOND_US, parse_duration

# What a receipt names when it is not a rule of the definition that refused the submit.
BANNED, ERASED, SIGNATURE, MAX_ATTEMPTS = BUILT_IN = "ban", "erase", "signature", "max_attempts"

_RULE = re.compile(r"(reject|hold) +(score *[<>]|jump *>|rate *>|outlier *>) *(\S+)")
_RATE = re.compile(r"([1-9][0-9]{0,8})/(\S+)")
_FACTOR = re.compile(r"[0-9]{1,6}(\.[0-9]{1,6})?")


@dataclass(frozen=True)
class Rule:
    name: str
    text: str
    holds: bool  # Otherwise the rule rejects.
    test: str  # "score>", "score<", "jump>", "rate>" or "outlier>".
    limit: int | Fraction  # A `size_of` a score, submits, or spreads of the board.
    span_us: int = 0  # For a rate.


def parse_rules(rules: Sequence[tuple[str, str]], decimals: Decimals) -> tuple[Rule, ...]:
    """Rules that reject come first, as they win over those that hold."""
    if len(rules) > limits.RULES:
        raise InvalidArgument(f"a leaderboard has at most {limits.RULES} rules")
    return tuple(sorted((_parse(*rule, decimals) for rule in rules), key=lambda rule: rule.holds))


def _parse(name: str, text: str, decimals: Decimals) -> Rule:
    encode_text(name, "a rule's name")
    what = f"rule {quoted(name)}"
    encode_text(text, what)
    if name in BUILT_IN:
        raise InvalidArgument(f"{what} needs another name: receipts use that one already")
    if not (match := _RULE.fullmatch(text)):
        raise InvalidArgument(
            f"{what} must be 'reject' or 'hold', and then like 'score > 9', 'score < 0', "
            f"'jump > 500', 'rate > 10/1m' or 'outlier > 3'; not {quoted(text)}"
        )
    holds, test, limit = match[1] == "hold", match[2].replace(" ", ""), match[3]
    if test == "rate>":
        rate = _RATE.fullmatch(limit)
        seconds = parse_duration(rate[2], f"the time of {what}") if rate else 0
        if not (rate and int(rate[1]) <= limits.RATE_SUBMITS and 0 < seconds <= 366 * 86400):
            raise InvalidArgument(
                f"{what} needs a rate like '10/1m': up to {limits.RATE_SUBMITS} in up to 366d"
            )
        return Rule(name, text, holds, test, int(rate[1]), seconds * SECOND_US)
    if test == "outlier>":
        if not _FACTOR.fullmatch(limit):
            raise InvalidArgument(f"{what} needs a number like 3 or 1.5, not {quoted(limit)}")
        return Rule(name, text, holds, test, Fraction(limit))
    steps = to_steps(limit, decimals, f"the limit of {what}")
    return Rule(name, text, holds, test, size_of(steps, decimals))


def size_of(steps: int, decimals: Decimals) -> int | Fraction:
    """A score as a number that can be subtracted from. A float's steps are not of one size."""
    return Fraction(from_steps(steps, decimals)) if decimals == FLOAT else steps
