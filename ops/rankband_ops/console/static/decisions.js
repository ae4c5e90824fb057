// A moderator's decisions, each with what it will and will not do.

import { action, toast } from "./confirm.js";
import { h } from "./dom.js";
import { grouped, sentence } from "./format.js";
import { playerLink, userText } from "./parts.js";

const DECISIONS = {
  approve: { done: "Approved", reason: "optional", effect: "It will count, in the periods that it was made for." },
  reject: { done: "Rejected", reason: "optional", tone: "danger", effect: "It will never count." },
  retract: {
    done: "Retracted",
    tone: "danger",
    effect: "It is taken back from every open board, as if it had never been made.",
  },
  ban: {
    done: "Banned",
    tone: "danger",
    effect: "The player is hidden from every open board, and new submits are rejected, until an unban.",
  },
  unban: { done: "Unbanned", effect: "The player's entries return to the boards that are still open." },
  disqualify: {
    done: "Disqualified",
    tone: "danger",
    effect: "The player leaves every board of this period, with all their scores, and those below move up.",
  },
  reinstate: { done: "Reinstated", effect: "The player returns to the boards of this period." },
};

export const periodText = ({ window, period }) =>
  period === "all" ? "all time" : [userText(window), " ", period];

export const listed = (items) => items.map((item, at) => [at > 0 && ", ", item]);

// `target` has a `player`, and may have a `match_id` and its `score`, or a `window` and a `period`.
// `warning` makes what the dialog says besides the effect, out of `shown`.
function decision(kind, name, { score, ...target }, { shown, warning = () => false } = {}) {
  const { done, reason = "required", tone, effect } = DECISIONS[kind];
  const verb = sentence(kind);
  const subject = () => [
    target.match_id && [`${grouped(score)} in match `, userText(target.match_id), " by "],
    userText(target.player),
    target.period && [" in ", periodText(target)],
    " on ",
    userText(name),
  ];
  return action({
    ...{ verb, reason, tone, name: kind, given: { name, ...target }, shown: [score, shown] },
    ask: () => ({ title: [`${verb} `, subject(), "?"], body: [h("p", effect), warning()] }),
    done: ({ changed, final = [] }) => {
      const rest = final.length > 0 && [". It still counts in ", listed(final.map(periodText)), "."];
      toast(changed ? [`${done} `, subject()] : "Nothing changed: it was so already", rest);
    },
  });
}

// Says that an id has never played, and what may have been meant.
export function strangerNotice(route, { has_played, meant }) {
  const onclick = ({ target }) => target.closest("dialog")?.close();
  const hint = meant && h("span", { onclick }, " Did you mean ", playerLink(route, meant), "?");
  return (
    !has_played &&
    h("p.notice.warn", "No score of ", userText(route.player), " is known on this leaderboard.", hint)
  );
}

export function banButton(route, { banned, has_played, meant }) {
  const shown = { has_played, meant };
  const warning = () => strangerNotice(route, shown);
  return decision(banned ? "unban" : "ban", route.name, { player: route.player }, { shown, warning });
}

function finalNotice(name, { player, periods, final }) {
  const isAll = final.length === Object.keys(periods).length;
  const offer = (each) =>
    h("p.offer", h("span", periodText(each)), decision("disqualify", name, { player, ...each }));
  return h(
    "div.notice.warn",
    h("strong", isAll ? "This will change no board. " : "This will not change every board. "),
    "A period that is final keeps the score. To take the player off one, disqualify them there:",
    final.map(offer),
  );
}

// The buttons for one line of history, or one held submit.
export function eventButtons(name, event) {
  const { kind, status, player, match_id, score, periods = {}, final } = event;
  if (kind === "disqualify") {
    const inPeriod = ([window, period]) => decision("reinstate", name, { player, window, period });
    return Object.entries(periods).map(inPeriod);
  }
  if (status === "held") {
    return ["approve", "reject"].map((each) => decision(each, name, { player, match_id, score }));
  }
  const warning = () => final.length > 0 && finalNotice(name, event);
  const retract = () => decision("retract", name, { player, match_id, score, periods }, { shown: final, warning });
  const disqualify = (each) => decision("disqualify", name, { player, ...each });
  if (status === "retracted") return final.length > 0 && disqualify(final[0]);
  return status === "applied" && match_id && retract();
}
