// The view of one board: choosing it, its top, and a player on it.

import { poll } from "./api.js";
import { distribution } from "./distribution.js";
import { h, show } from "./dom.js";
import { counted, grouped, time } from "./format.js";
import { history } from "./moderation.js";
import {
  badge, card, empty, field, live, nameOf, options, pager, playerLink, scoreOf, select,
  table, userText,
} from "./parts.js";
import { boardOf, go, href } from "./route.js";

const ZONE_TONES = { up: "good", down: "bad" };

export function boardView(route, signal, picker, definition) {
  const board = boardOf(route);
  const top = live("top", { ...board, start: route.start }, 1, signal, (p) => topPage(route, p));
  return [
    chooser(route, signal, picker, definition),
    card("Scores and bands", live("bands", board, 5, signal, distribution)),
    h("div.columns", card("Top", top), playerCard(route, signal)),
    route.player && (definition?.teams ? members(route, definition.teams) : history(route, signal)),
  ];
}

// A team has no submits to moderate. Its members do, on their own leaderboard.
function members({ window, period, player }, { of, by }) {
  const board = href({ name: of, window, period, scope: { [by]: player } });
  const link = h("a", { href: board }, "The members of ", userText(player), " on ", userText(of));
  return card("Members", h("p.empty", link));
}

function chooser(route, signal, picker, definition) {
  const { windows = [], scope_keys = [] } = definition ?? {};
  const chosen = (changes) => ({ ...route, start: 1, ...changes });
  const periodsOf = (listed) => {
    const ids = new Set([...listed.map(({ id }) => id), route.period].filter(Boolean));
    return [["", "current"], ...[...ids].map((id) => [id, id])];
  };
  const periods = select(periodsOf([]), route.period, (period) => chosen({ period }));
  const lists = scope_keys.map((_, index) => h("datalist", { id: `values-${index}` }));
  const scopes = scope_keys.map((key, index) => {
    const value = new Map(Object.entries(route.scope)).get(key) ?? "";
    const onchange = ({ target }) => go(chosen({ scope: { ...route.scope, [key]: target.value } }));
    const attributes = { value, onchange, list: lists[index].id, placeholder: "all" };
    return field(userText(key), h("input", attributes));
  });
  const onChoices = (choices) => {
    show(periods, options(periodsOf(choices.periods), route.period));
    scope_keys.forEach((key, index) => {
      const values = new Set(choices.scopes.filter((s) => Object.hasOwn(s, key)).map((s) => s[key]));
      show(lists[index], [...values].map((value) => h("option", { value })));
    });
  };
  // Whatever makes this fail is shown by the board's own cards.
  poll("choices", boardOf(route), 15, signal, onChoices, () => {});
  const windowOptions = windows.map((window) => [window, window]);
  return h(
    "div.toolbar",
    picker,
    field("Window", select(windowOptions, route.window, (window) => chosen({ window, period: "" }))),
    field("Period", periods),
    scopes,
    lists,
  );
}

const entries = (route, page) =>
  table(
    page.entries,
    [
      ["Rank", (entry) => grouped(entry.rank), "rank"],
      ["Player", (entry) => playerLink(route, entry.player)],
      ["Name", nameOf],
      ["Tier", (entry) => entry.tier && badge(userText(entry.tier))],
      ["Zone", ({ zone }) => zone && badge(zone, ZONE_TONES[zone])],
      ["Score", scoreOf, "number"],
      ["Achieved", (entry) => time(entry.at), "time"],
    ],
    (entry) => entry.player === route.player,
  );

const inexact = (page) =>
  !page.exact && h("p.notice.warn", "A band is behind, so these ranks may not be exact.");

function topPage(route, page) {
  const { period, total, size } = page;
  if (!total) return empty("No entries", "Nobody has a score on this board.");
  const from = (start) => ({ ...route, start: Math.max(1, start) });
  return [
    page.entries.length ? entries(route, page) : empty("Past the end", "The board is shorter."),
    h(
      "div.foot",
      period.final ? badge("final") : badge("live", "good"),
      h("span", counted(total, "entry", "entries"), period.end && `, until ${time(period.end)}`),
      pager(
        ["Previous", route.start > 1 && from(Math.min(route.start, total + 1) - size)],
        ["Next", route.start + size <= total && from(route.start + size)],
      ),
    ),
    inexact(page),
  ];
}

function playerCard(route, signal) {
  const { player } = route;
  const input = h("input", { value: player, placeholder: "Player id", "aria-label": "Player id" });
  const onsubmit = (event) => {
    event.preventDefault();
    go({ ...route, player: input.value, after: "" });
  };
  const body = player
    ? live("around", { ...boardOf(route), player }, 1, signal, (page) => standing(route, page))
    : empty("No player chosen", "Pick one from the top, or enter an id.");
  return card("Player", body, h("form.search", { onsubmit }, input, h("button", "Find")));
}

function standing(route, page) {
  const own = page.entries.find((entry) => entry.player === route.player);
  const seat = href({ ...route, start: 1, scope: { league: page.league } });
  const league = page.league && h("a", { href: seat }, userText(page.league));
  if (!own) {
    const hint = league && [" Their league is ", league, "."];
    return empty("Not on this board", userText(route.player), " has no entry here.", hint);
  }
  const percentile = Math.floor((1000 * (page.total - own.rank + 1)) / page.total) / 10;
  const figure = (label, ...value) => h("div", h("dt", label), h("dd", value));
  return [
    h("h3", userText(own.player), own.name && [" ", h("small", nameOf(own))]),
    h(
      "dl.figures",
      figure("Rank", grouped(own.rank), h("small", ` of ${grouped(page.total)}`)),
      figure("Score", scoreOf(own)),
      figure("Percentile", percentile.toFixed(1)),
      league && figure("League", league),
    ),
    entries(route, page),
    inexact(page),
  ];
}
