// The tab of arms and settings, with the controls that change them.

import { armSettings } from "./arms.js";
import { tableOfArms } from "./breakdowns.js";
import { html } from "./dom.js";
import { settingFields } from "./fields.js";
import { readOnly } from "./frame.js";
import { button, card, excerpt, named, soft } from "./parts.js";
import { amount } from "./words.js";

export function drawSetup(study, route, { status: { access } }) {
  const { settings } = study.report;
  const control = (...given) =>
    access.admin && html("div", { class: "controls corner" }, button(...given));
  const inOrder = study.arms.toSorted((a, b) => a.number - b.number);
  return [
    readOnly(access),
    card(
      "Arms",
      control("Add an arm", "addArm"),
      tableOfArms(armColumns(settings, access.admin), inOrder, route),
    ),
    card(
      "Settings",
      control("Change settings", "changeSettings"),
      html(
        "dl",
        { class: "settings" },
        settingFields(settings).map((field) =>
          html(
            "div",
            {},
            html("dt", {}, field.label),
            html("dd", {}, named(field.shown(settings))),
          ),
        ),
      ),
    ),
    access.admin &&
      card(
        "Conclude, reset or delete",
        html(
          "div",
          { class: "endings" },
          settings.winner === null
            ? [
                soft("Give everyone one arm, and keep the results as they are."),
                button("Declare a winner", "declareWinner"),
              ]
            : [
                soft(
                  "Everyone gets ",
                  named(settings.winner),
                  ". Go back to choosing among the arms.",
                ),
                button("Reopen", "reopen"),
              ],
          soft("Forget all that has been learned, and keep the settings."),
          button("Reset", "reset", { class: "risky" }),
          soft("Remove the experiment, and free its name."),
          button("Delete", "remove", { class: "risky" }),
        ),
      ),
  ];
}

function armColumns(settings, canChange) {
  const own = armSettings(settings);
  const column = (title, key) =>
    [...own.values()].some((arm) => key in arm) && {
      title,
      class: "words",
      cell: ({ name }) => key in (own.get(name) ?? {}) && excerpt(own.get(name)[key]),
    };
  return [
    { title: "Bid", cell: (arm) => (arm.state === "retired" ? null : amount(arm.bid)) },
    column("Payload", "payload"),
    column("Link", "url"),
    column("Features", "features"),
    canChange && { title: "Actions", class: "actions", cell: armControls },
  ];
}

function armControls({ name, state }) {
  const control = (label, action, key = action) =>
    button(label, action, { "data-arm": name, "data-key": key, "aria-label": `${label} ${name}` });
  if (state === "retired") return control("Bring back", "addArm");
  return [
    control("Edit", "editArm"),
    state === "paused"
      ? control("Resume", "resumeArm", "pause")
      : control("Pause", "pauseArm", "pause"),
    control("Retire", "retireArm"),
  ];
}
