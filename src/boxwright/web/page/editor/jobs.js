// The station's jobs: adding one from a file, choosing which to edit or to run, and retiring one.

import { element } from "../dom.js";
import { ask, attempt, notify } from "../widgets/dialogs.js";
import { changeJob } from "../widgets/header.js";
import { jobTitle, word } from "../words.js";
import { button, hint } from "./fields.js";
import { askText } from "./keyboard.js";
import { patience, waitFor } from "./waiting.js";

const LONGEST_NAME = 100;

/** `onEdit` is given the number of the job that is to be edited. */
export function jobList(session, link, onEdit) {
  const disabled = !link.may("configure");
  const add = button(word("editor.add_job"), () => upload(session, null), { class: "primary", disabled });
  const card = (job) => {
    const facts = [
      job.version !== null && word("editor.version", { version: job.version }),
      job.has_draft && word("editor.has_draft"),
      job.file_edited && word("editor.file_is_edited"),
    ];
    const use = button(word("editor.run_job"), () => changeJob(job), { disabled: !link.may("operate") });
    return element(
      "article",
      { class: job.in_use ? "job card current" : "job card", "aria-label": jobTitle(job) },
      element("div", { class: "about" }, element("h2", {}, jobTitle(job)), element("p", {}, facts.filter(Boolean).join(" · "))),
      job.in_use ? element("span", { class: "pill" }, word("editor.running")) : use,
      button(word("editor.open_job"), () => onEdit(job.number)),
      button(word("editor.rename"), () => rename(session, job), { disabled }),
      button(word("editor.replace_job"), () => upload(session, job), { disabled }),
      button(word("editor.retire"), () => retire(session, job), { disabled: disabled || job.in_use }),
    );
  };
  return [session.jobs.map(card), element("div", { class: "row" }, add, hint(word("editor.add_job_hint")))];
}

/** Add a job, or with `job` give that one a new version. */
async function upload(session, job) {
  const file = await chooseFile();
  if (file === null) return;
  if (job !== null) {
    const question = word("editor.replace_question", { job: jobTitle(job), file: file.name });
    if (!(await ask(question, word("editor.replace"), element("p", {}, word("editor.replace_hint"))))) return;
  }
  const before = session.jobs.map(({ number }) => number);
  const name = job ? null : file.name.replace(/\.job$/i, "").slice(0, LONGEST_NAME);
  const options = { query: { number: job?.number, name, note: file.name }, body: file, signal: patience() };
  const answer = await waitFor(word("editor.uploading"), word("editor.not_uploaded"), session.command("POST", "api/jobs", options));
  if (answer === null) return;
  const added = answer.jobs.find(({ number }) => !before.includes(number));
  notify(added ? word("editor.job_added", { job: jobTitle(added) }) : word("editor.job_replaced", { file: file.name }));
}

function chooseFile() {
  return new Promise((resolve) => {
    const [onchange, oncancel] = [() => resolve(input.files[0] ?? null), () => resolve(null)];
    const input = element("input", { type: "file", accept: ".job", onchange, oncancel });
    input.click();
  });
}

async function rename(session, job) {
  const name = await askText(word("editor.name"), job.name, { longest: LONGEST_NAME });
  if (name === undefined || name === job.name) return;
  await attempt(word("editor.not_renamed"), session.command("PUT", `api/jobs/${job.number}/name`, { body: { name } }));
}

async function retire(session, job) {
  const question = word("editor.retire_question", { job: jobTitle(job) });
  if (!(await ask(question, word("editor.retire"), element("p", {}, word("editor.retire_hint"))))) return;
  await attempt(word("editor.not_retired"), session.command("DELETE", `api/jobs/${job.number}`));
}
