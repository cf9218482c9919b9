// Changes to one experiment, each made only if nobody else has changed it since it was shown.

import { call, get, getReport, pathOf } from "./api.js";
import { armSettings } from "./arms.js";
import { changeInWords } from "./changes.js";
import { html } from "./dom.js";
import { Objection, openForm } from "./form.js";
import { named } from "./parts.js";

export const isCollision = (error) => error.status === 412 || error.reason === "conflict";

// A form that changes the experiment on show. `apply` gets an Editor and the changed values.
export function edit(shown, { apply, done, ...form }) {
  const editor = new Editor(shown);
  async function save(changed) {
    await apply(editor, changed);
    return done;
  }
  openForm({ ...form, save });
}

class Editor {
  #name;
  #report;
  #changes;

  // Takes what the view was showing when its control was used.
  constructor({ name, report, changes }) {
    [this.#name, this.#report, this.#changes] = [name, report, changes];
  }

  // After a collision it takes up the new settings, so that a second try keeps the other's change.
  async send(method, action = "", body = undefined) {
    try {
      await call(method, pathOf(this.#name) + action, {
        body,
        headers: { "If-Match": `"${this.#report.revision}"` },
      });
    } catch (error) {
      throw isCollision(error) ? await this.#catchUp() : error;
    }
  }

  // `edit` takes the settings in force, and gives those to replace.
  change(edit) {
    const { settings } = this.#report;
    return this.send("PUT", "", { ...settings, ...edit(settings) });
  }

  // `edit` alters a Map of the arms' own settings.
  changeArms(edit) {
    return this.change((settings) => {
      const arms = armSettings(settings);
      edit(arms);
      return { arms: Object.fromEntries(arms) };
    });
  }

  changeArm(name, changed) {
    return this.changeArms((arms) => {
      if (!arms.has(name)) throw new Objection([named(name), " has been retired."]);
      arms.set(name, { ...arms.get(name), ...changed });
    });
  }

  async #catchUp() {
    const known = new Set(this.#changes.map((change) => JSON.stringify(change)));
    this.#report = await getReport(this.#name);
    this.#changes = (await get(`${pathOf(this.#name)}/changes`)).changes;
    const theirs = this.#changes.filter((change) => !known.has(JSON.stringify(change)));
    return new Objection([
      html("b", {}, "Someone else has just changed this experiment, so nothing was saved."),
      html(
        "ul",
        {},
        theirs.flatMap((change) =>
          changeInWords(change).map((words) =>
            html("li", {}, words, change.author && [" (", named(change.author), ")"]),
          ),
        ),
      ),
      html("p", {}, "Try again to make your change on top of theirs, or cancel."),
    ]);
  }
}
