// All experiments, a page at a time. The server searches and sorts them.

import { get } from "./api.js";
import { html } from "./dom.js";
import { readOnly } from "./frame.js";
import { button, choices, heading, message, named, pill, soft, table } from "./parts.js";
import { link } from "./route.js";
import { standing } from "./verdict.js";
import { capital, count } from "./words.js";

const PAGE = 25;
const ORDERS = { attention: "Attention", name: "Name", selections: "Selections", arms: "Arms" };

const pageOf = (route) => Math.min(1e6, Math.max(1, parseInt(route.page) || 1));
const sortOf = (route) => (Object.hasOwn(ORDERS, route.sort) ? route.sort : "attention");

export const title = () => "Experiments";

export async function load(route) {
  const query = {
    search: route.search,
    sort: sortOf(route),
    offset: (pageOf(route) - 1) * PAGE,
    limit: PAGE,
  };
  return { status: await get("status", query) };
}

export function draw(route, { status }) {
  const create = status.access.admin && button("New experiment", "create", { class: "primary" });
  if (status.total === 0) return empty(status, create);
  const orders = Object.entries(ORDERS).map(([sort, label]) => [
    label,
    { ...route, sort, page: "" },
    sort === sortOf(route),
  ]);
  return [
    html(
      "div",
      { class: "title" },
      heading("Experiments"),
      status.attention > 0 &&
        pill(
          `${count(status.attention)} need${status.attention === 1 ? "s" : ""} attention`,
          "warn",
        ),
      html("span", { class: "controls" }, create),
    ),
    readOnly(status.access),
    html(
      "div",
      { class: "title" },
      html("input", {
        id: "search",
        name: "search",
        type: "search",
        value: route.search,
        placeholder: "Find by name",
        "aria-label": "Find by name",
        "aria-keyshortcuts": "/",
      }),
      html("div", { class: "controls soft" }, "Sort by", choices("Sort by", "switch", orders)),
    ),
    html(
      "section",
      { class: "card", id: "experiments" },
      status.experiments.length > 0 && table(COLUMNS, status.experiments),
      pager(route, status),
    ),
  ];
}

const COLUMNS = [
  {
    title: "Experiment",
    cell: ({ name }) => html("a", { href: link({ experiment: name }) }, named(name)),
  },
  {
    title: "Status",
    class: "words",
    cell: (row) => [
      pill(...standing(row)),
      row.warnings.map((each) => html("p", { class: "warn" }, capital(each.message))),
    ],
  },
  { title: "Arms", cell: (row) => count(row.arms) },
  { title: "Selections", cell: (row) => count(row.selections) },
];

function pager(route, { found, experiments }) {
  const page = pageOf(route);
  const before = (page - 1) * PAGE;
  const turn = (label, to) =>
    html("a", { href: link({ ...route, page: to }), "data-key": label }, label);
  let extent = `${count(before + 1)} to ${count(before + experiments.length)} of ${count(found)}`;
  if (experiments.length === 0)
    extent = found
      ? "This page is past the end."
      : ["No experiment’s name contains “", named(route.search), "”."];
  return html(
    "div",
    { class: "pager" },
    html("span", { class: "soft", role: "status" }, extent),
    page > 1 && turn("Previous", Math.min(page - 1, Math.ceil(found / PAGE))),
    before + PAGE < found && turn("Next", page + 1),
  );
}

const empty = (status, create) =>
  message(
    "No experiments yet",
    create,
    readOnly(status.access),
    soft("These commands create one and ask it for a decision. This page will follow."),
    html("pre", { id: "recipe" }, recipe(status)),
  );

function recipe({ access, install }) {
  const home = new URL("v1/experiments/home", location);
  const bearing = (variable) => ` -H "Authorization: Bearer $STREAM_TS_${variable}"`;
  const arms = '["red", "green", "blue"]';
  const create =
    access.admin || access.admin_token
      ? `curl -X PUT ${home}${access.admin_token ? bearing("ADMIN_TOKEN") : ""} -d '{"arms": ${arms}}'`
      : `echo 'experiments.home.arms = ${arms}' > home.toml\nstream-ts apply home.toml --name ${install}`;
  return `${create}\ncurl -X POST ${home}/decide${access.token ? bearing("TOKEN") : ""}`;
}
