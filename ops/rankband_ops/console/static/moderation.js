// A player's history, and the submits that are held for review.

import { moderate } from "./confirm.js";
import { h } from "./dom.js";
import { time } from "./format.js";
import {
  badge, card, empty, live, nameOf, pager, playerLink, scoreOf, table, userText,
} from "./parts.js";

const TONES = { applied: "good", held: "warn", rejected: "bad", retracted: "bad", ban: "bad" };

const submitColumns = [
  ["Match", (event) => event.match_id && userText(event.match_id)],
  ["Score", (event) => event.score && scoreOf(event), "number"],
  ["Scope", (event) => scopeOf(Object.entries(event.scope ?? {}))],
];

const scopeOf = (pairs) =>
  pairs.length > 0 && pairs.map(([key, value], at) => [at > 0 && ", ", userText(`${key}=${value}`)]);

function buttons(route, event) {
  if (!event.match_id) return false;
  const actions = { held: ["approve", "reject"], applied: ["retract"] }[event.status];
  return actions?.map((action) => moderate(action, route.name, event));
}

const pages = (route, listed, first, next) =>
  pager(
    [first, route.after && { ...route, after: "" }],
    [next, listed.next && { ...route, after: listed.next }],
  );

export function history(route, signal) {
  const { name, player, after } = route;
  return card("History", live("history", { name, player, after }, 3, signal, (listed) => {
    const verdict = listed.events.find(({ kind }) => kind === "ban" || kind === "unban");
    const banned = verdict?.kind === "ban";
    // The player's last ban or unban may be on another page.
    const unsure = after || (listed.next && !verdict);
    const columns = [
      ["Received", (event) => time(event.time), "time"],
      ["Event", ({ kind, status = kind }) => badge(status, TONES[status])],
      ...submitColumns,
      ["Rule", (event) => event.rule && userText(event.rule)],
      ["Merge", (event) => event.merge && h("code", event.merge)],
      ["By", (event) => event.by && userText(event.by)],
      ["Reason", (event) => event.reason && userText(event.reason)],
      ["", (event) => buttons(route, event), "buttons"],
    ];
    return [
      h(
        "div.foot.lead",
        h("strong", userText(player)),
        banned && !unsure && badge("banned", "bad"),
        (unsure || !banned) && moderate("ban", name, { player }),
        (unsure || banned) && moderate("unban", name, { player }),
        pages(route, listed, "Newest", "Older"),
      ),
      listed.events.length
        ? table(listed.events, columns)
        : empty("No history", "The leaderboard remembers no submit of this player."),
    ];
  }));
}

export function heldView(route, signal, picker) {
  const held = live("held", { name: route.name, after: route.after }, 3, signal, (listed) => {
    const rules = new Map(listed.rules);
    const columns = [
      ["Received", (event) => time(event.time), "time"],
      ["Player", (event) => playerLink(route, event.player)],
      ["Name", nameOf],
      ...submitColumns,
      ["Rule", ({ rule }) => [userText(rule), " ", h("small", rules.get(rule))]],
      ["", (event) => buttons(route, event), "buttons"],
    ];
    const links = pages(route, listed, "Oldest", "Newer");
    return [
      listed.events.length
        ? table(listed.events, columns)
        : empty("Nothing to review", "Submits that a rule holds wait here, the oldest first."),
      links && h("div.foot", links),
    ];
  });
  return [h("div.toolbar", picker), card("Held scores", held)];
}
