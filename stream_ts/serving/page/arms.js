// An experiment's arms as the views need them: ranked, with their bids and their colours.

// An arm that is named after one of these has that colour.
const COLOURS = ["blue", "amber", "green", "violet", "red", "teal", "pink", "brown"];

let painted = { experiment: undefined, colours: new Map() };

// Each arm's own settings by name, whether they were given as a list or as a table.
export const armSettings = ({ arms }) =>
  new Map(Array.isArray(arms) ? arms.map((name) => [String(name), {}]) : Object.entries(arms));

export const triesOf = (arm) => Math.max(arm.selections, arm.wins + arm.losses);

// The width of an arm's 95% interval, and never 0.
export const spread = (arm) => Math.max(arm.high - arm.low, arm.mean * 1e-9);

// `arms` has the best first. `coloured` has those that charts name, in the order they were added.
// It `isPersonal` if the best arm depends on the request's features.
export function studyOf(name, report) {
  const own = armSettings(report.settings);
  const arms = Object.entries(report.arms).map(([arm, figures], number) => ({
    ...figures,
    name: arm,
    number,
    bid: own.get(arm)?.value ?? 1,
    state: !own.has(arm) ? "retired" : own.get(arm).paused ? "paused" : "active",
  }));
  const isPlaying = (arm) => arm.state === "active";
  const odds = (arm) => Math.round(arm.p_best * 1000);
  arms.sort(
    (a, b) => isPlaying(b) - isPlaying(a) || odds(b) - odds(a) || b.mean * b.bid - a.mean * a.bid,
  );
  // A former leader is a large part of the history, so the most tried arms keep a colour too.
  const busiest = arms.toSorted((a, b) => triesOf(b) - triesOf(a));
  const notable = new Set([...arms.slice(0, COLOURS.length / 2), ...busiest]);
  const coloured = [...notable].slice(0, COLOURS.length).sort((a, b) => a.number - b.number);
  paint(name, coloured);
  const hasBids = arms.some((arm) => arm.bid !== 1);
  const isRate = report.settings.reward !== "amount";
  return {
    name,
    report,
    arms,
    coloured,
    hasBids,
    isRate,
    isPersonal: report.features?.some(({ of }) => of === "request") ?? false,
    isValued: !isRate || hasBids || Boolean(report.bids),
  };
}

// An arm keeps its colour for as long as it has one.
function paint(experiment, arms) {
  if (painted.experiment !== experiment) painted = { experiment, colours: new Map() };
  const { colours } = painted;
  for (const name of colours.keys())
    if (!arms.some((arm) => arm.name === name)) colours.delete(name);
  for (const byName of [true, false]) {
    for (const { name } of arms) {
      const free = COLOURS.filter((colour) => ![...colours.values()].includes(colour));
      const colour = byName ? free.find((each) => each === name) : free[0];
      if (colour && !colours.has(name)) colours.set(name, colour);
    }
  }
  for (const arm of arms) arm.style = { "--arm": `var(--${colours.get(arm.name)})` };
}
