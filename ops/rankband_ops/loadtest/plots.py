"""Line plots as inline SVG. The page's style sheet colours them."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape

Points = Sequence[tuple[float, float | None]]  # A line has a gap where y is None.

_WIDTH, _HEIGHT = 880, 280
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 856, 24, 236


@dataclass(frozen=True)
class Axis:
    ticks: Mapping[float, str]  # In order. The first and the last are its ends.
    logarithmic: bool = False

    def place(self, value: float, start: int, end: int) -> float:
        low, high = min(self.ticks), max(self.ticks)
        if self.logarithmic:
            value, low, high = map(math.log, (value, low, high))
        return round(start + (value - low) / (high - low) * (end - start), 1)


def linear_axis(most: float) -> Axis:
    steps = (factor * 10**power for power in itertools.count() for factor in (1, 2, 5))
    step = next(step for step in steps if most <= 6 * step)
    count = max(1, math.ceil(most / step))
    return Axis({tick * step: f"{tick * step:,}" for tick in range(count + 1)})


def logarithmic_axis(lines: Mapping[str, Points]) -> Axis:
    powers = [math.log10(y) for points in lines.values() for _, y in points if y] or [0]
    span = range(math.floor(min(powers)), math.floor(max(powers)) + 2)
    return Axis({10.0**power: f"{10.0**power:,.10g}" for power in span}, logarithmic=True)


def plot(
    title: str,
    lines: Mapping[str, Points],
    x: Axis,
    x_title: str,
    y: Axis,
    marks: Mapping[float, str] | None = None,
) -> str:
    """A figure with a legend. `marks` are labelled upright lines."""
    parts = []
    for value, label in y.ticks.items():
        at = y.place(value, _BOTTOM, _TOP)
        parts += [f'<path class="grid" d="M{_LEFT} {at}H{_RIGHT}"/>']
        parts += [_text(_LEFT - 8, at + 4, label, "end")]
    for value, label in x.ticks.items():
        parts += [_text(x.place(value, _LEFT, _RIGHT), _BOTTOM + 18, label, "middle")]
    parts += [_text((_LEFT + _RIGHT) / 2, _BOTTOM + 38, x_title, "middle")]
    for value, label in (marks or {}).items():
        at = x.place(value, _LEFT, _RIGHT)
        parts += [f'<path class="mark" d="M{at} 4V{_BOTTOM}"/>', _text(at + 5, 14, label, "start")]
    legend = ""
    for number, (name, points) in enumerate(lines.items()):
        steps, drawing = [], False
        for across, up in points:
            if up is not None:
                point = f"{x.place(across, _LEFT, _RIGHT)} {y.place(up, _BOTTOM, _TOP)}"
                steps.append(f"L{point}" if drawing else f"M{point}h0")
            drawing = up is not None
        parts += [f'<path class="line c{number}" d="{"".join(steps)}"/>']
        legend += f'<span><i class="c{number}"></i>{escape(name)}</span>'
    return (
        f"<figure><figcaption><h2>{escape(title)}</h2>{legend}</figcaption>"
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{escape(title)}">'
        f"{''.join(parts)}</svg></figure>"
    )


def _text(x: float, y: float, text: str, anchor: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'
