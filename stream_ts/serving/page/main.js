// Asks the server once a second, and shows the answer. The URL's fragment says what is in view.

import { Traffic } from "./charts.js";
import { $, count, duration, html, plural, show } from "./dom.js";
import { drawExperiment } from "./experiment.js";

const REFRESH_MS = 1000;
const PATIENCE_MS = 15000;
const SILENT_S = 10;
const SEARCH_FROM = 8;
const ROWS = 25;
const LEDGER = {
  read: "Every event that workers have read",
  applied: "Counted",
  duplicate: "Repeats, counted once",
  waiting: "Rewards and impressions that may still find their decision",
  unmatched: "Their decision never came, or its window had closed",
  rejected: "Refused: `stream-ts tail` can show why",
};

let view = {};
let round = 0;
let timer;

class Unauthorized extends Error {}

async function get(path, query) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(`v1/${path}?${new URLSearchParams(query)}`, {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  if (response.status === 401) throw new Unauthorized();
  const body = await response.json();
  if (!response.ok && response.status !== 404) throw new Error(body.error);
  return body;
}

function setHealth(text, alarm = "") {
  show($("health"), text);
  $("health").className = `pill ${text === "Live" ? "good" : "bad"}`;
  show($("alarm"), alarm);
  $("alarm").hidden = !alarm;
}

function drawOverview(status, chosen) {
  const { silent_seconds: silent, experiments } = status;
  if (silent !== null && silent < SILENT_S) setHealth("Live");
  else {
    const since = silent === null ? "has not reported yet" : `has been silent for ${duration(silent)}`;
    setHealth("Workers down", `A worker ${since}: it or Kafka is down. `
      + "Decisions are still made from the last model, but nothing is being learned.");
  }
  show($("install"), status.install === "stream-ts" ? "" : status.install);
  show($("total"), count(status.total));
  $("search").hidden = status.total < SEARCH_FROM;
  show($("experiments"), ...experiments.map(({ name, arms, selections }) =>
    html("a", { href: `#${new URLSearchParams({ experiment: name })}`, "aria-current": name === chosen },
      html("bdi", {}, name),
      html("small", { class: "soft" }, `${plural(arms, "arm")}, ${plural(selections, "selection")}`))));
  const unlisted = status.found - experiments.length;
  show($("unlisted"), unlisted ? `and ${count(unlisted)} more` : "");
  show($("ledger"), ...Object.entries(LEDGER).flatMap(([name, title]) => [
    html("dt", { title }, name),
    html("dd", { title: status.ledger[name] }, count(status.ledger[name])),
  ]));
  $("empty").hidden = status.total > 0;
}

function draw() {
  const { report } = view;
  $("experiment").hidden = !report?.arms;
  $("missing").hidden = !report?.error;
  show($("missing"), report?.error ?? "");
  if (report?.arms) drawExperiment(report, view);
}

function takeReport(name, segment, report) {
  if (view.name !== name || view.segment !== segment) {
    view = { name, segment, traffic: new Traffic(), painted: new Map(), numbers: new Map(), rows: ROWS };
  }
  view.report = report;
  if (!report?.arms) return;
  // Arms keep their first number: an object lists names such as "7" before the others.
  const { numbers } = view;
  for (const arm of Object.keys(report.arms)) if (!numbers.has(arm)) numbers.set(arm, numbers.size);
  view.arms = Array.from(numbers, ([arm, number]) => ({ ...report.arms[arm], name: arm, number }));
  view.traffic.add(view.arms);
}

async function refresh() {
  clearTimeout(timer);
  const [mine, began] = [++round, performance.now()];
  try {
    const status = await get("status", { search: $("search").value });
    const wanted = new URLSearchParams(location.hash.slice(1));
    const name = wanted.get("experiment") ?? view.name ?? status.experiments[0]?.name;
    const segment = wanted.get("segment") ?? "";
    const report = name && await get(`experiments/${encodeURIComponent(name)}`, { segment });
    if (mine !== round) return;
    [$("login").hidden, $("content").hidden] = [true, false];
    drawOverview(status, name);
    takeReport(name, segment, report);
    draw();
  } catch (error) {
    if (mine !== round) return;
    if (error instanceof Unauthorized) return askForToken();
    setHealth("No answer", `The server does not answer, so these figures are old. (${error.message})`);
  }
  // A large experiment is asked for less often, to leave the server free to decide.
  timer = setTimeout(refresh, Math.max(REFRESH_MS, Math.min(4 * (performance.now() - began), 10000)));
}

function askForToken() {
  const hint = sessionStorage.getItem("token") ? "That was not its token. " : "";
  show($("login-hint"), `${hint}Enter its STREAM_TS_TOKEN. It is kept in this tab only.`);
  [$("login").hidden, $("content").hidden] = [false, true];
  setHealth("Locked");
}

$("login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", $("token").value.trim());
  refresh();
};
$("segment").onchange = () => {
  location.hash = new URLSearchParams({ experiment: view.name, segment: $("segment").value });
};
$("more").onclick = () => {
  view.rows *= 4;
  draw();
};
$("search").oninput = window.onhashchange = refresh;
window.onresize = draw;

const home = new URL("v1/experiments/home", location);
show($("recipe"), `curl -X PUT ${home} -d '{"arms": ["red", "green", "blue"]}'\ncurl -X POST ${home}/decide`);
refresh();
