// The latest events that workers refused, and why.

import { get } from "./api.js";
import { html } from "./dom.js";
import { heading, named, pill, soft, table } from "./parts.js";
import { link } from "./route.js";
import { count, moment } from "./words.js";

const COLUMNS = [
  { title: "When", cell: ({ time }) => moment(time) },
  {
    title: "Experiment",
    class: "words",
    cell: ({ experiment }) =>
      experiment ? html("a", { href: link({ experiment }) }, named(experiment)) : "–",
  },
  {
    title: "Reason",
    class: "words",
    cell: ({ reason, message }) => [pill(reason, "bad"), html("p", {}, message)],
  },
  {
    title: "From",
    class: "words soft",
    cell: ({ origin }) =>
      Object.entries(origin)
        .map((each) => each.join(" "))
        .join(", "),
  },
];

export const title = () => "Rejects";

export async function load() {
  const [status, { rejects }] = await Promise.all([get("status", { limit: 0 }), get("rejects")]);
  return { status, rejects };
}

export function draw(_, { status, rejects }) {
  const total = status.ledger.rejected;
  const none = total
    ? "Kafka no longer keeps the events that were refused."
    : "No event has been refused.";
  return [
    heading("Rejects"),
    rejects.length > 0 &&
      soft(
        `The latest ${count(rejects.length)} of ${count(total)} refused events. `,
        html("code", {}, "stream-ts tail --rejects"),
        " shows the events themselves.",
      ),
    html(
      "section",
      { class: "card", id: "rejects" },
      rejects.length
        ? table(COLUMNS, rejects, ({ origin }) => ({ "data-key": JSON.stringify(origin) }))
        : soft(none),
    ),
  ];
}
