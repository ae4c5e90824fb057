"""A run's results as one HTML file, with no script and nothing to fetch."""

import math
from html import escape
from typing import Any

from rankband_ops.loadtest.plots import Axis, Points, linear_axis, logarithmic_axis, plot
from rankband_ops.loadtest.results import milliseconds, remarks, table_rows

_STYLE = """
:root { color-scheme: light dark; --faint: #8884 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 880px; margin: 2em auto; padding: 0 1em }
h1 { margin: 0 } h2 { font-size: 1.1em; margin: 1.6em 0 .3em } figure { margin: 0 }
dl { display: flex; flex-wrap: wrap; gap: .5em 3em } dd { margin: 0; font-size: 1.6em }
.bad { color: #d43d2a } .scroll { overflow-x: auto }
figcaption span { display: inline-block; margin-right: 1.2em }
figcaption i { display: inline-block; width: 1.2em; margin: 0 .4em .25em 0; border-top: 3px solid }
text { font-size: 12px; fill: currentColor }
.grid { stroke: var(--faint) } .mark { stroke: #888; stroke-dasharray: 3 3 }
.line { fill: none; stroke: currentColor; stroke-width: 2; stroke-linecap: round;
        stroke-linejoin: round }
.c0 { color: #8a8f98 } .c1 { color: #1f77d0 } .c2 { color: #d43d2a } .c3 { color: #0f9d6e }
.c4 { color: #d99100 } .c5 { color: #a05cc8 } .c6 { color: #20b5c9 }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .2em .5em; border-bottom: 1px solid var(--faint); text-align: right }
tr > :nth-child(-n + 2) { text-align: left }
"""
_NINES = Axis({0: "0%", 1: "90%", 2: "99%", 3: "99.9%", 4: "99.99%"})


def render(results: dict[str, Any]) -> str:
    title = escape(f"rankband load test: {results['settings']['workload']}")
    notes = "".join(f"<li>{escape(remark)}</li>" for remark in remarks(results))
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>"
        f"{_heading(results)}<ul>{notes}</ul>{_plots(results)}"
        f"<h2>Each phase</h2>{_table(table_rows(results))}"
        "<p>Times run from when a call was due, and are of the calls that were answered.</p>"
        "</html>\n"
    )


def _heading(results: dict[str, Any]) -> str:
    about = (
        "{started:.19}Z. A base rate of {rate:,.0f} calls a second for {seconds} s, on {players:,} "
        "players. Processes: {processes}. Game servers: {game_servers:,}."
    ).format(started=results["started"], **results["settings"])
    total, wrong = results["total"], results["checks"]["wrong"]
    figures = [
        ("Answered", f"{total['answered']:,}", False),
        ("Failed", f"{total['failed']:,}", total["failed"]),
        ("Wrong", f"{wrong:,}", wrong),
        ("p50", f"{milliseconds(total['p50_ms'])} ms", False),
        ("p99", f"{milliseconds(total['p99_ms'])} ms", False),
    ]
    cells = "".join(
        f'<div class="{"bad" if bad else ""}"><dt>{name}</dt><dd>{value}</dd></div>'
        for name, value, bad in figures
    )
    return f"<p>{escape(about)}</p><dl>{cells}</dl>"


def _plots(results: dict[str, Any]) -> str:
    timeline = results["timeline"]
    # The last moments hold only the calls that were in flight at the end.
    shown = timeline[: max(results["settings"]["seconds"], len(timeline) - 1)]

    def over_time(key: str) -> Points:
        return [(second["second"] - 0.5, second[key]) for second in shown]

    seconds = linear_axis(len(shown))
    phases = {phase["start"]: phase["name"] for phase in results["phases"]}
    calls = {key: over_time(key) for key in ("offered", "answered", "failed")}
    most = max(count or 0 for points in calls.values() for _, count in points)
    times = {key: over_time(f"{key}_ms") for key in ("p50", "p99", "max")}
    curves: dict[str, Points] = {
        name: [(-math.log10(1 - percentile / 100), ms) for percentile, ms in each["curve"]]
        for name, each in results["operations"].items()
    }
    return (
        plot("Calls a second", calls, seconds, "seconds", linear_axis(most), phases)
        + plot("Milliseconds a call", times, seconds, "seconds", logarithmic_axis(times), phases)
        + plot("Milliseconds by operation", curves, _NINES, "percentile", logarithmic_axis(curves))
    )


def _table(rows: list[dict[str, str]]) -> str:
    head = "".join(f"<th>{escape(key)}</th>" for row in rows[:1] for key in row)
    lines = ("".join(f"<td>{escape(cell)}</td>" for cell in row.values()) for row in rows)
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f'<div class="scroll"><table><tr>{head}</tr>{body}</table></div>'
