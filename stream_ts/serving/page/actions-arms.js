// Adding, editing, pausing and retiring arms.

import { armSettings } from "./arms.js";
import { edit } from "./editor.js";
import { ARM_FIELDS, NAME } from "./fields.js";
import { Objection } from "./form.js";
import { named } from "./parts.js";

export const addArm = (shown, retired) =>
  edit(shown, {
    title: retired ? ["Bring back ", named(retired)] : "Add an arm",
    says: ["It starts to get traffic at once."],
    fields: [{ ...NAME, hint: "Decisions give the arm by this name." }, ...ARM_FIELDS],
    values: { name: retired },
    submit: "Add",
    apply: (editor, { name, ...own }) =>
      editor.changeArms((arms) => {
        if (arms.has(name)) throw new Objection("An arm already has this name.", "name");
        arms.set(name, own);
      }),
    done: "Added the arm.",
  });

export const editArm = (shown, arm) =>
  edit(shown, {
    title: ["Edit ", named(arm)],
    says: ["It keeps its counts. If visitors will see something new, add an arm instead."],
    fields: ARM_FIELDS,
    values: armSettings(shown.report.settings).get(arm),
    submit: "Save",
    apply: (editor, changed) => editor.changeArm(arm, changed),
    done: ["Saved ", named(arm), "."],
  });

const isLastActive = ({ report }, arm) =>
  [...armSettings(report.settings)].every(([name, own]) => (name === arm) !== Boolean(own.paused));

const NONE_LEFT = "It is the only active arm, so every request will be refused.";

export const pauseArm = (shown, arm) =>
  edit(shown, {
    title: ["Pause ", named(arm), "?"],
    says: [
      isLastActive(shown, arm) ? NONE_LEFT : "Its traffic goes to the other arms.",
      "It keeps its counts and its settings until you resume it.",
    ],
    submit: "Pause",
    isRisky: isLastActive(shown, arm),
    apply: (editor) => editor.changeArm(arm, { paused: true }),
    done: ["Paused ", named(arm), "."],
  });

export const resumeArm = (shown, arm) =>
  edit(shown, {
    title: ["Resume ", named(arm), "?"],
    says: ["It gets traffic again, as far as its results earn it."],
    submit: "Resume",
    apply: (editor) => editor.changeArm(arm, { paused: undefined }),
    done: ["Resumed ", named(arm), "."],
  });

export const retireArm = (shown, arm) =>
  edit(shown, {
    title: ["Retire ", named(arm), "?"],
    says: [
      ...(isLastActive(shown, arm) ? [NONE_LEFT] : []),
      "It gets no more traffic, and its payload, link and bid are removed. Rewards for its open decisions still count.",
    ],
    submit: "Retire",
    isRisky: true,
    apply: (editor) => editor.changeArms((arms) => arms.delete(arm)),
    done: ["Retired ", named(arm), "."],
  });
