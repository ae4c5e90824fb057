"""Positions: a record's index in its log, with the epoch that wrote it in the high bits.

Every start as primary takes a new epoch, so a position is never given out twice, even if a
crash under `--fsync everysec` loses the end of the log. Positions compare as plain integers.
"""

_INDEX_BITS = 40

START = 0  # The position of an empty log.


def position_of(epoch: int, index: int) -> int:
    return epoch << _INDEX_BITS | index


def epoch_of(position: int) -> int:
    return position >> _INDEX_BITS


def index_of(position: int) -> int:
    return position & (1 << _INDEX_BITS) - 1
