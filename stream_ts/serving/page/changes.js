// The log of changes: who changed what, and when.

import { html } from "./dom.js";
import { excerpt, named, note, soft, table } from "./parts.js";
import { count, moment } from "./words.js";

const ARM_SETTING = /^arms\.(.+?)(?:\.(prior|value|paused|payload|features|url))?$/s;
const KINDS = { create: "Created", reset: "Reset: all counts were forgotten" };

const value = (given) => (given === null || given === undefined ? "none" : excerpt(given));

const altered = (what, before, after) => [
  "Changed ",
  what,
  " from ",
  value(before),
  " to ",
  value(after),
];

// `setting` is such as "window", "arms.red" or "arms.red.paused".
function differenceInWords({ setting, before, after }) {
  const bold = (name) => html("b", {}, named(name));
  const [, arm, key] = ARM_SETTING.exec(setting) ?? [];
  if (setting === "winner")
    return after === null ? "Reopened" : ["Declared ", bold(after), " the winner"];
  if (arm === undefined) return altered(bold(setting), before, after);
  if (key === undefined) return [after === null ? "Retired " : "Added ", bold(arm)];
  if (key === "paused") return [after ? "Paused " : "Resumed ", bold(arm)];
  return altered([`the ${key === "value" ? "bid" : key} of `, bold(arm)], before, after);
}

// A list of phrases, at most `most` and then a count of the rest.
export function changeInWords({ kind, settings, unlisted = 0 }, most = 8) {
  if (KINDS[kind]) return [KINDS[kind]];
  const phrases = settings.slice(0, most).map(differenceInWords);
  const more = settings.length - phrases.length + unlisted;
  return more > 0 ? [...phrases, `And ${count(more)} more`] : phrases;
}

export function drawChanges(_study, _route, { changes }) {
  const columns = [
    { title: "When", cell: ({ time }) => moment(time) },
    {
      title: "Who",
      class: "left",
      cell: ({ author }) => (author ? named(author) : note("Not named")),
    },
    {
      title: "What",
      class: "words",
      cell: (change) => changeInWords(change, Infinity).map((words) => html("p", {}, words)),
    },
  ];
  return html(
    "section",
    { class: "card", id: "changes" },
    changes.length
      ? table(columns, changes.toReversed(), () => ({}))
      : soft("No change has been logged."),
  );
}
