// A player's history, and the submits that are held for review.

import { banButton, eventButtons, listed, periodText, strangerNotice } from "./decisions.js";
import { h } from "./dom.js";
import { counted, grouped, time } from "./format.js";
import {
  badge, card, empty, live, nameOf, pager, playerLink, scoreOf, table, userText,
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

export function history(route, signal) {
  const { name, player, after } = route;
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
    ["", (event) => eventButtons(name, event), "buttons"],
  ];
  const render = (answer) => [
    h(
      "div.foot.lead",
      h("strong", userText(player)),
      answer.banned && badge("banned", "bad"),
      banButton(route, answer),
      pages(route, answer, "Newest", "Older"),
    ),
    h("div", strangerNotice(route, answer)),
    answer.events.length
      ? h("div.stacked", table(answer.events, columns))
      : empty("No history", "The leaderboard remembers no submit of this player."),
  ];
  return card("History", live("history", { name, player, after }, 3, signal, render));
}

export function heldView(route, signal, picker) {
  const render = (answer) => {
    if (!answer.total) return empty("Nothing to review", "Submits that a rule holds wait here, the oldest first.");
    // This page has been decided, and older submits are still waiting.
    if (!answer.events.length && route.after) location.replace(href({ ...route, after: "" }));
    const rules = new Map(answer.rules);
    const columns = [
      ["Received", (event) => time(event.time), "time"],
      ["Player", (event) => playerLink(route, event.player)],
      ["Name", nameOf],
      matchColumn,
      scoreColumn,
      [answer.adds_up ? "Total so far" : "Previous best", ({ best }) => best && grouped(best), "number"],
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
  return [h("div.toolbar", picker), card("Held scores", held)];
}
