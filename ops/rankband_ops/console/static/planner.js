// The card that previews and runs a round of the planner.

import { call } from "./api.js";
import { confirm } from "./confirm.js";
import { h, show } from "./dom.js";
import { sentence } from "./format.js";
import { card, empty, failed } from "./parts.js";

const EFFECT = "Reads and writes go on. The planner decides anew, so steps may differ from the preview.";

const list = (reasons) => h("ol.reasons", reasons.map((reason) => h("li", sentence(reason))));

// One card serves every drawing of the view, so a round is still shown after a change of tab.
let kept;

export const plannerCard = () => (kept ??= newCard());

export function forgetPlanner() {
  kept = undefined;
}

function newCard() {
  const body = h("div", empty("No preview yet", "A preview changes nothing."));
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
    ask("rebalance", "Running; its steps are shown above. It goes on even if this page is closed.", (reasons) => [
      h("p.notice.good", "Done. Preview again to see if there is another round."),
      list(reasons),
    ]);
  };
  const confirmRun = () =>
    confirm({ verb: "Run", title: "Run one round of the planner?", body: h("p", EFFECT), act: run });
  const onclick = () =>
    ask("preview", "Planning…", (reasons) => [
      list(reasons),
      h("div.foot", h("button.primary", { onclick: confirmRun }, "Run this round")),
    ]);
  const preview = h("button.for-admin", { onclick }, "Preview");
  return card("Rebalance", body, preview);
}
