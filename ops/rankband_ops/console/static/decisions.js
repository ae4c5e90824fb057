// A moderator's decisions, each with what it will and will not do.

import { action, toast } from "./confirm.js";
import { h } from "./dom.js";
import { grouped, sentence } from "./format.js";
import { badge, playerLink, userText } from "./parts.js";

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

const isAmong = (periods, { window, period }) => periods.some((each) => each.window === window && each.period === period);

// `target` has a `player`, and may have a `match_id` and its `score`, or a `window` and a `period`.
// `warning` makes what the dialog says besides the effect, out of `shown`. `kept` picks, among final
// periods, those that still rank the player.
function decision(kind, name, { score, ...target }, { shown, warning = () => false, kept = (all) => all } = {}) {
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
      const rest = kept(final).length > 0 && [". It still counts in ", listed(kept(final).map(periodText)), "."];
      toast(changed ? [`${done} `, subject()] : "Nothing changed: it was so already", rest);
      // A dialog that offered this decision says what no longer holds.
      for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    },
  });
}

// Says that an id has not played, and what may have been meant.
export function strangerNotice(route, { has_played, meant }) {
  const onclick = ({ target }) => target.closest("dialog")?.close();
  const hint = meant && h("span", { onclick }, " Did you mean ", playerLink(route, meant), "?");
  return (
    !has_played &&
    h("p.notice.warn", "No recent score of ", userText(route.player), " is known on this leaderboard.", hint)
  );
}

function finalNotice(name, player, final, heading) {
  const offer = (each) =>
    h("p.offer", h("span", periodText(each)), decision("disqualify", name, { player, ...each }));
  return h(
    "div.notice.warn",
    h("strong", heading),
    " A period that is final keeps its scores. To take the player off one, disqualify them there:",
    final.map(offer),
  );
}

// What holds for a player or a team now, and the buttons that change it.
export function sanctions(route, { banned, disqualified, in_view, is_final, has_played, meant }, isTeam) {
  const { name, player } = route;
  const isRanked = !isAmong(disqualified, in_view);
  const stays = has_played && is_final && isRanked && !banned;
  const shown = { has_played, meant, stays, in_view };
  const stranger = () => strangerNotice(route, shown);
  const warning = () => [stranger(), stays && finalNotice(name, player, [in_view], "This will not change the board in view.")];
  return [
    banned && badge("banned", "bad"),
    !isTeam && decision(banned ? "unban" : "ban", name, { player }, { shown, warning }),
    isRanked && decision("disqualify", name, { player, ...in_view }, { shown, warning: stranger }),
    disqualified.map((each) => [
      badge(["disqualified in ", periodText(each)], "bad"),
      decision("reinstate", name, { player, ...each }),
    ]),
  ];
}

// The buttons for one line of history, or one held submit.
export function eventButtons(name, event, disqualified = []) {
  const { status, player, match_id, score, periods = {} } = event;
  if (status === "held") {
    return ["approve", "reject"].map((each) => decision(each, name, { player, match_id, score }));
  }
  const kept = (final) => final.filter((each) => !isAmong(disqualified, each));
  const final = kept(event.final);
  const isAll = event.final.length === Object.keys(periods).length;
  const heading = isAll ? "This will change no board." : "This will not change every board.";
  const warning = () => final.length > 0 && finalNotice(name, player, final, heading);
  const options = { shown: [final, disqualified], warning, kept };
  return status === "applied" && match_id && decision("retract", name, { player, match_id, score, periods }, options);
}
