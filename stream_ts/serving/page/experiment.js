// One experiment: its headline figures, charts and table of arms.

import { drawCurves, drawShares, spread } from "./charts.js";
import { $, chance, count, duration, html, plural, reward, show } from "./dom.js";

// An arm that is named after one of these has that colour.
const COLOURS = ["blue", "amber", "green", "violet", "red", "teal", "pink", "brown"];

// The leading arms get a colour each, which they keep while they lead.
function paint(leaders, painted) {
  const names = new Set(leaders.map((arm) => arm.name));
  for (const name of painted.keys()) if (!names.has(name)) painted.delete(name);
  const inOrder = leaders.toSorted((a, b) => a.number - b.number);
  for (const byName of [true, false]) {
    for (const { name } of inOrder) {
      const free = COLOURS.filter((colour) => ![...painted.values()].includes(colour));
      const colour = byName ? free.find((each) => each === name) : free[0];
      if (colour && !painted.has(name)) painted.set(name, colour);
    }
  }
  for (const arm of leaders) arm.style = { "--arm": `var(--${painted.get(arm.name)})` };
}

const tile = (title, figure, detail, kind = "") =>
  html("section", { class: `card ${kind}` }, html("h2", {}, title), html("b", {}, figure),
    html("p", { class: "soft" }, detail));

function liftTile({ lift, settings }, isRate) {
  const title = "Lift over the holdout";
  if (!lift) return tile(title, "–", settings.holdout ? "Only for all traffic" : "No holdout is set");
  if (lift.low === null) {
    return tile(title, "Too early", `${plural(lift.holdout.tries, "result")} from the holdout`);
  }
  const signed = (value) =>
    (value < 0 ? "−" : "+") + reward(Math.abs(value), (lift.high - lift.low) / 20, isRate);
  const gap = (value) => signed(value).replace("%", "");
  const figure = lift.relative === null
    ? signed(lift.value)
    : lift.relative.toLocaleString("en", { style: "percent", signDisplay: "always", maximumFractionDigits: 1 });
  const detail = `95%: ${gap(lift.low)} to ${gap(lift.high)} ${isRate ? "points" : "a try"}`;
  return tile(title, figure, detail, lift.low > 0 ? "good" : lift.high < 0 ? "bad" : "");
}

function tiles(report, arms, isRate) {
  const sum = (field) => arms.reduce((total, arm) => total + arm[field], 0);
  const [leader, second] = arms;
  const isTied = !leader.active || leader.p_best - (second?.p_best ?? 0) < 1e-6;
  return [
    isTied
      ? tile("Leading arm", "None yet", leader.active ? "The best arms are level" : "No arm is active")
      : tile("Leading arm", html("bdi", { style: leader.style, class: "leader" }, leader.name),
        `${chance(leader.p_best)} chance of being best`),
    liftTile(report, isRate),
    tile("Selections", count(sum("selections")),
      `${plural(sum("wins"), "win")}, ${count(sum("pending"))} pending`),
    tile("Model age", duration(report.age_seconds), "since it held every event"),
  ];
}

function rows(arms, isRate) {
  const from = Math.min(...arms.map((arm) => Math.min(arm.low, arm.mean)));
  const to = Math.max(...arms.map((arm) => Math.max(arm.high, arm.mean)));
  const place = (value) => `${(100 * (value - from)) / (to - from || 1)}%`;
  const cell = (...children) => html("td", {}, ...children);
  const drawn = (figure, kind, style, ...after) =>
    cell(html("div", {}, html("b", {}, figure), html("i", { class: kind, style }), ...after));
  return arms.map((arm) => {
    const step = Math.min(spread(arm), arm.mean) / 20;
    const figure = (value) => reward(value, step, isRate);
    return html("tr", { style: arm.style, class: arm.active ? "" : "soft" },
      html("th", { title: arm.name }, html("bdi", {}, arm.name), arm.active ? "" : " (off)"),
      drawn(chance(arm.p_best), "bar", { "--end": `${100 * arm.p_best}%` }),
      drawn(figure(arm.mean), "interval",
        { "--start": place(arm.low), "--at": place(arm.mean), "--end": place(arm.high) },
        html("small", { class: "soft" }, `${figure(arm.low)} – ${figure(arm.high)}`)),
      cell(arm.active ? reward(arm.expected_loss, step, isRate && !arm.isValued) : "–"),
      cell(chance(arm.share)),
      ...["selections", "wins", "losses", "pending"].map((field) =>
        html("td", { title: arm[field] }, count(arm[field]))));
  });
}

function settingTags({ trial, window, reward, half_life, floor, holdout }) {
  const time = (value) => (typeof value === "number" ? `${value}s` : value);
  const tags = [
    `window ${time(window)}`,
    trial !== "decision" && `trial ${trial}`,
    reward !== "binary" && `reward ${reward}`,
    half_life && `half-life ${time(half_life)}`,
    floor && `floor ${chance(floor)}`,
    holdout && `holdout ${chance(holdout.share)} on ${holdout.arm}`,
  ];
  return tags.filter(Boolean).map((tag) => html("span", { class: "pill" }, tag));
}

// `view` is what lasts between refreshes: `name`, `segment`, `traffic`, `painted` and `rows`.
export function drawExperiment(report, view) {
  const { settings } = report;
  const isRate = settings.reward !== "amount";
  // With values, arms are ranked by rate times value, and losses are in that unit.
  const isValued = Object.values(settings.arms).some((arm) => (arm.value ?? 1) !== 1);
  const arms = view.arms.map((arm) => ({ ...arm, isValued, style: {} }));
  const rank = (arm) => Math.round(arm.p_best * 1000);
  arms.sort((a, b) => b.active - a.active || rank(b) - rank(a) || b.mean - a.mean);
  const leaders = arms.slice(0, COLOURS.length);
  paint(leaders, view.painted);
  const active = leaders.filter((arm) => arm.active);

  show($("name"), view.name);
  show($("settings"), ...settingTags(settings));
  const segments = report.segments?.toSorted() ?? [];
  $("segment-choice").hidden = segments.length === 0;
  show($("segment"), new Option("All traffic", ""), ...segments.map((name) => new Option(name, name)));
  if (document.activeElement !== $("segment")) $("segment").value = view.segment;
  show($("tiles"), ...tiles(report, arms, isRate));
  const subject = isRate ? "rate" : "mean reward";
  const some = arms.length > leaders.length ? `the ${leaders.length} leading arms’` : "each arm’s";
  show($("curves-note"), `of ${some} ${subject}`);
  drawCurves($("curves"), active.length ? active : leaders, isRate);
  drawShares($("shares"), leaders.toSorted((a, b) => a.number - b.number), view.traffic);
  show($("rate-heading"), `${isRate ? "Rate" : "Mean reward"}, with 95% interval`);
  show($("arms"), ...rows(arms.slice(0, view.rows), isRate));
  $("more").hidden = arms.length <= view.rows;
  show($("more"), `Show more of the ${count(arms.length)} arms`);
}
