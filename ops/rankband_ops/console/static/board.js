// The view of one board: choosing it, its top, and a player on it.

import { poll } from "./api.js";
import { listed, periodText } from "./decisions.js";
import { distribution } from "./distribution.js";
import { h, show } from "./dom.js";
import { counted, grouped, time } from "./format.js";
import { history } from "./moderation.js";
import {
  badge, card, empty, field, live, nameOf, namedLink, options, pager, scoreOf, search, select,
  table, userText,
} from "./parts.js";
import { SIZES, boardOf, go, href, namePeriod } from "./route.js";

const ZONE_TONES = { up: "good", down: "bad" };

const byNumbers = new Intl.Collator("en", { numeric: true }).compare; // bronze-2 before bronze-10.

export function boardView(route, signal, picker, definition) {
  const teams = definition?.teams;
  const keys = keysOf(route.scope);
  const fitting = definition ? scopesWith(definition, keys) : [keys];
  // The shortest comes first. One that does not exist is named by the board's own cards.
  const missing = (fitting[0] ?? []).filter((key) => !keys.includes(key));
  const hint = empty("Choose a board", "Give a value for ", listed(missing.map(userText)), " above.");
  return [
    chooser(route, signal, picker, definition),
    definition && about(definition),
    missing.length ? card("Top", hint) : boardCards(route, signal, teams ? "Team" : "Player"),
    route.player && [teams && members(route, teams), history(route, signal, Boolean(teams))],
  ];
}

const keysOf = (scope) => Object.keys(scope).filter((key) => scope[key]);

// The keys of each of a leaderboard's scopes that has all of these.
const scopesWith = ({ key_sets }, keys) =>
  key_sets.filter((each) => keys.every((key) => each.includes(key))).sort((a, b) => a.length - b.length);

// `who` is "Player" or "Team".
function boardCards(route, signal, who) {
  const board = boardOf(route);
  const { start, size } = route;
  const top = live("top", { ...board, start, size }, 1, signal, (page) => topPage(route, page, who));
  const sizes = SIZES.map((each) => [String(each), `${each} a page`]);
  const sizer = select("size", sizes, String(size), (each) => ({ ...route, size: Number(each) }));
  sizer.setAttribute("aria-label", "Page size");
  const rank = { type: "number", min: 1, max: Number.MAX_SAFE_INTEGER, required: true };
  const jump = search("Go to rank", "Go", rank, (text) => ({ ...route, start: Number(text) }));
  return [
    card("Scores and bands", live("bands", board, 5, signal, distribution)),
    h("div.columns", card("Top", top, h("div.tools", jump, sizer)), playerCard(route, signal, who)),
  ];
}

// How a leaderboard hangs together with others, and what leagues it has.
function about({ teams, teams_in, leagues }) {
  const link = (name) => h("a", { href: href({ name }) }, userText(name));
  const sentences = [
    teams && ["Each entry is a ", userText(teams.by), ", made of its members on ", link(teams.of), ". "],
    teams_in.length > 0 && ["Its teams are ranked on ", listed(teams_in.map(link)), ". "],
    leagues && [
      `It has leagues of ${grouped(leagues.size)} in the divisions `,
      listed(leagues.divisions.map(userText)),
      `; ${leagues.promote} go up, and ${leagues.relegate} go down.`,
    ],
  ];
  return sentences.some(Boolean) && h("p.about", sentences);
}

// A team has no submits to moderate. Its members do, on their own leaderboard.
function members({ window, period, player }, { of, by }) {
  const board = href({ name: of, window, period, scope: { [by]: player } });
  const link = h("a", { href: board }, "The members of ", userText(player), " on ", userText(of));
  return card("Members", h("p.empty", link));
}

// The last choices, so that the lists are not empty while a new view asks for its own.
let known = {};

function chooser(route, signal, picker, definition) {
  const { windows = [], scope_keys = [] } = definition ?? {};
  const chosen = (changes) => ({ ...route, start: 1, ...changes });
  const among = (none, values, own) => [
    ["", none],
    ...[...new Set([...values, own])].filter(Boolean).map((value) => [value, value]),
  ];
  const periods = select("period", [], "", (period) => chosen({ period }));
  const scopes = scope_keys.map((key) => {
    const value = new Map(Object.entries(route.scope)).get(key) ?? "";
    const routeOf = (value) => {
      const scope = { ...route.scope, [key]: value };
      return chosen({ scope: scopesWith(definition, keysOf(scope)).length ? scope : { [key]: value } });
    };
    const onchange = ({ target }) => go(routeOf(target.value));
    const other = h("input", { onchange, placeholder: "another…", "data-key": `other ${key}` });
    other.setAttribute("aria-label", `Another ${key}`);
    return { key, value, other, list: select(`scope ${key}`, [], "", routeOf) };
  });
  const onChoices = (choices) => {
    known = { choices, of: [route.name, route.window].join() };
    show(periods, options(among("current", choices.periods.map(({ id }) => id), route.period), route.period));
    for (const { key, value, other, list } of scopes) {
      const values = choices.scopes.filter((each) => Object.hasOwn(each, key)).map((each) => each[key]);
      show(list, options(among("all", values.sort(byNumbers), value), value));
      other.hidden = !choices.has_more;
    }
  };
  const isKnown = known.of === [route.name, route.window].join();
  onChoices(isKnown ? known.choices : { periods: [], scopes: [] });
  // Whatever makes this fail is shown by the board's own cards.
  poll("choices", boardOf(route), 10, signal, onChoices, () => {});
  const windowOptions = windows.map((window) => [window, window]);
  return h(
    "div.toolbar",
    picker,
    field("Window", select("window", windowOptions, route.window, (window) => chosen({ window, period: "" }))),
    field("Period", periods),
    scopes.map(({ key, other, list }) => [field(userText(key), list), other]),
  );
}

const entries = (route, page, who) =>
  table(
    page.entries,
    [
      ["Rank", (entry) => grouped(entry.rank), "rank"],
      [who, (entry) => namedLink(route, entry)],
      ["Tier", (entry) => entry.tier && badge(userText(entry.tier)), "text.wide"],
      ["Zone", ({ zone }) => zone && badge(zone, ZONE_TONES[zone])],
      ["Score", scoreOf, "number"],
      ["Achieved", (entry) => time(entry.at), "time.wide"],
    ],
    (entry) => entry.player === route.player,
  );

const inexact = (page) =>
  !page.exact && h("p.notice.warn", "A band is behind, so these ranks may not be exact.");

function topPage(route, page, who) {
  const [{ period, total }, { size }] = [page, route];
  namePeriod(route, period);
  if (!total) return empty("No entries", "Nobody has a score on this board.");
  const from = (start) => ({ ...route, start: Math.max(1, start) });
  return [
    page.entries.length ? entries(route, page, who) : empty("Past the end", "The board is shorter."),
    h(
      "div.foot",
      period.final ? badge("final") : badge("live", "good"),
      h("span", counted(total, "entry", "entries"), period.id !== "all" && [" in ", periodText({ window: period.window, period: period.id })], period.end && `, until ${time(period.end)}`),
      pager(
        ["Previous", route.start > 1 && from(Math.min(route.start, total + 1) - size)],
        ["Next", route.start + size <= total && from(route.start + size)],
      ),
    ),
    inexact(page),
  ];
}

function playerCard(route, signal, who) {
  const { player } = route;
  const find = search(`${who} id`, "Find", { value: player }, (player) => ({ ...route, player, after: "" }));
  const body = player
    ? live("around", { ...boardOf(route), player }, 1, signal, (page) => standing(route, page, who))
    : empty(`No ${who.toLowerCase()} chosen`, "Pick one from the top, or enter an id.");
  return Object.assign(card(who, body, find), { id: "chosen" });
}

function standing(route, page, who) {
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
    entries(route, page, who),
    inexact(page),
  ];
}
