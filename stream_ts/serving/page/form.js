// A dialog that says what will happen, takes some fields, and stays open until they are accepted.

import { Refusal } from "./api.js";
import { $, html, show } from "./dom.js";
import { notify } from "./frame.js";
import { soft } from "./parts.js";
import { capital } from "./words.js";

// What a form shows when it is not accepted: beside the `field` of that name, or else by its button.
export class Objection extends Error {
  constructor(words, field) {
    super();
    Object.assign(this, { words, field });
  }
}

// `save(changed)` gets the values of the fields that differ from `values`, with undefined for those
// emptied. It gives the words of a notice, or throws.
export function openForm({ title, says = [], fields = [], values = {}, submit, isRisky, save }) {
  const rows = fields.map((field, index) => fieldRow(field, `field-${index}`, field.text(values)));
  const [advanced, usual] = [true, undefined].map((kind) =>
    rows.filter((row) => row.field.isAdvanced === kind),
  );
  const general = html("div", { class: "objection", role: "alert" });
  const cancel = html("button", { type: "button", autofocus: fields.length === 0 && "" }, "Cancel");
  const accept = html("button", { class: isRisky ? "primary risky" : "primary" }, submit);
  const form = html(
    "form",
    { novalidate: "" },
    html("h2", { id: "dialog-title" }, title),
    says.map((sentence) => html("p", {}, sentence)),
    usual.map((row) => row.element),
    advanced.length > 0 &&
      html(
        "details",
        {},
        html("summary", {}, "More settings"),
        advanced.map((row) => row.element),
      ),
    html("footer", {}, general, html("div", { class: "controls" }, cancel, accept)),
  );
  cancel.onclick = () => $("dialog").close();
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (accept.ariaDisabled) return;
    accept.ariaDisabled = "true";
    show(general);
    for (const row of rows) row.object();
    try {
      const notice = await save(Object.fromEntries(rows.flatMap((row) => row.change())));
      if (form.isConnected) $("dialog").close();
      notify(notice);
      dispatchEvent(new Event("saved"));
    } catch (error) {
      const words =
        error.words ??
        (error instanceof Refusal && !error.field ? capital(error.message) : error.message);
      const row = rows.find(({ field }) => concerns(error.field, field.name));
      if (!form.isConnected || !$("dialog").open) notify("Not saved. ", words);
      else if (row) row.object(labelled(words, error.field, row.field.label));
      else show(general, words);
    }
    accept.ariaDisabled = null;
  };
  $("dialog").replaceChildren(form);
  $("dialog").close();
  $("dialog").showModal();
}

// The server may name a part of a field ("goals[1]"), its parent ("holdout") or an arm's ("arms.a.url").
function concerns(path, name) {
  const plain = path?.replace(/\[[^.]*\]$/, "");
  return (
    Boolean(plain) &&
    (plain === name ||
      name.startsWith(`${plain}.`) ||
      (plain.startsWith("arms") && plain.endsWith(`.${name}`)))
  );
}

// The server's message starts with the path of a field, which the form knows by its label.
const labelled = (words, path, label) =>
  typeof words === "string" && words.startsWith(`${path} `)
    ? label + words.slice(path.length)
    : words;

function control({ options, rows, type, blank, required }, attributes) {
  if (options)
    return html(
      "select",
      attributes,
      options.map((value) => html("option", { value }, value || blank)),
    );
  const typed = {
    ...attributes,
    placeholder: blank,
    required: required && "",
    spellcheck: "false",
    autocomplete: "off",
    autocapitalize: "off",
    dir: "auto",
  };
  return rows ? html("textarea", { ...typed, rows }) : html("input", { ...typed, type });
}

function fieldRow(field, id, text) {
  const input = control(field, { id, "aria-describedby": `${id}-error ${id}-hint` });
  const error = html("p", { id: `${id}-error`, class: "objection" });
  const hint = Object.assign(soft(field.hint), { id: `${id}-hint` });
  if (text || !field.options) input.value = text;
  const initial = input.value;
  return {
    field,
    element: html(
      "div",
      { class: "field" },
      html("label", { for: id }, field.label),
      input,
      error,
      hint,
    ),
    // No entry, or one of the field's name and its new value.
    change() {
      const given = field.options ? input.value : input.value.trim();
      if (field.required && !given) throw new Objection("This cannot be empty.", field.name);
      if (input.value === initial && !field.required) return [];
      try {
        return [[field.name, given ? field.parse(given) : undefined]];
      } catch ({ message }) {
        throw new Objection(message, field.name);
      }
    },
    object(words) {
      show(error, words);
      input.ariaInvalid = words ? "true" : null;
      if (!words) return;
      input.closest("details")?.setAttribute("open", "");
      input.focus();
    },
  };
}
