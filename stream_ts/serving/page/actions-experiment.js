// An experiment's life: creating it, changing its settings, and concluding, resetting or deleting it.

import { call, pathOf } from "./api.js";
import { studyOf } from "./arms.js";
import { edit, isCollision } from "./editor.js";
import { ARM_NAMES, field, NAME, settingFields } from "./fields.js";
import { Objection, openForm } from "./form.js";
import { named } from "./parts.js";
import { go, replace } from "./route.js";
import { plural, sum } from "./words.js";

export const create = () =>
  openForm({
    title: "New experiment",
    fields: [NAME, ARM_NAMES, ...settingFields()],
    submit: "Create",
    async save({ name, ...body }) {
      if (/^\.\.?$/.test(name))
        throw new Objection("An address cannot hold this name: choose another.", "name");
      await call("PUT", pathOf(name), { body, headers: { "If-None-Match": "*" } }).catch(
        (error) => {
          if (isCollision(error))
            throw new Objection("An experiment already has this name.", "name");
          throw error.field === "experiment" ? new Objection(error.message, "name") : error;
        },
      );
      go({ experiment: name, tab: "setup" });
      return ["Created ", named(name), "."];
    },
  });

export const changeSettings = (shown) =>
  edit(shown, {
    title: "Change settings",
    says: ["Counts are kept. An empty field takes its default."],
    fields: settingFields(shown.report.settings),
    values: shown.report.settings,
    submit: "Save",
    apply: (editor, changed) => editor.change((settings) => withHoldout(settings, changed)),
    done: "Saved the settings.",
  });

// The form has the holdout as two fields.
function withHoldout({ holdout }, changed) {
  const {
    "holdout.arm": arm,
    "holdout.share": share,
    ...others
  } = { "holdout.arm": holdout?.arm, "holdout.share": holdout?.share, ...changed };
  if (arm === undefined && changed["holdout.share"])
    throw new Objection("Choose the arm that the holdout gets.", "holdout.arm");
  return { ...others, holdout: arm === undefined ? null : { arm, share } };
}

export function declareWinner(shown) {
  const { arms, isPersonal } = studyOf(shown.name, shown.report);
  const options = arms.filter((arm) => arm.state === "active").map((arm) => arm.name);
  edit(shown, {
    title: "Declare a winner",
    says: [
      "Everyone will get this arm, even the holdout. Learning stops, and the results stay as they are. You can reopen the experiment later.",
      isPersonal
        ? "Different requests do best with different arms, so one arm for all is likely to earn less."
        : shown.report.verdict === "collecting" && "The evidence does not show a winner yet.",
    ].filter(Boolean),
    fields: [
      field("winner", "text", "Winner", "The most likely best comes first.", {
        options,
        required: true,
      }),
    ],
    submit: "Declare the winner",
    apply: (editor, changed) => editor.change(() => changed),
    done: "The experiment is concluded.",
  });
}

export const reopen = (shown) =>
  edit(shown, {
    title: ["Reopen ", named(shown.name), "?"],
    says: ["Traffic is shared among the arms again, and learning goes on from where it stopped."],
    submit: "Reopen",
    apply: (editor) => editor.change(() => ({ winner: null })),
    done: "The experiment is running again.",
  });

const atStake = ({ report: { arms } }) =>
  ["selection", "win"]
    .map((noun) =>
      plural(
        sum(Object.values(arms), (arm) => arm[`${noun}s`]),
        noun,
      ),
    )
    .join(" and ");

export const reset = (shown) =>
  edit(shown, {
    title: ["Reset ", named(shown.name), "?"],
    says: [
      `Its ${atStake(shown)}, its history and its users’ arms will be forgotten, and rewards for earlier decisions will not count.`,
      "The arms and settings stay. This cannot be undone.",
    ],
    submit: "Reset",
    isRisky: true,
    apply: (editor) => editor.send("POST", "/reset"),
    done: "The experiment starts afresh.",
  });

export const remove = (shown) =>
  edit(shown, {
    title: ["Delete ", named(shown.name), "?"],
    says: [
      `Its settings, its ${atStake(shown)} and its history will be removed. Callers that still ask for it will get an error.`,
      "This cannot be undone.",
    ],
    submit: "Delete",
    isRisky: true,
    apply: (editor) => editor.send("DELETE").then(() => replace({})),
    done: ["Deleted ", named(shown.name), "."],
  });
