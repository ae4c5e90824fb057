"""A band's share of a board, as the page draws it."""

from dataclasses import asdict
from itertools import pairwise
from typing import Any

from rankband.results import BandInfo
from rankband.scores import format_score, from_steps, to_steps


def band_json(band: BandInfo, decimals: int) -> dict[str, Any]:
    """Its `bars` go from the lowest score up. JavaScript could not compute their ends exactly."""
    bars = []
    if band.best_score is not None and band.worst_score is not None:
        best, worst = to_steps(band.best_score, decimals), to_steps(band.worst_score, decimals)
        way, span, count = 1 if best <= worst else -1, abs(worst - best) + 1, len(band.distribution)
        edges = [span * part // count for part in range(count + 1)]
        for entries, (start, end) in zip(band.distribution, pairwise(edges), strict=True):
            ends = sorted((best + way * start, best + way * (end - 1)))
            low, high = (format_score(from_steps(steps, decimals)) for steps in ends)
            bars.append({"low": low, "high": high, "steps": float(end - start), "entries": entries})
        bars = bars[::way]
    shown = ("id", "entries", "nodes", "held", "lag")
    return {name: value for name, value in asdict(band).items() if name in shown} | {"bars": bars}
