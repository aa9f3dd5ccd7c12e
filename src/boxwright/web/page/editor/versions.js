// Every version of a job: who made it, when and why, what it changed, and the way back to it.

import { element } from "../dom.js";
import { ask, notify } from "../widgets/dialogs.js";
import { dateAndClock, word, wordFor } from "../words.js";
import { difference } from "./changes.js";
import { button, hint } from "./fields.js";
import { patience, waitFor } from "./waiting.js";

const HASH_DIGITS = 8;

export function versionList(session, link) {
  return session.versions.map((version) => {
    const goBack = button(word("editor.go_back"), () => restore(session, version), {
      "aria-label": word("editor.go_back_to", { version: version.version }),
      disabled: !link.may("configure"),
    });
    const current = element("span", { class: "pill" }, session.job.in_use ? word("editor.running") : word("editor.current"));
    const how = version.restores === null ? wordFor("version_kinds", version.kind) : word("editor.restores", { version: version.restores });
    const model = word("editor.model", { name: version.model, hash: version.model_sha256.slice(0, HASH_DIGITS) }).trim();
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
      element("div", { class: "fields" }, version.note ? element("q", {}, version.note) : null, hint(model), difference(version)),
      version.is_current ? current : goBack,
    );
  });
}

/** For each recipe that was edited on the disk, the offer to use it or to keep what is in use. */
export function editedFileOffers(session, link) {
  const disabled = !link.may("configure");
  return session.jobs
    .filter((job) => job.file_edited && (job.in_use || job === session.job))
    .map((job) =>
      element(
        "div",
        { class: "offer file" },
        element("p", {}, word("editor.file_edited", { file: job.recipe })),
        button(word("editor.drop_file"), () => putFileBack(session, job), { disabled: disabled || job.version === null }),
        button(word("editor.load_file"), () => loadFile(session, job), { class: "primary", disabled }),
      ),
    );
}

async function loadFile(session, job) {
  const content = warnings(session, job, word("editor.load_file_hint"));
  if (!(await ask(word("editor.load_file_question"), word("editor.load_file"), ...content))) return;
  await change(session, job, "load-file", word("editor.file_not_loaded"));
}

async function putFileBack(session, job) {
  const meaning = element("p", {}, word("editor.drop_file_hint", { version: job.version }));
  if (!(await ask(word("editor.drop_file_question"), word("editor.drop_file"), meaning))) return;
  await change(session, job, `versions/${job.version}/restore`, word("editor.not_gone_back"));
}

async function restore(session, { version, lacks_bad_parts: count }) {
  const { job } = session;
  const content = warnings(session, job, word("editor.go_back_hint"));
  if (count > 0) content.push(element("p", { class: "problem" }, word("editor.lacks_bad_parts", { count })));
  if (!(await ask(word("editor.go_back_question", { version }), word("editor.go_back"), ...content))) return;
  await change(session, job, `versions/${version}/restore`, word("editor.not_gone_back"));
}

function warnings(session, job, text) {
  const hasDraft = job === session.job ? session.hasChanges : job.has_draft;
  return [element("p", {}, text), hasDraft && element("p", { class: "problem" }, word("editor.outdates_draft"))];
}

async function change(session, job, route, failure) {
  const changing = session.command("POST", `api/jobs/${job.number}/${route}`, { signal: patience() });
  const changed = await waitFor(word("editor.loading_job"), failure, changing);
  if (changed) notify(word("editor.released", { version: changed.versions[0].version }));
}
