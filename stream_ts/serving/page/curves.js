// The chart of the arms' posteriors.

import { spread } from "./arms.js";
import { card, note } from "./parts.js";
import { numberAxis, plot, shape } from "./plot.js";

const POINTS = 120;

// Points of a Beta density between two rewards, with a peak of 1. Logarithms keep huge counts finite.
function density({ alpha, beta, mean, low, high }, from, to) {
  const unit = (mean * (alpha + beta)) / alpha;
  const start = Math.max(from, low - (high - low) * 0.7);
  const end = Math.min(to, unit, high + (high - low));
  const logs = Array.from({ length: POINTS }, (_, index) => {
    const x = start + ((index + 0.5) / POINTS) * (end - start);
    const rate = Math.min(Math.max(x / unit, 1e-300), 1 - 1e-15);
    return [x, (alpha - 1) * Math.log(rate) + (beta - 1) * Math.log1p(-rate)];
  });
  const peak = Math.max(...logs.map(([, log]) => log));
  return logs.map(([x, log]) => [x, Math.exp(log - peak)]);
}

const timesBid = (arm) => ({
  ...arm,
  mean: arm.mean * arm.bid,
  low: arm.low * arm.bid,
  high: arm.high * arm.bid,
});

export function drawCurves({ arms: all, coloured, isRate, hasBids }) {
  const playing = coloured.filter((arm) => arm.state === "active");
  const arms = (playing.length ? playing : coloured)
    .map(timesBid)
    .sort((a, b) => a.p_best - b.p_best);
  const isPercent = isRate && !hasBids;
  const from = Math.max(0, Math.min(...arms.map((arm) => arm.low - spread(arm) * 0.25)));
  const to = Math.min(
    isPercent ? 1 : Infinity,
    Math.max(...arms.map((arm) => arm.high + spread(arm) * 0.35)),
  );
  const x = numberAxis(from, to, isPercent);
  const narrowest = Math.min(...arms.map(spread));
  const curves = arms.map((arm) => {
    // True heights would flatten every arm beside a well-known one.
    const tall = 98 * Math.max(0.12, (narrowest / spread(arm)) ** 0.6);
    const points = density(arm, from, to).map(([at, height]) => [x.place(at), height * tall]);
    return shape("curve", [[points[0][0], 0], ...points, [points.at(-1)[0], 0]], arm);
  });
  const whose = all.length > coloured.length ? `${arms.length} arms’` : "each arm’s";
  const subject = hasBids ? "value a try" : isRate ? "rate" : "mean reward";
  return card(
    ["Posteriors", note(`of ${whose} ${subject}, now`)],
    plot("Each arm’s posterior", x, null, curves),
  );
}
