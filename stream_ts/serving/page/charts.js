// The two charts. Each is drawn at its real size, so its labels are never stretched.

import { duration, reward, show, svg } from "./dom.js";

const TOP = 18;
const BOTTOM = 24;
const CURVE_POINTS = 120;
const MOST_SAMPLES = 600;
// The traffic chart averages over about this many of the latest selections.
const SMOOTHING = 300;

const path = (points) => "M" + points.map((point) => point.map((n) => n.toFixed(1))).join("L");
const line = (x1, y1, x2, y2) => svg("line", { x1, y1, x2, y2 });
const label = (x, y, text, anchor = "middle") => svg("text", { x, y, "text-anchor": anchor }, text);

function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
}

// Points of a Beta density between two rewards, with a peak of 1. Logarithms keep huge counts finite.
function density({ alpha, beta, mean, low, high }, from, to) {
  const unit = (mean * (alpha + beta)) / alpha;
  const start = Math.max(from, low - (high - low) * 0.7);
  const end = Math.min(to, unit, high + (high - low));
  const logs = Array.from({ length: CURVE_POINTS }, (_, index) => {
    const x = start + ((index + 0.5) / CURVE_POINTS) * (end - start);
    const rate = Math.min(Math.max(x / unit, 1e-300), 1 - 1e-15);
    return [x, (alpha - 1) * Math.log(rate) + (beta - 1) * Math.log1p(-rate)];
  });
  const peak = Math.max(...logs.map(([, log]) => log));
  return logs.map(([x, log]) => [x, Math.exp(log - peak)]);
}

// The width of an arm's 95% interval, and never 0.
export const spread = (arm) => Math.max(arm.high - arm.low, arm.mean * 1e-9);

export function drawCurves(chart, arms, isRate) {
  const { clientWidth: width, clientHeight: height } = chart;
  const base = height - BOTTOM;
  const most = isRate ? 1 : Infinity;
  const from = Math.max(0, Math.min(...arms.map((arm) => arm.low - spread(arm) * 0.25)));
  const to = Math.min(most, Math.max(...arms.map((arm) => arm.high + spread(arm) * 0.35)));
  const x = (value) => 16 + ((value - from) / (to - from)) * (width - 32);
  const step = roundStep((to - from) / Math.max(2, width / 70));
  const parts = [line(0, base, width, base)];
  for (let tick = Math.ceil(from / step); tick * step <= to; tick++) {
    const at = x(tick * step);
    parts.push(line(at, TOP, at, base), label(at, height - 6, reward(tick * step, step, isRate)));
  }
  const narrowest = Math.min(...arms.map(spread));
  for (const arm of arms.toReversed()) {
    // True heights would flatten every arm beside a well-known one.
    const tall = (base - TOP) * Math.max(0.12, (narrowest / spread(arm)) ** 0.6);
    const points = density(arm, from, to).map(([at, y]) => [x(at), base - y * tall]);
    const d = path([[points[0][0], base], ...points, [points.at(-1)[0], base]]);
    parts.push(svg("path", { d, class: "curve", style: arm.style }, svg("title", {}, arm.name)));
  }
  show(chart, ...parts);
}

// Each arm's share of recent selections, sampled at every refresh.
export class Traffic {
  samples = [];
  #totals;
  #weights;
  #gap = 0;

  add(arms) {
    const totals = arms.map((arm) => Math.max(arm.selections, arm.wins + arm.losses));
    const before = this.#totals ?? totals;
    const fresh = totals.map((total, index) => Math.max(0, total - (before[index] ?? 0)));
    const kept = Math.exp(-fresh.reduce((sum, each) => sum + each) / SMOOTHING);
    const old = this.#weights ?? arms.map((arm) => arm.share * 10);
    this.#weights = fresh.map((each, index) => each + kept * (old[index] ?? 0));
    this.#totals = totals;

    const time = performance.now() / 1000;
    if (time - (this.samples.at(-1)?.time ?? -Infinity) < this.#gap) return;
    const sum = this.#weights.reduce((total, each) => total + each) || 1;
    this.samples.push({ time, shares: Float32Array.from(this.#weights, (each) => each / sum) });
    if (this.samples.length > MOST_SAMPLES) {
      this.samples = this.samples.filter((_, index) => index % 2 === 0);
      this.#gap = this.samples.at(-1).time - this.samples.at(-2).time;
    }
  }
}

export function drawShares(chart, arms, { samples }) {
  const { clientWidth: width, clientHeight: height } = chart;
  const [left, base, now] = [38, height - BOTTOM, samples.at(-1).time];
  const span = Math.max(10, now - samples[0].time);
  const x = (time) => width - ((now - time) / span) * (width - left);
  const y = (share) => base - share * (base - TOP);
  const parts = [0, 0.25, 0.5, 0.75, 1].flatMap((share) => [
    line(left, y(share), width, y(share)),
    label(left - 6, y(share) + 4, `${share * 100}%`, "end"),
  ]);
  parts.push(
    label(left, height - 6, `${duration(span)} ago`, "start"),
    label(width, height - 6, "now", "end"),
  );
  // The first sample is drawn a little wider, so that there is something to see at once.
  const shown = [{ ...samples[0], time: Math.max(now - span, samples[0].time - 0.5) }, ...samples];
  let below = shown.map(() => 0);
  const band = (above, name, style) => {
    const edge = (shares) => shares.map((share, index) => [x(shown[index].time), y(share)]);
    const d = path([...edge(above), ...edge(below).reverse()]);
    parts.push(svg("path", { d, class: "band", style }, svg("title", {}, name)));
    below = above;
  };
  for (const arm of arms) {
    band(below.map((sum, at) => sum + (shown[at].shares[arm.number] ?? 0)), arm.name, arm.style);
  }
  band(shown.map(() => 1), "Other arms", {});
  show(chart, ...parts);
}
