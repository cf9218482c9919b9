// One experiment: its title, and its tabs of results, setup and changes.

import { get, getReport, pathOf, Refusal } from "./api.js";
import { studyOf } from "./arms.js";
import { drawChanges } from "./changes.js";
import { html } from "./dom.js";
import { notify } from "./frame.js";
import { choices, heading, message, named, note, pill, soft } from "./parts.js";
import { drawResults } from "./results.js";
import { link, replace } from "./route.js";
import { drawSetup } from "./setup.js";
import { chance, span, sum } from "./words.js";

const HISTORY_ROWS_A_MS = 4;
const TABS = new Map([
  [undefined, ["Results", drawResults]],
  ["setup", ["Arms and settings", drawSetup]],
  ["changes", ["Changes", drawChanges]],
]);

const tabOf = (route) => (TABS.has(route.tab) ? route.tab : undefined);

export const title = ({ experiment, segment }) =>
  segment ? `${experiment}, ${segment}` : experiment;

// `shown` is what is on screen. If its experiment has gone, the console moves on to the overview.
export async function load(route, shown) {
  const { experiment: name, segment } = route;
  const status = await get("status", { limit: 0 });
  try {
    const hasHistory = !segment && !tabOf(route);
    const [report, { changes }, history] = await Promise.all([
      getReport(name, segment),
      get(`${pathOf(name)}/changes`),
      hasHistory && loadHistory(name, shown),
    ]);
    return { status, report, changes, history };
  } catch (error) {
    if (!(error instanceof Refusal && error.status === 404)) throw error;
    if (
      error.reason !== "unknown_segment" &&
      shown.data?.report &&
      shown.route.experiment === name
    ) {
      notify(named(name), " no longer exists.");
      replace({});
    }
    return { status, missing: error.reason };
  }
}

// A wide experiment's history is large, so it is asked for less often.
async function loadHistory(name, { route, data }) {
  if (route?.experiment === name && data?.history?.freshUntil > performance.now())
    return data.history;
  const { periods } = await get(`${pathOf(name)}/history`);
  const rows = sum(periods, (period) => Object.keys(period.arms).length);
  return { periods, freshUntil: performance.now() + rows / HISTORY_ROWS_A_MS };
}

export function draw(route, data) {
  const { experiment, segment } = route;
  if (data.missing) return missing(route, data.missing);
  const tab = tabOf(route);
  const tabs = Array.from(TABS, ([key, [label]]) => [label, { experiment, tab: key }, key === tab]);
  return [
    html(
      "div",
      { class: "title" },
      heading(named(experiment), segment && note("in segment ", named(segment))),
      tags(data.report.settings),
      !tab && segmentChoice(data.report.segments, segment),
    ),
    choices("Experiment", "tabs", tabs),
    html(
      "div",
      { class: "stack", "data-key": tab },
      TABS.get(tab)[1](studyOf(experiment, data.report), route, data),
    ),
  ];
}

function missing({ experiment, segment }, reason) {
  const wayOn = (label, route) => html("a", { href: link(route) }, label);
  return reason === "unknown_segment"
    ? message(
        [named(experiment), " has not seen the segment ", named(segment)],
        soft("It will appear here once a request names it."),
        wayOn("Show all traffic", { experiment }),
      )
    : message(
        ["There is no experiment named ", named(experiment)],
        soft("It will appear here if it is created."),
        wayOn("Show all experiments", {}),
      );
}

function tags({ learner, sticky, trial, window, reward, half_life, floor, holdout }) {
  return [
    learner,
    sticky && "sticky",
    `window ${span(window)}`,
    trial !== "decision" && `trial ${trial}`,
    reward !== "binary" && `reward ${reward}`,
    half_life && `half-life ${span(half_life)}`,
    floor && `floor ${chance(floor)}`,
    holdout && [`holdout ${chance(holdout.share)} on `, named(holdout.arm)],
  ]
    .filter(Boolean)
    .map((tag) => pill(tag));
}

function segmentChoice(segments, chosen = "") {
  const option = (value, label = value) =>
    html("option", { value, selected: value === chosen && "", "data-key": value }, label);
  return (
    segments?.length > 0 &&
    html(
      "label",
      { class: "controls soft" },
      "Segment",
      html(
        "select",
        { id: "segment", name: "segment" },
        option("", "All traffic"),
        segments.toSorted().map((name) => option(name)),
      ),
    )
  );
}
