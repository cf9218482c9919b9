// Asks the server for the view that the address names, shows it, and asks again.
//
// A view has `load(route)`, which gives its data and the install's `status`; `draw(route, data)`;
// and `title(route)`. All that is on screen comes from one route and the data loaded for it.

import * as actions from "./actions.js";
import { Refusal } from "./api.js";
import { $, html, show } from "./dom.js";
import * as experiment from "./experiment.js";
import { drawFrame, drawHealth } from "./frame.js";
import * as overview from "./overview.js";
import { button, message, soft } from "./parts.js";
import * as rejects from "./rejects.js";
import { current, go, link, replace } from "./route.js";

const REFRESH_MS = 1000;
const SLOWEST_MS = 15000;
// Between refreshes the console rests this many times as long as one took, to let the server decide.
const REST = 8;

let shown = {};
let round = 0;
let timer;
let showingSaved;

const viewOf = (route) =>
  route.experiment ? experiment : route.view === "rejects" ? rejects : overview;

function present(route, data, title, content) {
  const left = shown.route;
  const hadFocus = $("view").contains(document.activeElement);
  const isElsewhere = left && (left.experiment !== route.experiment || left.view !== route.view);
  shown = { route, data };
  document.title = `${title} · stream_ts`;
  show(
    $("view"),
    html(
      "div",
      { class: "stack", "data-key": link({ e: route.experiment, v: route.view }) },
      content,
    ),
  );
  $("view").ariaBusy = null;
  if (isElsewhere) scrollTo(0, 0);
  if (isElsewhere || (hadFocus && document.activeElement === document.body)) {
    const wayBack =
      left.experiment &&
      $("view").querySelector(`tr a[href="${link({ experiment: left.experiment })}"]`);
    (wayBack || $("view").querySelector("h1")).focus({ preventScroll: !wayBack });
  }
}

function fail(route, error) {
  if (error instanceof Refusal && error.status === 401) {
    const wasLocked = $("health").textContent === "Locked";
    drawFrame(route, null);
    present(
      route,
      null,
      "Locked",
      message(
        "This server needs a token",
        soft("Its experiments are shown only to those who have one."),
        button("Enter a token", "signIn", { class: "primary" }),
      ),
    );
    if (!wasLocked) actions.signIn();
  } else if (shown.data && link(shown.route) === link(route)) {
    drawHealth("No answer", `${error.message} These figures are old.`);
  } else {
    drawHealth("No answer", error.message);
    present(
      route,
      null,
      "No answer",
      message("This view cannot be loaded", soft("It will appear once the server answers.")),
    );
  }
}

async function refresh() {
  clearTimeout(timer);
  const [mine, began, route] = [++round, performance.now(), current()];
  const view = viewOf(route);
  try {
    const data = await view.load(route, shown);
    if (mine !== round) return;
    drawFrame(route, data.status);
    present(route, data, view.title(route), view.draw(route, data));
  } catch (error) {
    if (mine !== round) return;
    fail(route, error);
  }
  const rest = Math.min(REST * (performance.now() - began), SLOWEST_MS);
  timer = setTimeout(() => document.hidden || refresh(), Math.max(REFRESH_MS, rest));
}

addEventListener("hashchange", () => {
  const search = current().search ?? "";
  if ($("search") && $("search").value !== search) $("search").value = search;
  $("view").ariaBusy = "true";
  refresh();
});
addEventListener("saved", () => (showingSaved = refresh()));
document.addEventListener("visibilitychange", () => document.hidden || refresh());
document.addEventListener("click", async ({ target }) => {
  const { action, arm } = target.closest("[data-action]")?.dataset ?? {};
  await showingSaved; // Or the next change would collide with the one just made.
  if (action) actions[action]({ name: shown.route?.experiment, ...shown.data }, arm);
});
$("view").addEventListener("input", ({ target }) => {
  const route = { ...current(), [target.name]: target.value, page: "" };
  (target.id === "search" ? replace : go)(route);
});
$("view").addEventListener("keydown", async ({ key, target }) => {
  if (key !== "Enter" || target.id !== "search") return;
  await refresh();
  $("view").querySelector("tbody a")?.click();
});
document.addEventListener("keydown", async (event) => {
  if (
    event.key !== "/" ||
    event.ctrlKey ||
    event.metaKey ||
    event.target.closest("input, select, dialog")
  )
    return;
  event.preventDefault();
  if (!$("search")) {
    history.pushState(null, "", link({}));
    await refresh();
  }
  $("search")?.focus();
});
refresh();
