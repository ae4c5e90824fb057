// The frame around the views: signing in, tabs, the cluster's health, and outages.

import { poll, setToken, token } from "./api.js";
import { boardView } from "./board.js";
import { clusterView } from "./cluster.js";
import { h, show } from "./dom.js";
import { sentence } from "./format.js";
import { heldView } from "./moderation.js";
import { badge, empty, failed, field, options, select } from "./parts.js";
import { currentRoute, href } from "./route.js";

const VIEWS = new Map([
  ["", ["Boards", boardView]],
  ["held", ["Held scores", heldView]],
  ["cluster", ["Cluster", clusterView]],
]);

const [tabs, health, outage, view, signOut] = ["tabs", "health", "outage", "view", "sign-out"].map(
  (id) => document.getElementById(id),
);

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
  viewing.abort();
  viewing = new AbortController();
  if (!leaderboards) return;
  const route = currentRoute();
  route.name ||= leaderboards[0]?.name ?? "";
  if (!VIEWS.has(route.view)) route.view = "";
  const tab = ([key, [title]]) => {
    const target = href({ view: key, name: route.name });
    return h("a", { href: target, "aria-current": key === route.view && "page" }, title);
  };
  show(tabs, [...VIEWS].map(tab));
  const picker = select(namesWith(route.name), route.name, (name) => ({ view: route.view, name }));
  drawn = { route, picker };
  const [, make] = VIEWS.get(route.view);
  const content =
    route.name || route.view === "cluster"
      ? make(route, viewing.signal, field("Leaderboard", picker), definitionOf(route.name))
      : empty("No leaderboards yet", "Make one with ", h("code", "rankband create NAME"));
  view.replaceChildren(h("div", content));
}

function reset() {
  session.abort();
  viewing.abort();
  session = new AbortController();
  leaderboards = null;
  signOut.hidden = !token();
  for (const element of [tabs, health, outage, view]) show(element);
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
    return draw();
  }
  // Drawing anew loses what the user has typed or previewed, so only a view that is wrong is.
  const { route, picker } = drawn;
  const basis = () => JSON.stringify(route.name ? definitionOf(route.name) : leaderboards);
  const before = basis();
  leaderboards = listed;
  if (route.view !== "cluster" && basis() !== before) draw();
  else show(picker, options(namesWith(route.name), route.name));
}

function onStatus({ healthy }) {
  const state = healthy ? badge("healthy", "good") : badge("degraded", "bad");
  show(health, h("a", { href: href({ view: "cluster" }) }, state));
}

function onFailure(failure) {
  if (failure.status === 401) return signIn(token() && failure.message);
  if (!leaderboards) show(view);
  if (!failure.isOutage) return show(outage, failed(failure));
  const title = failure.status ? "The cluster does not answer." : "The console has stopped.";
  show(health);
  show(outage, h("p.notice.bad", h("strong", title), ` Trying again. (${failure.message})`));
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
