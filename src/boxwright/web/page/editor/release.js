// The last step: what has changed, what that does, a note on why, and the button.

import { element } from "../dom.js";
import { notify } from "../widgets/dialogs.js";
import { word } from "../words.js";
import { difference } from "./changes.js";
import { button, hint, textField, toggle } from "./fields.js";
import { effect, findings } from "./flips.js";
import { Panel } from "./panel.js";
import { patience, waitFor } from "./waiting.js";

export class Release {
  #session;
  #panels;
  #note = "";

  /** `goTo` opens another of the editor's steps. */
  constructor(session, goTo) {
    this.#session = session;
    this.goTo = goTo;
    this.#panels = [
      new Panel({ id: "release-changes", class: "card fields" }, () => this.#changes()),
      new Panel({ id: "release-form", class: "card fields" }, () => this.#form()),
    ];
    this.node = element("div", { id: "release" }, this.#panels.map(({ node }) => node));
    // A note belongs to one draft, and must not turn up under the next.
    session.on("change", () => session.hasChanges || (this.#note = ""));
  }

  draw() {
    for (const panel of this.#panels) panel.draw();
  }

  #changes() {
    const { draft, hasChanges } = this.#session;
    if (!hasChanges) return element("p", { class: "empty" }, word("editor.nothing_changed"));
    return [
      element("h2", {}, word("editor.what_changes", { version: draft.base_version })),
      difference(draft),
      element("h2", {}, word("editor.what_it_does")),
      effect(this.#session),
    ];
  }

  #form() {
    const session = this.#session;
    const setNote = (note) => {
      this.#note = note;
      this.draw();
    };
    const reasons = [word("editor.reason_false_alarms"), word("editor.reason_missed"), word("editor.reason_part"), word("editor.reason_light")];
    const isProved = session.isPreviewFresh && session.preview.can_release;
    const isBlocked = session.preview?.blockers.length > 0;
    const release = button(word("editor.release_now"), () => this.#release(), {
      class: "primary large",
      disabled: !isProved || !this.#note,
    });
    if (!session.hasChanges) return release;
    if (isBlocked) return [findings(session), button(word("editor.see_parts"), () => this.goTo("compare")), release];
    let next = session.job.in_use ? word("editor.release_hint") : word("editor.release_idle_hint");
    if (!this.#note) next = word("editor.note_needed");
    if (!isProved) next = word("editor.wait_for_trial");
    return [
      findings(session),
      element("h2", {}, word("editor.why")),
      element("div", { class: "chips" }, reasons.map((reason) => toggle(reason, reason === this.#note, () => setNote(reason)))),
      textField(word("editor.note"), this.#note, setNote, { none: word("editor.write_note") }),
      release,
      hint(next),
    ];
  }

  /** The revision is the one that was tried, so nothing is released that nobody has seen. */
  async #release() {
    const session = this.#session;
    const body = { note: this.#note, revision: session.preview.revision };
    const releasing = session.command("POST", session.path("draft/release"), { body, signal: patience() });
    const released = await waitFor(word("editor.releasing"), word("editor.not_released"), releasing);
    if (released === null) return;
    notify(word("editor.released", { version: released.versions[0].version }));
    this.goTo("versions");
  }
}
