// The small pieces that views are made of.

import { html } from "./dom.js";
import { link } from "./route.js";

const EXCERPT_CHARS = 100;

// A user's text, in its own direction.
export const named = (text) => html("bdi", {}, String(text));
export const soft = (...children) => html("p", { class: "soft" }, ...children);
export const note = (...words) => html("span", { class: "soft" }, " ", words);
export const pill = (text, kind = "") => html("span", { class: `pill ${kind}` }, text);
export const heading = (...children) => html("h1", { tabindex: -1 }, ...children);

// The start of a value of any kind.
export function excerpt(value) {
  const text = typeof value === "string" ? value : JSON.stringify(value);
  return html(
    "code",
    {},
    named(text.length > EXCERPT_CHARS ? `${text.slice(0, EXCERPT_CHARS)}…` : text),
  );
}

// An arm's name behind a dot of its colour.
export const armName = ({ name, style }) => html("span", { class: "key", style }, named(name));

// `action` names one of the functions in actions.js.
export const button = (label, action, attributes = {}) =>
  html("button", { "data-action": action, "data-key": action, ...attributes }, label);

export const card = (title, ...children) =>
  html(
    "section",
    { class: "card", "data-key": [title].flat()[0] },
    html("h2", {}, title),
    ...children,
  );

export const callout = (kind, title, words, control) =>
  html(
    "section",
    { class: `card callout ${kind}` },
    html("div", {}, html("h2", {}, title), words),
    control,
  );

// A view that has only something to say, and a way on.
export const message = (title, ...children) =>
  html("section", { class: "card message" }, heading(title), ...children);

// Links to variants of a view. Each choice is [label, route, whether it is the one shown].
export const choices = (label, kind, list) =>
  html(
    "nav",
    { class: kind, "aria-label": label },
    list.map(([text, route, isCurrent]) =>
      html("a", { href: link(route), "aria-current": isCurrent && "true" }, text),
    ),
  );

// Each column has a `title` and a `cell(row)`, and may have a `class`, a `hint`, a `head` to show
// in place of the title, and `sorted`. The first names the row. On a phone, a row is a card.
export function table(columns, rows, attributes = (row) => ({ "data-key": row.name })) {
  const shown = columns.filter(Boolean);
  const head = shown.map(({ title, head = title, hint, sorted, ...column }) =>
    html("th", { scope: "col", title: hint, class: column.class, "aria-sort": sorted }, head),
  );
  const cells = (row) =>
    shown.map((column, index) =>
      index
        ? html("td", { "data-label": column.title, class: column.class }, column.cell(row))
        : html("th", { scope: "row" }, column.cell(row)),
    );
  return html(
    "div",
    { class: "table", tabindex: 0 },
    html(
      "table",
      {},
      html("thead", {}, html("tr", {}, head)),
      html(
        "tbody",
        {},
        rows.map((row) => html("tr", attributes(row), cells(row))),
      ),
    ),
  );
}

// A figure beside a bar that is filled to `share`.
export const meter = (figure, share) =>
  html(
    "div",
    { class: "drawn" },
    html("b", {}, figure),
    html("i", { style: { "--end": `${100 * share}%` } }),
  );
