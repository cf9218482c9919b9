// The fields of forms: how each setting is named, explained, written as text and read back.
//
// The server judges the values. `parse` throws only if the text cannot be sent at all.

import { parseExactly } from "./api.js";
import { armSettings } from "./arms.js";
import { span } from "./words.js";

const tidy = (number) => Number(number.toPrecision(12));

function number(text) {
  if (!Number.isFinite(Number(text)))
    throw new Error(`Expected a number such as 0.5, not “${text}”.`);
  return Number(text);
}

function percent(text) {
  const given = number(text.replace(/%$/, ""));
  if (given < 0 || given > 100)
    throw new Error(`Expected a percentage from 0 to 100, not ${given}.`);
  return tidy(given / 100);
}

function json(text) {
  try {
    return parseExactly(text);
  } catch (error) {
    throw new Error(`Expected JSON, such as {"title": "Sale"} or "text". ${error.message}.`);
  }
}

const KINDS = {
  text: { write: String, parse: String },
  number: { write: JSON.stringify, parse: number },
  whole: {
    write: JSON.stringify,
    parse: (text) => (/^-?(0|[1-9]\d*)$/.test(text) ? parseExactly(text) : text),
  },
  percent: { write: (share) => `${tidy(100 * share)}%`, parse: percent },
  duration: { write: span, parse: String },
  pair: { write: (pair) => pair.join(", "), parse: (text) => text.split(/[\s,]+/).map(number) },
  yes: {
    options: ["no", "yes"],
    write: (value) => (value ? "yes" : "no"),
    parse: (text) => text === "yes",
  },
  lines: {
    rows: 3,
    write: (list) => list.join("\n"),
    parse(text) {
      const lines = text.split("\n").map((line) => line.trim());
      if (lines.length === 1 && text.includes(","))
        throw new Error("Put each name on a line of its own: a comma does not separate names.");
      return lines.filter(Boolean);
    },
  },
  json: { rows: 3, write: (value) => JSON.stringify(value, null, 2), parse: json },
};

// `name` is the setting's path, as the server's errors give it. `blank` is what no value means.
export function field(name, kind, label, hint, more = {}) {
  const made = { name, label, hint, blank: "none", ...KINDS[kind], ...more };
  made.text = (values) => {
    const value = name.split(".").reduce((within, key) => within?.[key], values);
    return value === null || value === undefined ? "" : made.write(value);
  };
  made.shown = (values) => made.text(values).replaceAll("\n", ", ") || made.blank;
  return made;
}

const LEARNED = { blank: "left to the learner", isAdvanced: true };
const PRIOR = field(
  "prior",
  "pair",
  "Prior",
  "Alpha and beta, such as 1, 99 for a rate near 1%.",
  LEARNED,
);

export const NAME = field("name", "text", "Name", "Callers ask for it by this name.", {
  required: true,
  blank: "",
});

export const ARM_NAMES = field(
  "arms",
  "lines",
  "Arms",
  "One name on each line. Payloads and bids can be added afterwards.",
  { required: true, blank: "" },
);

export const ARM_FIELDS = [
  field("value", "number", "Bid", "What a win is worth. Arms are ranked by reward times bid.", {
    blank: "1",
  }),
  field("payload", "json", "Payload", "Any JSON. Callers get it with the decision."),
  field("url", "text", "Link", "Where the arm’s click link leads."),
  field("features", "json", "Features", "A JSON object, for the contextual learner.", {
    isAdvanced: true,
  }),
  PRIOR,
];

// Without `settings`, those of an experiment whose arms are yet to be named.
export const settingFields = (settings) =>
  [
    field(
      "reward",
      "text",
      "Reward",
      "binary: won or not. fraction: from 0 to 1. amount: a sum, such as an order’s.",
      { options: ["binary", "fraction", "amount"] },
    ),
    field(
      "window",
      "duration",
      "Window",
      "How long a decision waits for its reward, such as 90s, 10m or 7d.",
      { blank: "10m" },
    ),
    field(
      "learner",
      "text",
      "Learner",
      "adaptive follows trends and drift. contextual also uses features. textbook is plain Thompson sampling.",
      { options: ["adaptive", "contextual", "textbook"] },
    ),
    field("sticky", "yes", "Sticky", "Whether a returning user keeps their arm."),
    field(
      "goals",
      "lines",
      "Goals",
      "One on each line. The first is optimised, and the others are only counted.",
    ),
    settings &&
      field("holdout.arm", "text", "Holdout arm", "A fixed arm to measure lift against.", {
        options: ["", ...armSettings(settings).keys()],
      }),
    settings &&
      field(
        "holdout.share",
        "percent",
        "Holdout share",
        "The share of traffic that gets it, such as 5%.",
      ),
    field(
      "floor",
      "percent",
      "Floor",
      "The least share of traffic that each arm keeps, such as 1%.",
      { blank: "0%", isAdvanced: true },
    ),
    field("trial", "text", "Trial", "The event that counts as one try.", {
      options: ["decision", "impression", "reward"],
      isAdvanced: true,
    }),
    field(
      "choose_on_reward",
      "yes",
      "Choose on reward",
      "Whether each reward is answered with a new decision.",
      { isAdvanced: true },
    ),
    field(
      "half_life",
      "duration",
      "Half-life",
      "How long evidence takes to lose half its weight, such as 7d.",
      LEARNED,
    ),
    field(
      "exploration",
      "number",
      "Exploration",
      "Below 1 is greedier, and above 1 explores more.",
      LEARNED,
    ),
    PRIOR,
    field("seed", "whole", "Seed", "Another seed gives other draws.", {
      blank: "0",
      isAdvanced: true,
    }),
  ].filter(Boolean);
