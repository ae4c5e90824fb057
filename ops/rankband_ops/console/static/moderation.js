// A player's history, and the submits that are held for review.

import { poll } from "./api.js";
import { eventButtons, listed, periodText, sanctions, strangerNotice } from "./decisions.js";
import { h, show } from "./dom.js";
import { counted, grouped, time } from "./format.js";
import {
  badge, card, empty, live, namedLink, pager, scoreOf, table, userText,
} from "./parts.js";
import { href } from "./route.js";

const TONES = { applied: "good", held: "warn", rejected: "bad", retracted: "bad", ban: "bad" };

function periodsOf({ periods = {}, final }) {
  const each = ([window, period]) =>
    h("span.period", periodText({ window, period }), final.some((f) => f.window === window) && " (final)");
  return Object.keys(periods).length > 0 && listed(Object.entries(periods).map(each));
}

const scopeOf = (pairs) => pairs.length > 0 && listed(pairs.map(([key, value]) => userText(`${key}=${value}`)));

const matchColumn = ["Match", (event) => event.match_id && userText(event.match_id)];
const scoreColumn = ["Score", (event) => event.score && scoreOf(event), "number"];
const boardColumns = [
  ["Period", periodsOf],
  ["Scope", (event) => scopeOf(Object.entries(event.scope ?? {}))],
];

const pages = (route, answer, first, next) =>
  pager(
    [first, route.after && { ...route, after: "" }],
    [next, answer.next && { ...route, after: answer.next }],
  );

// A team has no submits, and its history is that of its disqualifications.
export function history(route, signal, isTeam) {
  const { name, window, period, player, after } = route;
  const columns = [
    ["Received", (event) => time(event.time), "time"],
    ["Event", ({ kind, status = kind }) => badge(status, TONES[status])],
    matchColumn,
    scoreColumn,
    ...boardColumns,
    ["Rule", (event) => event.rule && userText(event.rule)],
    ["Merge", (event) => event.merge && h("code", event.merge)],
    ["By", (event) => event.by && userText(event.by)],
    ["Reason", (event) => event.reason && userText(event.reason)],
  ];
  const buttons = ({ disqualified }) => ["", (event) => eventButtons(name, event, disqualified), "buttons"];
  const render = (answer) => [
    h(
      "div.foot.lead",
      h("strong", userText(player)),
      sanctions(route, answer, isTeam),
      pages(route, answer, "Newest", "Older"),
    ),
    h("div", strangerNotice(route, answer)),
    answer.events.length
      ? h("div.stacked", table(answer.events, [...columns, buttons(answer)]))
      : !isTeam && empty("No history", "The leaderboard remembers no submit of this player."),
  ];
  return card("History", live("history", { name, window, period, player, after }, 3, signal, render));
}

export function heldView(route, signal, picker) {
  const render = (answer) => {
    const none = ["Nothing to review on ", userText(route.name)];
    if (!answer.total) return empty(none, "Submits that a rule holds wait here, the oldest first.");
    // This page has been decided, and older submits are still waiting.
    if (!answer.events.length && route.after) location.replace(href({ ...route, after: "" }));
    const rules = new Map(answer.rules);
    const columns = [
      ["Received", (event) => time(event.time), "time"],
      ["Player", (event) => namedLink(route, event)],
      matchColumn,
      scoreColumn,
      [answer.keep === "best" ? "Previous best" : "Score so far", ({ best }) => best && grouped(best), "number"],
      ["Played", (event) => event.at && time(event.at), "time"],
      ...boardColumns,
      ["Rule", ({ rule }) => [userText(rule), " ", h("small", rules.get(rule))]],
      ["", (event) => eventButtons(route.name, event), "buttons"],
    ];
    const count = `${counted(answer.total, "score is", "scores are")} waiting`;
    const shown = answer.events.length < answer.total && `; this page shows ${answer.events.length}`;
    return [
      h("div.foot.lead", h("strong", count, shown), pages(route, answer, "Oldest", "Newer")),
      h("div.stacked", table(answer.events, columns)),
    ];
  };
  const held = live("held", { name: route.name, after: route.after }, 3, signal, render);
  const others = h("div");
  const link = ([name, count]) => h("a", { href: href({ view: "held", name }) }, userText(name), ` (${grouped(count)})`);
  const onWaiting = (counts) => {
    const elsewhere = counts.filter(([name]) => name !== route.name);
    show(others, elsewhere.length > 0 && h("p.notice.warn", "Scores are waiting on ", listed(elsewhere.map(link)), "."));
  };
  // Whatever makes this fail is shown by the card.
  poll("waiting", {}, 10, signal, onWaiting, () => {});
  return [h("div.toolbar", picker), others, card("Held scores", held)];
}
