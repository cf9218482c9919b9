// The tables of results: by arm, by goal and by feature.

import { spread, triesOf } from "./arms.js";
import { html } from "./dom.js";
import { armName, card, meter, named, note, pill, soft, table } from "./parts.js";
import { link } from "./route.js";
import { amount, capital, chance, count, reward } from "./words.js";

const ROWS = 25;

const ARM = {
  title: "Arm",
  cell: (arm) => [armName(arm), arm.state !== "active" && pill(arm.state)],
};

// A table of the first arms, and a link to more of them.
export function tableOfArms(columns, arms, route) {
  const rows = Math.max(ROWS, parseInt(route.rows) || 0);
  return [
    table([ARM, ...columns], arms.slice(0, rows), (arm) => ({
      "data-key": arm.name,
      style: arm.style,
    })),
    arms.length > rows &&
      html(
        "div",
        { class: "pager" },
        html(
          "a",
          { href: link({ ...route, rows: 4 * rows }) },
          `Show more of the ${count(arms.length)} arms`,
        ),
      ),
  ];
}

export function armsTable({ arms, isRate, hasBids, isPersonal }, route) {
  const step = (arm) => Math.min(spread(arm), arm.mean) / 20;
  const tally = (field, hint) => ({
    title: capital(field),
    hint,
    cell: (arm) => count(arm[field]),
  });
  const columns = [
    {
      title: "Chance of best",
      class: "left",
      cell: (arm) => meter(chance(arm.p_best), arm.p_best),
    },
    {
      title: `${isRate ? "Rate" : "Mean reward"}${isPersonal ? " if all got it" : ""}, with 95% interval`,
      hint: "The learner’s estimate, which can differ from wins over tries",
      class: "left",
      cell: intervals(arms, step, isRate),
    },
    hasBids && { title: "Bid", cell: (arm) => amount(arm.bid) },
    hasBids && {
      title: "Value a try",
      hint: "The reward times the bid",
      cell: (arm) => reward(arm.mean * arm.bid, step(arm) * arm.bid),
    },
    {
      title: "Expected loss",
      hint: "What a try is expected to give up if this arm alone is kept",
      cell: (arm) =>
        arm.expected_loss === null
          ? "–"
          : reward(arm.expected_loss, step(arm) * arm.bid, isRate && !hasBids),
    },
    {
      title: "Share",
      hint: isPersonal
        ? "Its share of the last few thousand tries"
        : "The chance that a plain request gets this arm now",
      cell: (arm) => chance(arm.share),
    },
    tally("selections"),
    tally("wins"),
    !isRate ? { title: "Earned", cell: (arm) => amount(arm.reward_total) } : tally("losses"),
    tally("pending", "Tries whose window is still open"),
  ];
  return html(
    "section",
    { class: "card", id: "arms", "data-key": "arms", "aria-label": "Arms" },
    tableOfArms(columns, arms, route),
  );
}

// Gives the cell for an arm. All arms are drawn to one scale.
function intervals(arms, step, isRate) {
  const from = Math.min(...arms.map((arm) => Math.min(arm.low, arm.mean)));
  const to = Math.max(...arms.map((arm) => Math.max(arm.high, arm.mean)));
  const place = (value) => `${(100 * (value - from)) / (to - from || 1)}%`;
  return (arm) => {
    if (triesOf(arm) === 0) return note("Not tried yet");
    const figure = (value) => reward(value, step(arm), isRate);
    return html(
      "div",
      { class: "drawn" },
      html("b", {}, figure(arm.mean)),
      html("i", {
        class: "interval",
        style: { "--start": place(arm.low), "--at": place(arm.mean), "--end": place(arm.high) },
      }),
      html("small", { class: "soft" }, `${figure(arm.low)} – ${figure(arm.high)}`),
    );
  };
}

export function goalsTable({ arms, report }, route) {
  const column = (goal, index) => ({
    title: index ? goal : `${goal} (optimised)`,
    cell(arm) {
      const { wins = 0, total = 0 } = arm.goals?.[goal] ?? {};
      const worth = total === wins ? "" : `, worth ${amount(total)}`;
      return [
        html("b", {}, chance(wins / (triesOf(arm) || 1))),
        " ",
        html("small", { class: "soft" }, count(wins) + worth),
      ];
    },
  });
  const goals = report.settings.goals?.map(String);
  return (
    goals &&
    arms.some((arm) => arm.goals) &&
    card(
      ["Goals", note("reached, as a share of tries")],
      tableOfArms(goals.map(column), arms, route),
    )
  );
}

export function featuresTable({ arms, report: { features } }) {
  if (!features) return null;
  const armOf = (name) => arms.find((arm) => arm.name === name) ?? { name };
  const valueOf = ({ value, share }, index) => [
    index > 0 && ", ",
    named(value),
    html("small", { class: "soft" }, `\u00a0(${Math.round(100 * share)}%)`),
  ];
  const byArm = (values) =>
    [...new Set(values.map(({ arm }) => arm))].map((name) =>
      html(
        "p",
        {},
        html("b", {}, armName(armOf(name))),
        " for ",
        values.filter(({ arm }) => arm === name).map(valueOf),
      ),
    );
  const columns = [
    { title: "Feature", cell: ({ name }) => named(name) },
    {
      title: "Requests that it decides",
      hint: "The share of recent requests whose best arm changes if this feature is shuffled",
      class: "left",
      cell: ({ importance }) => meter(chance(importance), importance),
    },
    {
      title: "Best arm for each value (and how often)",
      class: "words",
      cell: ({ of, values }) => (of === "arm" ? "A feature of the arms" : byArm(values)),
    },
  ];
  return card(
    "Features that matter",
    features.length
      ? table(columns, features, ({ of, name }) => ({ "data-key": `${of} ${name}` }))
      : soft("No feature changes the choice yet."),
  );
}
