// Every version of a job: who made it, when and why, what it changed, and the way back to it.

import { element } from "../dom.js";
import { ask, notify } from "../widgets/dialogs.js";
import { dateAndClock, word, wordFor } from "../words.js";
import { difference } from "./changes.js";
import { button } from "./fields.js";
import { patience, waitFor } from "./waiting.js";

export function versionList(session, link) {
  return session.versions.map((version) => {
    const goBack = button(word("editor.go_back"), () => restore(session, version), {
      "aria-label": word("editor.go_back_to", { version: version.version }),
      disabled: !link.may("configure"),
    });
    const current = element("span", { class: "pill" }, session.job.in_use ? word("editor.running") : word("editor.current"));
    const how = version.restores === null ? wordFor("version_kinds", version.kind) : word("editor.restores", { version: version.restores });
    return element(
      "article",
      { class: version.is_current ? "version card current" : "version card" },
      element(
        "div",
        { class: "about" },
        element("h2", {}, word("editor.version", { version: version.version })),
        element("p", {}, how),
        element("p", {}, word("editor.by", { name: version.by })),
        element("time", {}, dateAndClock(version.time)),
      ),
      element("div", { class: "fields" }, version.note ? element("q", {}, version.note) : null, difference(version)),
      version.is_current ? current : goBack,
    );
  });
}

/** The offer to use a recipe that was edited on the disk, or to keep what is in use. */
export function editedFileOffer(session, link) {
  const job = session.jobs.find(({ file_edited, number }) => file_edited && number === session.number);
  if (job === undefined) return null;
  const disabled = !link.may("configure");
  const current = session.versions.find(({ is_current }) => is_current);
  async function load() {
    if (!(await ask(word("editor.load_file_question"), word("editor.load_file"), ...warnings(session, word("editor.load_file_hint"))))) return;
    await change(session, "load-file", word("editor.file_not_loaded"));
  }
  async function putBack() {
    const hint = element("p", {}, word("editor.drop_file_hint", { version: current.version }));
    if (!(await ask(word("editor.drop_file_question"), word("editor.drop_file"), hint))) return;
    await change(session, `versions/${current.version}/restore`, word("editor.not_gone_back"));
  }
  return element(
    "div",
    { class: "offer" },
    element("p", {}, word("editor.file_edited", { file: job.recipe })),
    current && button(word("editor.drop_file"), putBack, { disabled }),
    button(word("editor.load_file"), load, { class: "primary", disabled }),
  );
}

async function restore(session, { version }) {
  const question = word("editor.go_back_question", { version });
  if (!(await ask(question, word("editor.go_back"), ...warnings(session, word("editor.go_back_hint"))))) return;
  await change(session, `versions/${version}/restore`, word("editor.not_gone_back"));
}

function warnings(session, text) {
  const outdates = element("p", { class: "problem" }, word("editor.outdates_draft"));
  return [element("p", {}, text), session.hasChanges && outdates];
}

async function change(session, route, failure) {
  const changing = session.command("POST", session.path(route), { body: {}, signal: patience() });
  const changed = await waitFor(word("editor.loading_job"), failure, changing);
  if (changed) notify(word("editor.released", { version: changed.versions[0].version }));
}
