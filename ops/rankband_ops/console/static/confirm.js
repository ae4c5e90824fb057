// Asking before anything changes.

import { call, refresh } from "./api.js";
import { h, show } from "./dom.js";
import { grouped, sentence } from "./format.js";
import { failed, field, userText } from "./parts.js";

const TOAST_SECONDS = 6;
let toastTimer;

function toast(...children) {
  const element = document.getElementById("toast");
  show(element, children);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => show(element), TOAST_SECONDS * 1000);
}

// The dialog stays until `act` succeeds. `reason` is "required", "optional" or left out.
export function confirm({ verb, title, body, reason, tone = "primary", act }) {
  const input = h("input", { required: reason === "required", autocomplete: "off" });
  const trouble = h("div", { role: "alert" });
  const submit = h(`button.${tone}`, verb);
  const onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    try {
      await act(input.value);
      dialog.close();
    } catch (failure) {
      const doubt = "It may or may not have been carried out. Repeating it is safe.";
      show(trouble, failed(failure), failure.isOutage && h("p", doubt));
      if (!dialog.open) toast(title, " ", sentence(failure.message));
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
  const dialog = h("dialog", { onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
}

// For each: its effect, what is said afterwards, whether it needs a reason, and its button's tone.
const ACTIONS = {
  approve: ["It will count, in the periods that it was made for.", "Approved", "optional"],
  reject: ["It will never count.", "Rejected", "optional", "danger"],
  retract: [
    "It is taken back from every open board, as if it had never been made.",
    "Retracted",
    "required",
    "danger",
  ],
  ban: [
    "The player is hidden from its open boards, and new submits are rejected, until an unban.",
    "Banned",
    "required",
    "danger",
  ],
  unban: ["The player's entries return to the boards that are still open.", "Unbanned", "required"],
};

// A button that moderates a player of the leaderboard `name`, or with a `match_id` one submit.
export function moderate(action, name, { player, match_id, score }) {
  const [effect, done, reason, tone] = ACTIONS[action];
  const verb = sentence(action);
  const target = { name, player, match_id };
  const subject = () => [
    match_id && [`${grouped(score)} in match `, userText(match_id), " by "],
    userText(player),
    " on ",
    userText(name),
  ];
  const act = async (reason) => {
    if (await call(action, { ...target, reason })) toast(`${done} `, subject());
    else toast("Nothing changed: it was so already");
  };
  const onclick = () => {
    const title = [`${verb} `, subject(), "?"];
    confirm({ verb, title, body: h("p", effect), reason, tone, act });
  };
  const identity = JSON.stringify([action, target, score]);
  return h(`button.small.for-${tone ?? "primary"}`, { onclick, "data-for": identity }, verb);
}
