// The results tab: the verdict, the headline figures, the charts and the tables.

import { armsTable, featuresTable, goalsTable } from "./breakdowns.js";
import { drawCurves } from "./curves.js";
import { html } from "./dom.js";
import { drawHistory, legend, periodChoice } from "./history.js";
import { armName, soft } from "./parts.js";
import { link } from "./route.js";
import { drawVerdict, leaderOf } from "./verdict.js";
import { chance, count, duration, plural, relative, reward, sum } from "./words.js";

export function drawResults(study, route, data) {
  const history = data.history ? drawHistory(study, route, data) : {};
  const { visibility, folded } = study.report;
  return [
    drawVerdict(study, route, data.status.access.admin),
    html("div", { id: "tiles", "data-key": "tiles" }, tiles(study)),
    armsTable(study, route),
    folded &&
      soft(
        `Not listed: ${plural(folded.arms, "arm")} retired long ago, with ${plural(folded.selections, "selection")} and ${plural(folded.wins, "win")}.`,
      ),
    visibility &&
      soft(
        `How often each position of a slate is seen, from the first: ${visibility.map(chance).join(", ")}.`,
      ),
    featuresTable(study),
    html(
      "div",
      { class: "title", "data-key": "period" },
      legend(study),
      data.history && periodChoice(route),
    ),
    html("div", { class: "charts", "data-key": "charts" }, drawCurves(study), history.charts),
    history.key,
    route.segment &&
      soft(
        "History is kept for ",
        html("a", { href: link({ experiment: study.name }) }, "all traffic"),
        ", and not for each segment.",
      ),
    goalsTable(study, route),
  ];
}

const tile = (title, figure, detail, kind = "") =>
  html(
    "section",
    { class: `card ${kind}` },
    html("h2", {}, title),
    html("b", {}, figure),
    soft(detail),
  );

function tiles(study) {
  const { report, arms } = study;
  const total = (field) => sum(arms, (arm) => arm[field]);
  const leader = leaderOf(arms);
  const leading = study.isPersonal ? "Best single arm" : "Leading arm";
  return [
    leader
      ? tile(
          leading,
          armName(leader),
          `${chance(leader.p_best)} chance of being best`,
          leader.name.length > 14 ? "leader long" : "leader",
        )
      : tile(
          leading,
          "None yet",
          arms[0].state === "active" ? "The best arms are level" : "No arm is active",
        ),
    liftTile(study),
    tile(
      "Selections",
      count(total("selections")),
      `${plural(total("wins"), "win")}, ${count(total("pending"))} pending`,
    ),
    tile("Model age", duration(report.age_seconds), "since it held every event"),
  ];
}

function liftTile({ report: { lift, settings }, isValued }) {
  const title = "Lift over the holdout";
  if (!lift)
    return tile(title, "–", settings.holdout ? "Only for all traffic" : "No holdout is set");
  if (lift.low === null)
    return tile(title, "Too early", `${plural(lift.holdout.tries, "result")} from the holdout`);
  const signed = (value) =>
    (value < 0 ? "−" : "+") + reward(Math.abs(value), (lift.high - lift.low) / 20, !isValued);
  const [value, low, high] = [lift.value, lift.low, lift.high].map((one) =>
    signed(one).replace("%", ""),
  );
  const detail = `${value} ${isValued ? "in value" : "points"} a try (95%: ${low} to ${high})`;
  if (lift.low <= 0 && lift.high >= 0) return tile(title, "Not clear yet", detail);
  const figure = lift.relative === null ? signed(lift.value) : relative(lift.relative);
  return tile(title, figure, detail, lift.low > 0 ? "good" : "bad");
}
