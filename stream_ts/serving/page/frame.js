// What surrounds every view: the install's health, who is signed in, the places, and the ledger.

import { token } from "./api.js";
import { $, html, show } from "./dom.js";
import { button, named, soft } from "./parts.js";
import { link } from "./route.js";
import { capital, count, duration } from "./words.js";

const SILENT_S = 10;
const NOTICE_MS = 8000;
const LEDGER = {
  read: "Every event that workers have read",
  applied: "Counted",
  duplicate: "Repeats, counted once",
  waiting: "Rewards and impressions that may still find their decision",
  unmatched: "Their decision never came, or its window had closed",
  rejected: "Refused: Rejects says why",
};

let noticeTimer;

export function notify(...words) {
  show($("notice"), ...words);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => show($("notice")), NOTICE_MS);
}

export function drawHealth(state, alarm) {
  show($("health"), state);
  $("health").className = `pill ${state === "Live" ? "good" : "bad"}`;
  show($("alarm"), alarm);
}

// `status` is null while the server refuses to give it.
export function drawFrame(route, status) {
  $("content").classList.toggle("locked", !status);
  show($("account"), status && account(status.access));
  if (!status) return drawHealth("Locked");
  drawHealth(...health(status.silent_seconds, status.unread_sources));
  show($("install"), status.install !== "stream-ts" && status.install);
  const place = (title, view, figure) =>
    html(
      "a",
      { href: link({ view }), "aria-current": route.view === view && "true" },
      title,
      html("span", { class: "soft" }, count(figure)),
    );
  show(
    $("places"),
    place("Experiments", undefined, status.total),
    place("Rejects", "rejects", status.ledger.rejected),
  );
  show(
    $("ledger"),
    html("h2", {}, "Ledger"),
    html(
      "dl",
      {},
      Object.entries(LEDGER).map(([name, title]) => [
        html("dt", { title }, capital(name)),
        html("dd", {}, count(status.ledger[name])),
      ]),
    ),
    soft(
      html("a", { href: "openapi.json" }, "OpenAPI"),
      " · ",
      html("a", { href: "asyncapi.json" }, "AsyncAPI"),
    ),
  );
}

// Why a view has no controls, if it has none.
export function readOnly({ admin, admin_token: hasAdminToken }) {
  if (admin) return null;
  return html(
    "p",
    { class: "soft", id: "read-only" },
    hasAdminToken
      ? [
          "Read only: changes need the admin token. ",
          button("Sign in as an admin", "signIn", { class: "plain" }),
        ]
      : [
          "Read only: this server has no admin token. Start it with STREAM_TS_ADMIN_TOKEN, or use ",
          html("code", {}, "stream-ts apply"),
          ".",
        ],
  );
}

function health(silent, unread) {
  if (silent !== null && silent < SILENT_S) {
    if (!unread.length) return ["Live"];
    return [
      "Source unread",
      `No worker is reading ${unread.join(", ")}, so no window closes. ` +
        "Give every worker the file that names it, with --config.",
    ];
  }
  const since =
    silent === null ? "has not reported yet" : `has been silent for ${duration(silent)}`;
  return [
    "Workers down",
    `A worker ${since}: it or Kafka is down. ` +
      "Decisions are still made from the last model, but nothing is being learned.",
  ];
}

const account = ({ author }) =>
  token.get() && [author && named(author), button("Sign out", "signOut", { class: "plain" })];
