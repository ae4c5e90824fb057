// The frame around the views: signing in, tabs, the cluster's health, and outages.

import { poll, setToken, token } from "./api.js";
import { boardView } from "./board.js";
import { CONDITION_TONES, clusterView } from "./cluster.js";
import { h, show } from "./dom.js";
import { sentence } from "./format.js";
import { loadView } from "./load.js";
import { heldView } from "./moderation.js";
import { badge, empty, failed, field, options, select, userText } from "./parts.js";
import { reveal, savePlace } from "./place.js";
import { forgetPlanner } from "./planner.js";
import { currentRoute, href } from "./route.js";

const VIEWS = new Map([
  ["", ["Boards", boardView]],
  ["held", ["Held scores", heldView]],
  ["load", ["Load", loadView]],
  ["cluster", ["Cluster", clusterView]],
]);

const OF_CLUSTER = ["load", "cluster"]; // These views need no leaderboard.

const [tabs, health, caller, outage, view, signOut] = "tabs health caller outage view sign-out"
  .split(" ")
  .map((id) => document.getElementById(id));

let session = new AbortController();
let viewing = new AbortController();
let leaderboards = null; // Until the cluster has accepted the user.
let drawn; // The view's route, and its list of leaderboards.

const definitionOf = (name) => leaderboards.find((each) => each.name === name);

function namesWith(chosen) {
  const names = new Set([...leaderboards.map(({ name }) => name), chosen]);
  return [...names].map((name) => [name, name]);
}

function draw() {
  const restorePlace = savePlace(view);
  viewing.abort();
  viewing = new AbortController();
  if (!leaderboards) return;
  const route = currentRoute();
  if (!VIEWS.has(route.view)) route.view = "";
  const needsBoard = !OF_CLUSTER.includes(route.view);
  if (needsBoard) route.name ||= leaderboards[0]?.name ?? "";
  const tab = ([key, [title]]) => {
    const target = href({ view: key, name: key !== "load" && route.name });
    return h("a", { href: target, "data-key": title, "aria-current": key === route.view && "page" }, title);
  };
  show(tabs, [...VIEWS].map(tab));
  const picker = select("name", namesWith(route.name), route.name, (name) => ({ view: route.view, name }));
  const isSameView = drawn?.route.view === route.view;
  const isNewPlayer = route.player && route.player !== drawn?.route.player;
  drawn = { route, picker };
  const [, make] = VIEWS.get(route.view);
  const names = leaderboards.map(({ name }) => name);
  const content =
    route.name || !needsBoard
      ? make(route, viewing.signal, field("Leaderboard", picker), definitionOf(route.name), names)
      : empty("No leaderboards yet", "Make one with ", h("code", "rankband create NAME"));
  view.replaceChildren(h("div", content));
  if (isSameView) restorePlace();
  if (isSameView && isNewPlayer) reveal(document.getElementById("chosen"));
}

function reset() {
  session.abort();
  viewing.abort();
  session = new AbortController();
  leaderboards = null;
  signOut.hidden = !token();
  for (const element of [tabs, health, caller, outage, view]) show(element);
  document.body.classList.remove("no-admin");
  forgetPlanner();
}

function signIn(complaint) {
  setToken("");
  reset();
  const input = h("input", {
    type: "password",
    autocomplete: "current-password",
    required: true,
    pattern: " *[!-~]{1,512} *",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    setToken(input.value.trim());
    start();
  };
  const form = h(
    "form.card.sign-in",
    { onsubmit },
    h("h2", "Sign in"),
    h("p", "This cluster asks for a token. You can do here what your token allows, and no more."),
    field("Token", input),
    complaint && h("p.notice.bad", { role: "alert" }, sentence(complaint)),
    h("button.primary", "Sign in"),
  );
  view.replaceChildren(form);
  input.focus();
}

function onLeaderboards(listed) {
  show(outage);
  if (!leaderboards) {
    leaderboards = listed;
    poll("status", {}, 3, session.signal, onStatus, () => show(health));
    if (token()) poll("caller", {}, 60, session.signal, onCaller, () => {});
    return draw();
  }
  const { route, picker } = drawn;
  const basis = () => JSON.stringify(route.name ? definitionOf(route.name) : leaderboards);
  const before = basis();
  leaderboards = listed;
  if (basis() !== before && route.view !== "cluster") draw();
  else show(picker, options(namesWith(route.name), route.name));
}

function onStatus({ condition, summary }) {
  const state = badge(condition, CONDITION_TONES[condition]);
  show(health, h("a", { href: href({ view: "cluster" }), title: summary }, state));
}

function onCaller({ name, role, leaderboards }) {
  const title = leaderboards.length ? `Only for ${leaderboards.join(", ")}` : "For all leaderboards";
  show(caller, h("span", { title }, userText(name), " ", badge(role)));
  document.body.classList.toggle("no-admin", role !== "admin");
}

function onFailure(failure) {
  if (failure.status === 401) return signIn(token() && failure.message);
  if (!leaderboards) show(view);
  if (!failure.isOutage) return show(outage, failed(failure));
  const isUnknown = failure.status && !leaderboards;
  const hint = isUnknown && " If other nodes are up, give the console all of them in --address.";
  const title = failure.status ? "The cluster does not answer." : "The console has stopped.";
  show(health);
  show(outage, h("p.notice.bad", h("strong", title), ` Trying again. (${failure.message})`, hint));
}

function start() {
  reset();
  show(view, h("p.loading", "Connecting…"));
  poll("leaderboards", {}, 2, session.signal, onLeaderboards, onFailure);
}

signOut.addEventListener("click", () => {
  setToken("");
  start();
});
window.addEventListener("hashchange", draw);
start();
