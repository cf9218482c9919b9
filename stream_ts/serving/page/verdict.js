// Where an experiment stands, in plain words.

import { triesOf } from "./arms.js";
import { html } from "./dom.js";
import { button, callout, named } from "./parts.js";
import { capital, chance } from "./words.js";

// A short label, and its kind of colour.
export function standing({ learning, verdict, selections }) {
  if (learning === "paused") return ["Learning paused", "bad"];
  if (learning === "concluded") return ["Concluded"];
  if (verdict === "winner") return ["Has a winner", "good"];
  if (verdict === "no_difference") return ["No difference"];
  return selections === 0 ? ["No selections yet"] : ["Collecting"];
}

// The arm that is most likely best, unless none stands out.
export function leaderOf([first, second]) {
  return first.state === "active" && first.p_best - (second?.p_best ?? 0) > 1e-6 ? first : null;
}

export function drawVerdict(study, route, canChange) {
  const { report } = study;
  const [kind, title, ...words] = verdict(study);
  const canConclude =
    canChange &&
    !route.segment &&
    !study.isPersonal &&
    report.learning !== "concluded" &&
    report.verdict !== "collecting";
  const warnings = report.warnings.map(({ message }) => capital(message));
  if (report.learning === "paused" && warnings.length === 0)
    warnings.push("Rewards have stopped arriving.");
  return [
    warnings.length > 0 &&
      callout(
        "warn",
        report.learning === "paused" ? "Learning is paused" : "Needs attention",
        warnings.map((warning) => html("p", {}, warning)),
      ),
    callout(
      `verdict ${kind}`,
      title,
      html("p", {}, words),
      canConclude && button("Declare a winner", "declareWinner"),
    ),
  ];
}

function verdict({ report, arms, hasBids, isPersonal }) {
  const leader = leaderOf(arms);
  const measure = hasBids ? " Arms are compared by their reward times their bid." : "";
  if (report.learning === "concluded") {
    return [
      "good",
      ["Concluded: everyone gets ", named(report.settings.winner)],
      "The figures stay as they were when it was declared the winner.",
    ];
  }
  if (arms[0].state !== "active")
    return ["bad", "Every arm is paused", "Requests are refused until one is resumed."];
  if (arms.every((arm) => triesOf(arm) === 0))
    return ["", "No traffic yet", "Figures appear once decisions are asked for."];
  if (arms[1]?.state !== "active") {
    return [
      "",
      ["Only ", named(arms[0].name), " is active"],
      "It gets all traffic, so there is nothing to compare.",
    ];
  }
  if (isPersonal) {
    return [
      "",
      "The best arm depends on the request",
      "Each request’s features decide its arm, so there is no need for a winner. ",
      `The arms’ rates and chances below are those of giving one arm to everyone.${measure}`,
    ];
  }
  if (report.verdict === "winner" && leader) {
    return [
      "good",
      [named(leader.name), " is the winner"],
      `The evidence is strong enough to act on, however often you have looked.${measure}`,
    ];
  }
  if (report.verdict === "no_difference") {
    return [
      "",
      "No difference that matters",
      `The best arms are so close that little is lost by keeping any one of them.${measure}`,
    ];
  }
  const lead = chance(leader?.p_best ?? 0);
  const article = /^(8|11|18)/.test(lead) ? "an" : "a";
  const odds = leader
    ? [named(leader.name), ` leads, with ${article} ${lead} chance of being best.`]
    : "The best arms are level.";
  return ["", "Still collecting", odds, ` It is too early to call a winner.${measure}`];
}
