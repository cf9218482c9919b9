// The shapes of the history charts. A period here also has `left` and `right`: its place on the axis.

import { svg } from "./dom.js";
import { numberAxis, path, shape } from "./plot.js";
import { count, moment, plural, sum } from "./words.js";

// A point of an arm's rate pools periods until it rests on this many wins, and a share of its tries.
const POINT_WINS = 20;
const POINT_SHARE = 1 / 30;
const NOTHING = { selections: 0, wins: 0, reward_total: 0 };
export const OTHERS = { name: "Other arms", style: {} };

const figuresOf = (period, arm) =>
  Object.hasOwn(period.arms, arm.name) ? period.arms[arm.name] : NOTHING;
const triesIn = (figures) => Math.max(figures.selections, figures.tries ?? 0);
export const trafficOf = (period) => sum(Object.values(period.arms), triesIn);

// Points that have no figure are left out. The dots keep a lone point visible.
function line(arm, points) {
  const known = points.filter(([, y]) => Number.isFinite(y));
  return (
    known.length > 0 && [shape("line", known, arm), shape("dot", [known.at(-1), known.at(-1)], arm)]
  );
}

export function bands({ coloured }, periods) {
  const totals = periods.map(trafficOf);
  let below = periods.map(() => 0);
  const band = (arm, above) => {
    const blocks = periods.map(({ left, right }, at) =>
      path([
        [left, below[at]],
        [left, above[at]],
        [right, above[at]],
        [right, below[at]],
      ]),
    );
    below = above;
    return svg("path", { d: blocks.join(""), class: "band", style: arm.style });
  };
  const share = (arm, at) => (100 * triesIn(figuresOf(periods[at], arm))) / (totals[at] || 1);
  return [
    coloured.map((arm) =>
      band(
        arm,
        below.map((level, at) => level + share(arm, at)),
      ),
    ),
    band(
      OTHERS,
      totals.map((total) => (total ? 100 : 0)),
    ),
  ];
}

export const chances = ({ coloured }, periods) =>
  coloured.map((arm) =>
    line(
      arm,
      periods.map((period) => [period.right, 100 * (figuresOf(period, arm).p_best ?? NaN)]),
    ),
  );

// The vertical axis, and the lines.
export function rates({ coloured, isRate }, periods) {
  const series = coloured.map((arm) =>
    pooledRates(
      arm,
      periods.filter((period) => !period.paused),
    ),
  );
  const top = Math.max(0, ...series.flat().map(([, rate]) => rate)) * 1.1 || 1;
  const y = numberAxis(0, isRate ? Math.min(1, top) : top, isRate);
  return [
    y,
    coloured.map((arm, at) =>
      line(
        arm,
        series[at].map(([x, rate]) => [x, y.place(rate)]),
      ),
    ),
  ];
}

function pooledRates(arm, periods) {
  const rows = periods
    .map((period) => ({ ...figuresOf(period, arm), at: (period.left + period.right) / 2 }))
    .filter(triesIn);
  const tries = sum(rows, triesIn);
  const enough = tries * Math.max(POINT_SHARE, POINT_WINS / (sum(rows, (row) => row.wins) || 1));
  const pools = [[]];
  for (const row of rows) {
    if (sum(pools.at(-1), triesIn) >= enough) pools.push([]);
    pools.at(-1).push(row);
  }
  if (pools.length > 1 && sum(pools.at(-1), triesIn) < enough / 2)
    pools.at(-2).push(...pools.pop());
  const mean = (pool, figure) => sum(pool, figure) / sum(pool, triesIn);
  return tries
    ? pools.map((pool) => [
        mean(pool, (row) => row.at * triesIn(row)),
        mean(pool, (row) => row.reward_total),
      ])
    : [];
}

// A column for each period, which gives its counts when pointed at, and is grey if learning paused.
export function overlays({ coloured }, periods) {
  return periods.map((period) => {
    const counts = coloured.map((arm) => {
      const figures = figuresOf(period, arm);
      return `${arm.name}: ${plural(figures.wins, "win")} of ${count(triesIn(figures))}`;
    });
    return svg(
      "rect",
      {
        x: period.left,
        width: Math.max(0, period.right - period.left),
        height: 100,
        class: period.paused ? "period paused" : "period",
      },
      svg("title", {}, [`From ${moment(period.start)}`, ...counts].join("\n")),
    );
  });
}
