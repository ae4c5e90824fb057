"""The one sorted structure: a small head in front of a few immutable runs.

Bands keep their keys in one, and the ledger keeps each of its tables in one. No key is empty or
ends in a zero byte, because NumPy pads with zeros.
"""

from rankband_node.storage.sorted_set.level import EMPTY, Level
from rankband_node.storage.sorted_set.runs import Run
from rankband_node.storage.sorted_set.sorted_set import SortedSet
from rankband_node.storage.sorted_set.view import View

__all__ = ["EMPTY", "Level", "Run", "SortedSet", "View"]
