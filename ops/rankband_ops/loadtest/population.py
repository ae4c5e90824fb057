"""The made-up players: who they are, how often they play, and how well."""

import ctypes
import multiprocessing
import random

import numpy as np
from numpy.random import default_rng  # Now, as NumPy would load it later and might lose a Ctrl-C.
from numpy.typing import NDArray

REGIONS = ("eu", "na", "asia", "sa")

_SKEW = 3  # The busiest 1% of players make 22% of the calls, and the busiest 10% make 46%.
_MEDIAN_SKILL = 2_000
_SKILL_SIGMA = 0.9
_LUCK_SIGMA = 0.3
_STEP = 10  # Scores are round, so that the middle of a board is full of ties.


def player_id(number: int) -> str:
    """14 bytes. The multiplication scatters neighbouring numbers, as real ids are scattered."""
    return f"p{number * 2_654_435_761 % 10**13:013d}"


def region_of(number: int) -> str:
    return REGIONS[number % len(REGIONS)]


class Population:
    """What is known of each player's best score, in memory that all the generators share.

    The best on the cluster is from `acknowledged` to `sent`. Those two differ only while a
    submit's outcome is not known. Each player belongs to one generator, so none needs a lock.
    """

    def __init__(self, size: int, seed: int) -> None:
        skills = default_rng(seed).lognormal(np.log(_MEDIAN_SKILL), _SKILL_SIGMA, size)
        self.size = size
        self.first, self.acknowledged, self.sent = (
            multiprocessing.RawArray(ctypes.c_int32, size) for _ in range(3)
        )
        for scores in (self.first, self.acknowledged, self.sent):
            as_array(scores)[:] = skills // _STEP * _STEP

    def pick(self, draw: random.Random, share: int, shares: int) -> int:
        """The number of a player in one of `shares` equal parts. Low numbers are the busiest."""
        return int(draw.random() ** _SKEW * (self.size // shares)) * shares + share

    def play(self, draw: random.Random, number: int) -> int:
        """The score of the player's next match, which counts as sent."""
        score = int(self.first[number] * draw.lognormvariate(0, _LUCK_SIGMA)) // _STEP * _STEP
        self.sent[number] = max(self.sent[number], score)
        return score

    def set_record(self, number: int) -> int:
        """As `play`, but the player beats their best, which is the most work for the cluster."""
        self.sent[number] += _STEP
        return int(self.sent[number])

    def acknowledge(self, number: int, score: int) -> None:
        self.acknowledged[number] = max(self.acknowledged[number], score)


def as_array(scores: ctypes.Array[ctypes.c_int32]) -> NDArray[np.int32]:
    return np.frombuffer(memoryview(scores), np.int32)
