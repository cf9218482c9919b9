// The stored history, for a chosen period: traffic, rates and chance of best.

import { changeInWords } from "./changes.js";
import { html } from "./dom.js";
import { armName, card, choices, note, soft } from "./parts.js";
import { numberAxis, plot, timeAxis } from "./plot.js";
import { bands, chances, OTHERS, overlays, rates, trafficOf } from "./series.js";
import { chance, moment, plural, sum } from "./words.js";

const SPANS = { "1h": 3600, "24h": 86400, "7d": 604800, "30d": 2592000, All: Infinity };
const MOST_MARKS = 9;

const spanOf = ({ period }) => (Object.hasOwn(SPANS, period) ? period : "All");

export const periodChoice = (route) =>
  html(
    "div",
    { class: "controls soft" },
    "Period",
    choices(
      "Period",
      "switch",
      Object.keys(SPANS).map((period) => [period, { ...route, period }, period === spanOf(route)]),
    ),
  );

export const legend = ({ coloured, arms }) =>
  html(
    "div",
    { class: "legend" },
    coloured.map(armName),
    arms.length > coloured.length && armName(OTHERS),
  );

// Gives the `charts`, and the `key` to what is marked on them.
export function drawHistory(study, route, data) {
  const since = Date.now() / 1000 - SPANS[spanOf(route)];
  const recent = data.history.periods.filter((period) => period.end > since);
  if (!recent.some(trafficOf)) {
    const blank = html("p", { class: "soft blank" }, "No selections in this period.");
    return { charts: card("Traffic share", blank) };
  }
  const { x, periods, changes } = layOut(recent, data.changes, since);
  const chart = (title, detail, y, shapes, beside) => {
    const over = changes.map((change, index) => flag(index, x.place(change.time)));
    return card(
      [title, note(detail)],
      plot(`${title} over time`, x, y, [shapes, overlays(study, periods)], { over, beside }),
    );
  };
  const percent = numberAxis(0, 1, true);
  const selections = plural(sum(periods, trafficOf), "selection");
  const charts = [
    chart("Traffic share", `of ${selections}`, percent, bands(study, periods), sharesNow(study)),
    chart(
      study.isRate ? "Observed rate" : "Observed mean reward",
      "(the latest may still rise)",
      ...rates(study, periods),
    ),
    chart("Chance of best", "as it stood at the time", percent, chances(study, periods)),
  ];
  return { charts, key: marks(changes, periods) };
}

// The time axis, the periods with their places on it, and the changes to mark.
function layOut(periods, log, since) {
  const [from, last] = [Math.max(since, periods[0].start), periods.at(-1)];
  const changes = log
    .filter(({ kind, time }) => kind === "update" && time > from)
    .slice(-MOST_MARKS);
  const end = Math.min(last.end, Math.max(Date.now() / 1000, last.start + 1));
  const to = Math.max(from + 1, end, ...changes.map((change) => change.time));
  const x = timeAxis(from, to);
  const placed = (period) => ({
    ...period,
    left: x.place(Math.max(from, period.start)),
    right: x.place(Math.min(to, period.end)),
  });
  return { x, periods: periods.map(placed), changes };
}

// What the next request would get, which a change alters at once.
function sharesNow({ coloured, arms }) {
  const others = {
    ...OTHERS,
    share: sum(arms, (arm) => arm.share) - sum(coloured, (arm) => arm.share),
  };
  return [
    html(
      "div",
      { class: "now" },
      [...coloured, others].map(({ name, share, style }) =>
        html("i", {
          title: `${name}: ${chance(Math.max(0, share))} now`,
          style: { ...style, height: `${100 * Math.max(0, share)}%` },
        }),
      ),
    ),
    html("span", { class: "now-label" }, "now"),
  ];
}

const flag = (index, at) =>
  html("span", { class: "flag", style: { "--at": `${at}%` } }, html("b", {}, String(index + 1)));

function marks(changes, periods) {
  return [
    changes.length > 0 &&
      html(
        "ol",
        { class: "marks", "aria-label": "Changes marked on the charts" },
        changes.map((change) =>
          html(
            "li",
            {},
            note(moment(change.time)),
            " ",
            changeInWords(change).flatMap((words) => [words, ". "]),
          ),
        ),
      ),
    periods.some((period) => period.paused) &&
      soft("Grey stretches are when learning was paused, because rewards had stopped."),
  ];
}
