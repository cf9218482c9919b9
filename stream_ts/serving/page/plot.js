// A plot that fits any width. Its shapes run from 0 to 100 each way, and are stretched; its labels
// are the page's own text.

import { html, svg } from "./dom.js";
import { moment, reward } from "./words.js";

const TICKS = 5;
// The percentage of a narrow axis that a label needs for each character.
const CHAR_ROOM = 4;
const [MINUTE, HOUR, DAY] = [60, 3600, 86400];
const TIME_STEPS = [
  [1, [1, 2, 5, 10, 15, 30]],
  [MINUTE, [1, 2, 5, 10, 15, 30]],
  [HOUR, [1, 2, 3, 6, 12]],
].flatMap(([unit, counts]) => counts.map((count) => count * unit));

function roundUp(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
}

// `place` gives a value's position. The ticks are at multiples of `step`, less `shift`.
function axis(from, to, step, write, shift = 0) {
  const place = (value) => (100 * (value - from)) / (to - from);
  const first = Math.ceil((from + shift) / step);
  const length = Math.floor((to + shift) / step + 1e-9) - first + 1;
  const values = Array.from({ length }, (_, index) => (first + index) * step - shift);
  return { place, ticks: values.map((value) => [place(value), write(value + 0)]) };
}

export function numberAxis(from, to, isRate) {
  const step = roundUp((to - from) / TICKS);
  return axis(from, to, step, (value) => reward(value, step, isRate));
}

export function timeAxis(from, to) {
  const rough = (to - from) / (TICKS - 1);
  const step = TIME_STEPS.find((each) => each >= rough) ?? DAY * roundUp(Math.max(1, rough / DAY));
  const style =
    step >= DAY
      ? { day: "numeric", month: "short" }
      : { timeStyle: step < MINUTE ? "medium" : "short" };
  return axis(
    from,
    to,
    step,
    (time) => moment(time, style),
    -MINUTE * new Date(1000 * to).getTimezoneOffset(),
  );
}

// Whether labels could touch on a phone, which then shows every other one.
const isCrowded = (ticks) =>
  ticks.slice(1).some(([at, text], before) => at - ticks[before][0] < text.length * CHAR_ROOM);

// Points are [across, up].
export const path = (points) =>
  "M" + points.map(([x, y]) => `${x.toFixed(2)},${(100 - y).toFixed(2)}`).join("L");

export const shape = (kind, points, { name, style }) =>
  svg("path", { d: path(points), class: kind, style }, name && svg("title", {}, name));

// `over` holds elements to lay over the drawing, and `beside` one to put at its right.
export function plot(label, x, y, shapes, { over, beside } = {}) {
  const grid = y
    ? y.ticks.map(([at]) => [
        [0, at],
        [100, at],
      ])
    : x.ticks.map(([at]) => [
        [at, 0],
        [at, 100],
      ]);
  const labels = (kind, unit, ticks = []) =>
    html(
      "div",
      { class: kind, "aria-hidden": "true" },
      ticks.map(([at, text]) => html("span", { style: { "--at": at + unit } }, text)),
    );
  return html(
    "div",
    { class: "plot" },
    labels("y", "%", y?.ticks),
    html(
      "div",
      { class: "drawing" },
      svg(
        "svg",
        { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label },
        grid.map((line) => shape("grid", line, {})),
        shapes,
      ),
      over,
    ),
    labels(isCrowded(x.ticks) ? "x crowded" : "x", "cqw", x.ticks),
    beside,
  );
}
