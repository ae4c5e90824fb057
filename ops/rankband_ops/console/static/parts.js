// The pieces that every view is made of.

import { poll } from "./api.js";
import { escaped, h, show } from "./dom.js";
import { grouped, sentence } from "./format.js";
import { go, href } from "./route.js";

// A space at either end of an id would not be seen, and makes it another id.
export const userText = (text) => h("bdi", text.replace(/^ | $/g, escaped));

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

// An id, with the name under it: side by side, a UUID and a name would squeeze each other.
export const namedLink = (route, row) => [playerLink(route, row.player), row.name && h("div.name", nameOf(row))];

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
      filled.map(({ title, kind, cells }) => h(`td.${kind}`, { "data-title": title }, cells[index])),
    );
  const titles = filled.map(({ title, kind }) => h(`th.${kind}`, title));
  return h("div.scroll", h("table", h("thead", h("tr", titles)), h("tbody", rows.map(line))));
}

// Each link is [text, route or nothing].
export const pager = (...links) =>
  links.some(([, route]) => route) &&
  h(
    "span.pager",
    links.map(([text, route]) => h("a.button", { href: Boolean(route) && href(route), "data-key": text }, text)),
  );

// Each option is [value, text].
export const options = (all, chosen) =>
  all.map(([value, text]) => h("option", { value, selected: value === chosen }, text));

// `key` tells it from the view's other controls, so that it can keep the focus.
export function select(key, all, chosen, routeOf) {
  const onchange = (event) => go(routeOf(event.target.value));
  return h("select", { onchange, "data-key": key }, options(all, chosen));
}

// A field and a button. `routeOf` is given what was typed.
export function search(label, verb, attributes, routeOf) {
  const input = h("input", { placeholder: label, "aria-label": label, "data-key": label, ...attributes });
  const onsubmit = (event) => {
    event.preventDefault();
    go(routeOf(input.value));
  };
  return h("form.search", { onsubmit }, input, h("button", { "data-key": verb }, verb));
}

export const nodeTag = (address, remark, tone = "plain") =>
  h(`code.${tone}`, address, remark && h("small", ` ${remark}`));

// By the call's name: what the view that is just ending hands to the next.
const handedOver = new Map();

// An element that shows a call's answer and keeps it fresh. In an outage the last answer stays.
// So does the last view's, dimmed, until the first answer comes: the page then does not jump.
export function live(name, given, seconds, signal, render) {
  const key = JSON.stringify(given);
  const before = handedOver.get(name);
  const element = before?.element ?? h("div.live", h("p.loading", "Loading…"));
  let last;
  const settle = (isStale, ...children) => {
    element.classList.remove("waiting");
    element.classList.toggle("stale", isStale);
    show(element, children);
  };
  const onAnswer = (answer) => settle(false, render((last = answer)));
  const onFailure = (failure) => {
    if (!failure.isOutage) last = undefined;
    if (last === undefined) settle(false, failed(failure));
    else settle(true, render(last), h("p.notice.warn", `Out of date: ${failure.message}`));
  };
  if (before?.key === key && before.last) onAnswer(before.last);
  else if (before) element.classList.add("waiting");
  signal.addEventListener("abort", () => {
    handedOver.set(name, { element, key, last });
    queueMicrotask(() => handedOver.delete(name));
  });
  poll(name, given, seconds, signal, onAnswer, onFailure);
  return element;
}
