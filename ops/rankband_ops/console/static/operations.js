// An operator's actions on nodes and jobs, each with what it does.

import { action, toast } from "./confirm.js";
import { h } from "./dom.js";
import { userText } from "./parts.js";

function operation(verb, name, given, title, effect, done, more = {}) {
  const button = action({
    ...{ verb, name, given, shown: effect, ...more },
    ask: () => ({ title: [title(), "?"], body: h("p", effect) }),
    done: () => toast(done),
  });
  button.classList.add("for-admin");
  return button;
}

export function nodeButtons({ id, address, state, removed }) {
  const on = (verb, effect, done, more) =>
    operation(verb, verb.toLowerCase(), { node: id }, () => `${verb} node ${address}`, effect, done, more);
  const remove = (effect) => on("Remove", effect, `Removing ${address}`, { tone: "danger" });
  if (removed || !address) return false;
  if (state === "down") return remove("Its copies are rebuilt on other nodes now, and it is forgotten.");
  if (state === "up") {
    return on("Drain", "Its copies move to other nodes while calls go on, and it stays empty.", `Draining ${address}`);
  }
  return [
    on("Undrain", "The planner may give it copies again.", `Undrained ${address}`),
    state === "drained" && remove("Its process stops, and it is forgotten."),
  ];
}

export const pauseButton = (paused) =>
  paused
    ? operation("Resume planner", "resume", {}, () => "Resume the planner", "It splits and moves bands by itself again.", "Resumed")
    : operation(
        ...["Pause planner", "pause", {}, () => "Pause the planner"],
        "It begins no step by itself. Running steps, drains and repairs go on.",
        "Paused",
      );

export const cancelStepButton = ({ id }) =>
  operation(
    ...["Cancel step", "cancel-step", { step: id }, () => `Cancel step ${id}`],
    "What it has copied is dropped. Unless it is paused, the planner may propose it again.",
    `Cancelled step ${id}`,
    { tone: "danger" },
  );

export const cancelRollbackButton = ({ id, leaderboard, state }) =>
  state === "running" &&
  operation(
    ...["Cancel rollback", "cancel-rollback", { name: leaderboard, rollback: id }],
    () => [`Cancel rollback ${id} on `, userText(leaderboard)],
    "It stops, and every submit that it has retracted counts again.",
    `Cancelling rollback ${id}`,
    { tone: "danger", reason: "optional" },
  );
