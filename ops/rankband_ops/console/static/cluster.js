// The view of the cluster: nodes, replicas, the planner, and the coordinator's reasons.

import { call } from "./api.js";
import { confirm } from "./confirm.js";
import { h, show } from "./dom.js";
import { bytes, grouped, sentence, time } from "./format.js";
import { badge, card, empty, failed, live, table } from "./parts.js";

export function clusterView(_route, signal) {
  const log = live("log", {}, 3, signal, (lines) =>
    lines.length
      ? table(lines, [
          ["When", (line) => time(line.at), "time"],
          ["What and why", (line) => line.what],
        ])
      : empty("Nothing yet", "What the coordinator does is listed here, with its reasons."),
  );
  return [
    live("status", {}, 2, signal, report),
    h("div.columns", planner(), card("Coordinator's log", h("div.long", log))),
  ];
}

const whole = (number) => grouped(Math.round(number));

function report(status) {
  const nodes = new Map(status.nodes.map((node) => [node.id, node]));
  const replica = (id, note = "") => {
    const node = nodes.get(id);
    const remark = node?.up ? note : "down";
    const tone = { down: ".bad", "out of sync": ".warn", primary: ".primary" }[remark] ?? "";
    return h(`code${tone}`, node?.address || id, remark && h("small", ` ${remark}`));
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
    ["Writes/s", (band) => whole(band.writes), "number"],
    ["Reads/s", (band) => whole(band.reads), "number"],
    ["Lag", (band) => whole(band.lag), "number"],
  ]);
  const partitions = table(status.partitions, [
    ["Partition", (partition) => partition.number, "rank"],
    ["Replicas", replicasOf, "nodes"],
    ["Epoch", (partition) => partition.epoch, "number"],
    ["Records", (partition) => whole(partition.records), "number"],
  ]);
  const waiting = [
    ...status.pending,
    ...status.blocked,
    ...status.periods,
    ...status.rollbacks.map((id) => `rollback ${id} is going on`),
  ];
  return [
    h("div", status.problems.map((problem) => h("p.notice.bad", sentence(problem)))),
    h("div", waiting.map((what) => h("p.notice.warn", `Waiting: ${what}`))),
    card("Nodes", nodeTable(status), status.paused && badge("planner paused", "warn")),
    h("div", status.steps.length > 0 && card("Running steps", stepTable(status.steps))),
    h("div.columns", card("Bands", h("div.long", bands)), card("Partitions", h("div.long", partitions))),
  ];
}

function nodeTable(status) {
  const state = ({ up, drained }) =>
    !up ? badge("down", "bad") : drained ? badge("drained", "warn") : badge("up", "good");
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
  ]);
}

const stepTable = (steps) =>
  table(steps, [
    ["Step", (step) => step.id, "rank"],
    ["Reason", (step) => step.reason],
    ["Copied", (step) => h("progress", { value: step.progress })],
  ]);

function planner() {
  const body = h("div", empty("No preview yet", "A preview changes nothing."));
  const list = (reasons) => h("ol.reasons", reasons.map((reason) => h("li", sentence(reason))));
  const ask = async (name, waiting, render) => {
    preview.disabled = true;
    show(body, h("p.loading", waiting));
    try {
      const reasons = await call(name);
      show(body, reasons.length ? render(reasons) : empty("Nothing to do", "The planner has no step."));
    } catch (failure) {
      show(body, failed(failure));
    }
    preview.disabled = false;
  };
  const run = () => {
    ask("rebalance", "Running. It goes on even if this page is closed.", (reasons) => [
      h("p.notice.good", "Done. Preview again to see if there is another round."),
      list(reasons),
    ]);
  };
  const effect = "Reads and writes go on. The planner decides anew, so steps may differ from the preview.";
  const confirmRun = () =>
    confirm({ verb: "Run", title: "Run one round of the planner?", body: h("p", effect), act: run });
  const onclick = () =>
    ask("preview", "Planning…", (reasons) => [
      list(reasons),
      h("div.foot", h("button.primary", { onclick: confirmRun }, "Run this round")),
    ]);
  const preview = h("button", { onclick }, "Preview");
  return card("Rebalance", body, preview);
}
