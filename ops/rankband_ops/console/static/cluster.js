// The view of the cluster: its trouble, nodes, replicas and jobs, and the log of what was done.

import { h } from "./dom.js";
import { bytes, grouped, sentence, time } from "./format.js";
import { charts } from "./load.js";
import { cancelRollbackButton, cancelStepButton, nodeButtons, pauseButton } from "./operations.js";
import { badge, card, empty, live, nodeTag, table, userText } from "./parts.js";
import { plannerCard } from "./planner.js";

export const CONDITION_TONES = { healthy: "good", "at risk": "warn", outage: "bad" };
const STATE_TONES = { up: "good", draining: "warn", drained: "plain", down: "bad" };

export function clusterView(_route, signal) {
  const log = live("log", {}, 3, signal, (lines) =>
    lines.length
      ? table(lines, [
          ["When", (line) => time(line.at), "time"],
          ["What and why", (line) => line.what],
        ])
      : empty("Nothing yet", "What the coordinator and operators do is listed here, with the reasons."),
  );
  return [
    live("status", {}, 2, signal, report),
    card("Load", live("usage", {}, 2, signal, charts)),
    h("div.columns", plannerCard(), card("Log", h("div.long", log))),
  ];
}

const whole = (number) => grouped(Math.round(number));

function report(status) {
  const nodes = new Map(status.nodes.map((node) => [node.id, node]));
  const replica = (id, note = "") => {
    const node = nodes.get(id);
    const remark = node?.up ? note : "down";
    const tone = { down: "bad", "out of sync": "warn", primary: "primary" }[remark];
    return nodeTag(node?.address || id, remark, tone);
  };
  const replicasOf = ({ primary, replicas, in_sync }) => {
    const synced = Object.keys(in_sync);
    const noteOf = (id) => (synced.length && !synced.includes(id) ? "out of sync" : "");
    const ids = new Set([primary, ...replicas, ...synced].filter(Boolean));
    return [...ids].map((id) => replica(id, id === primary ? "primary" : noteOf(id)));
  };
  const bands = table(status.bands, [
    ["Band", (band) => band.id, "rank"],
    ["Replicas", (band) => band.nodes.map((id) => replica(id)), "nodes"],
    ["Entries", (band) => whole(band.entries), "number"],
    ["Keys changed/s", (band) => whole(band.writes), "number"],
    ["Keys read/s", (band) => whole(band.reads), "number"],
    ["Lag", (band) => whole(band.lag), "number"],
  ]);
  const partitions = table(status.partitions, [
    ["Partition", (partition) => partition.number, "rank"],
    ["Replicas", replicasOf, "nodes"],
    ["Epoch", (partition) => partition.epoch, "number"],
    ["Records", (partition) => whole(partition.records), "number"],
  ]);
  const waiting = [...status.pending, ...status.blocked, ...status.periods];
  const planner = h("div.tools", status.paused && badge("planner paused", "warn"), pauseButton(status.paused));
  return [
    h("div", !status.healthy && trouble(status)),
    h("div", waiting.map((what) => h("p.notice.plain", `Waiting: ${what}`))),
    card("Nodes", h("div.stacked", nodeTable(status)), planner),
    h("div", status.steps.length > 0 && card("Running steps", h("div.stacked", stepTable(status.steps)))),
    h("div", status.rollback_jobs.length > 0 && card("Rollbacks", rollbackTable(status.rollback_jobs))),
    h("div.columns", card("Bands", h("div.long", bands)), card("Partitions", h("div.long", partitions))),
  ];
}

function trouble({ condition, summary, advice }) {
  const part = (label, text) => h("div", h("dt", label), h("dd", text));
  const block = ({ level, problems, works, risk, action }) =>
    h(
      `div.notice.${level === "outage" ? "bad" : "warn"}`,
      problems.map((problem) => h("p", h("strong", sentence(problem)))),
      h("dl.advice", part("Still working", works), part("At risk", risk), part("What to do", action)),
    );
  return [h(`p.summary.${CONDITION_TONES[condition]}`, summary), advice.map(block)];
}

function nodeTable(status) {
  const state = (node) => [badge(node.state, STATE_TONES[node.state]), node.removed && badge("being removed", "warn")];
  const ifUp = (cellOf) => (node) => (node.up ? cellOf(node) : "–");
  return table(status.nodes, [
    ["Address", (node) => node.address],
    ["Id", (node) => h("code", node.id)],
    ["State", (node) => [state(node), node.id === status.coordinator && badge("coordinator")]],
    ["Zone", (node) => node.zone],
    ["Labels", (node) => node.labels.join(", ")],
    ["Primaries", (node) => status.partitions.filter((p) => p.primary === node.id).length, "number"],
    ["Partitions", (node) => node.partitions.length, "number"],
    ["Bands", (node) => node.bands.length, "number"],
    ["Entries", ifUp((node) => whole(node.entries)), "number"],
    ["Rows/s", ifUp((node) => whole(node.load)), "number"],
    ["Memory", ifUp((node) => `${bytes(node.used_bytes)} of ${bytes(node.memory_bytes)}`), "number"],
    ["", nodeButtons, "buttons"],
  ]);
}

const stepTable = (steps) =>
  table(steps, [
    ["Step", (step) => step.id, "rank"],
    ["Reason", (step) => step.reason],
    ["Moves", (step) => step.moves],
    ["Copied", (step) => h("progress", { value: step.progress })],
    ["", cancelStepButton, "buttons"],
  ]);

const rollbackTable = (jobs) =>
  table(jobs, [
    ["Rollback", (job) => h("code", job.id)],
    ["Leaderboard", (job) => userText(job.leaderboard)],
    ["State", (job) => badge(job.state, "warn")],
    ["", cancelRollbackButton, "buttons"],
  ]);
