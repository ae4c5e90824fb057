// The pieces that every view is made of.

import { poll } from "./api.js";
import { h, show } from "./dom.js";
import { grouped, sentence } from "./format.js";
import { go, href } from "./route.js";

export const userText = (text) => h("bdi", text);

export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text);

export const empty = (title, ...hint) => h("div.empty", h("strong", title), h("p", hint));

export const failed = (failure) =>
  failure.status === 403
    ? empty("Not allowed", sentence(failure.message))
    : h("p.notice.bad", sentence(failure.message));

export const card = (title, body, ...tools) =>
  h("section.card", { "aria-label": title }, h("div.head", h("h2", title), tools), body);

export const field = (label, control) => h("label.field", h("span", label), control);

export const playerLink = (route, player) =>
  h("a", { href: href({ ...route, view: "", after: "", player }) }, userText(player));

export const nameOf = ({ name }) => name && userText(name);

export const scoreOf = ({ score, subscores }) => [
  grouped(score),
  subscores.length > 0 && h("small", ` · ${subscores.map(grouped).join(" · ")}`),
];

// Each column is [title, the cell of a row, its class]. One that no row fills is left out.
export function table(rows, columns, isMarked = () => false) {
  const filled = columns
    .map(([title, cellOf, kind = "text"]) => ({ title, kind, cells: rows.map(cellOf) }))
    .filter(({ cells }) => cells.some((cell) => cell || cell === 0));
  const line = (row, index) =>
    h(
      isMarked(row) ? "tr.marked" : "tr",
      filled.map(({ kind, cells }) => h(`td.${kind}`, cells[index])),
    );
  const titles = filled.map(({ title, kind }) => h(`th.${kind}`, title));
  return h("div.scroll", h("table", h("thead", h("tr", titles)), h("tbody", rows.map(line))));
}

// Each link is [text, route or nothing].
export const pager = (...links) =>
  links.some(([, route]) => route) &&
  h(
    "span.pager",
    links.map(([text, route]) => h("a.button", route ? { href: href(route) } : {}, text)),
  );

// Each option is [value, text].
export const options = (all, chosen) =>
  all.map(([value, text]) => h("option", { value, selected: value === chosen }, text));

export const select = (all, chosen, routeOf) =>
  h("select", { onchange: (event) => go(routeOf(event.target.value)) }, options(all, chosen));

// Answers that the view which is just ending hands to the next, so that a click does not flicker.
const handedOver = new Map();

// An element that shows a call's answer and keeps it fresh. In an outage the last answer stays.
export function live(name, given, seconds, signal, render) {
  const element = h("div.live", h("p.loading", "Loading…"));
  let last;
  const onAnswer = (answer) => {
    last = answer;
    element.classList.remove("stale");
    show(element, render(answer));
  };
  const onFailure = (failure) => {
    if (!failure.isOutage) last = undefined;
    element.classList.toggle("stale", last !== undefined);
    if (last === undefined) show(element, failed(failure));
    else show(element, render(last), h("p.notice.warn", `Out of date: ${failure.message}`));
  };
  const key = JSON.stringify([name, given]);
  if (handedOver.get(key)) onAnswer(handedOver.get(key));
  signal.addEventListener("abort", () => {
    handedOver.set(key, last);
    queueMicrotask(() => handedOver.delete(key));
  });
  poll(name, given, seconds, signal, onAnswer, onFailure);
  return element;
}
