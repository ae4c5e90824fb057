// The view of the load: charts of the last minutes, and who is causing it.

import { h } from "./dom.js";
import { rate, time } from "./format.js";
import { card, empty, field, live, select, table, userText } from "./parts.js";
import { href } from "./route.js";

const POINTS = 60;

const milliseconds = (value) => (value === null ? "–" : `${rate(value)} ms`);
const bound = (value) => (value === null ? "–" : `< ${milliseconds(value)}`);

// Each is a title, the figure of a point, and how that is written.
const CHARTS = [
  ["Submits a second", "submits", rate],
  ["Reads a second", "reads", rate],
  ["Errors a second", "errors", rate],
  ["Latency, 99th percentile", "p99_ms", bound],
];

function chart(series, [title, figure, text], index) {
  const highest = Math.max(0, ...series.map((point) => point[figure] ?? 0));
  const bar = (point) =>
    h(point[figure] ? "i.filled" : "i", {
      title: `${time(point.time)}: ${text(point[figure])}`,
      "--height": `${((100 * point[figure]) / (highest || 1)).toFixed(1)}%`,
    });
  const before = Array.from({ length: Math.max(0, POINTS - series.length) }, () => h("i"));
  return h(
    `figure.chart.${figure === "errors" ? "colour-bad" : `colour-${index}`}`,
    { "aria-label": title },
    h("figcaption", h("span", title), h("strong", series.length ? text(series.at(-1)[figure]) : "–")),
    h("div.bars", before, series.map(bar)),
    h("div.ends", h("span", "5 min ago"), h("span", `highest ${text(highest || (figure === "p99_ms" ? null : 0))}`)),
  );
}

export const charts = ({ series, silent }) => [
  h("div.charts", CHARTS.map((each, index) => chart(series, each, index))),
  h("div", silent.length > 0 && h("p.notice.warn", `This lacks the calls of ${silent.join(", ")}.`)),
];

export function loadView(route, signal, _picker, _definition, names) {
  const { name } = route;
  const by = route.by === "token" ? "token" : "leaderboard";
  const who = (group) => {
    if (group.name === null) return h("small", "other calls");
    const own = href({ ...route, name: group.name });
    return by === "token" ? userText(group.name) : h("a", { href: own }, userText(group.name));
  };
  const columns = [
    [by === "token" ? "Token" : "Leaderboard", who],
    ["Calls/s", (group) => rate(group.calls), "number.wide"],
    ["Submits/s", (group) => rate(group.submits), "number"],
    ["Reads/s", (group) => rate(group.reads), "number"],
    ["Rows/s", (group) => rate(group.rows), "number.wide"],
    ["Errors/s", (group) => rate(group.errors), "number"],
    ["Mean", (group) => milliseconds(group.mean_ms), "number.wide"],
    ["p99", (group) => bound(group.p99_ms), "number.wide"],
  ];
  const render = (usage) => [
    charts(usage),
    usage.groups.length ? table(usage.groups, columns) : empty("No calls", "None has come in the last 5 minutes."),
    h(
      "p.caption",
      "The table has the means of the last 5 minutes, the heaviest first. ",
      usage.count > usage.groups.length && `\`rankband usage\` lists all ${usage.count}.`,
    ),
  ];
  const all = [["", "all"], ...names.map((each) => [each, each])];
  const kinds = ["leaderboard", "token"].map((each) => [each, each]);
  return [
    h(
      "div.toolbar",
      field("Leaderboard", select("name", all, name, (name) => ({ ...route, name }))),
      field("By", select("by", kinds, by, (by) => ({ ...route, by }))),
    ),
    card("Load", live("usage", { name, by }, 2, signal, render)),
  ];
}
