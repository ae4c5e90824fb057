// Asking before anything changes.

import { call, refresh } from "./api.js";
import { h, show } from "./dom.js";
import { failed, field } from "./parts.js";

const TOAST_SECONDS = 8;
let toastTimer;

export function toast(...children) {
  const element = document.getElementById("toast");
  show(element, children);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => show(element), TOAST_SECONDS * 1000);
}

// The dialog stays until `act` succeeds. `reason` is "required", "optional" or left out.
// `act` is given the reason, and a signal that aborts when the dialog is closed.
export function confirm({ verb, title, body, reason, tone = "primary", act }) {
  const input = h("input", { required: reason === "required", autocomplete: "off" });
  const trouble = h("div", { role: "alert" });
  const submit = h(`button.${tone}`, verb);
  const closing = new AbortController();
  const onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    show(trouble, h("p.hint", "Waiting for the cluster…"));
    try {
      await act(input.value, closing.signal);
      dialog.close();
    } catch (failure) {
      const doubt = "It may or may not have been carried out.";
      show(trouble, failed(failure), failure.isOutage && h("p", `${doubt} Repeating it is safe.`));
      const late = "What had already reached a node may still count, even after an outage has ended.";
      if (closing.signal.aborted) toast(`Stopped trying. ${late}`);
    }
    submit.disabled = false;
    refresh();
  };
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const form = h(
    "form",
    { onsubmit },
    h("h2", title),
    body,
    reason && field(reason === "required" ? "Reason" : "Reason (optional)", input),
    trouble,
    h("div.actions", cancel, submit),
  );
  const onclose = () => {
    closing.abort();
    dialog.remove();
  };
  const dialog = h("dialog", { onclose }, form);
  document.body.append(dialog);
  dialog.showModal();
}

// A button that asks, and then makes the call `name`. `ask` returns the dialog's title and body,
// and `done` is given the answer. `shown` is whatever else those two depend on.
export function action({ verb, name, given, shown, reason, tone = "primary", ask, done }) {
  const act = async (reason, signal) => done(await call(name, { ...given, reason }, signal));
  const onclick = () => confirm({ verb, reason, tone, act, ...ask() });
  const identity = JSON.stringify([name, given, shown]);
  return h(`button.small.for-${tone}`, { type: "button", onclick, "data-for": identity }, verb);
}
