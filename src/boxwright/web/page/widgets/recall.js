// The parts that passed under one version of a job, in a dialog: what to fetch back after a wrong release.

import { get, inWords, NO_LIMIT, request } from "../api.js";
import { element } from "../dom.js";
import { count, dateAndClock, failure, jobName, jobTitle, listed, word } from "../words.js";
import { attempt, downloadOnTap, openDialog } from "./dialogs.js";
import { recordHeadings, recordRow } from "./record-row.js";

export async function openRecall() {
  const asking = get("api/choices");
  if (!(await attempt(word("recall.failed"), asking))) return;
  const jobs = (await asking).jobs.filter(({ versions }) => versions.length > 0);
  const job = element("select", { name: "job" }, jobs.map((each) => option(each.number, jobTitle(each))));
  const version = element("select", { name: "version" });
  const save = element("button", { type: "button", class: "primary", disabled: true }, word("history.download_parts"));
  const result = element("div", { class: "result", role: "status" });
  let wanted = null;

  function offerVersions() {
    const versions = jobs[job.selectedIndex]?.versions ?? [];
    version.replaceChildren(option("", word("recall.choose")), ...versions.map(versionOption));
    find();
  }

  async function find() {
    const own = (wanted = { job: job.value, version: version.value });
    save.disabled = true;
    result.replaceChildren(element("p", { class: "empty" }, word(own.version ? "recall.reading" : "recall.help")));
    if (!own.version) return;
    try {
      const found = await (await request("api/recall", { query: own, signal: NO_LIMIT })).json();
      if (own !== wanted) return;
      result.replaceChildren(...describe(found));
      save.disabled = false;
    } catch (error) {
      if (own === wanted) result.replaceChildren(problem(failure(word("recall.failed"), inWords(error))));
    }
  }

  job.addEventListener("change", offerVersions);
  version.addEventListener("change", find);
  downloadOnTap(save, "api/recall.csv", () => wanted);
  const close = element("button", { type: "button", onclick: () => dialog.close() }, word("common.close"));
  const dialog = openDialog(
    { class: "recall", "aria-label": word("recall.title") },
    element("div", { class: "title" }, element("h2", {}, word("recall.title")), close),
    element(
      "div",
      { class: "choices" },
      element("label", {}, word("common.job"), job),
      element("label", {}, word("recall.version"), version),
      save,
    ),
    result,
  );
  offerVersions();
}

function option(value, text) {
  return element("option", { value }, text);
}

function versionOption({ version, time, note }) {
  return option(version, [version, dateAndClock(time, { seconds: false }), note].filter(Boolean).join(" · "));
}

function problem(text) {
  return element("p", { class: "problem" }, text);
}

function describe(found) {
  const [first, last] = [found.first, found.last].map((time) => time && dateAndClock(time));
  const lots = found.lots.map(({ lot, parts }) => `${lot ?? word("recall.no_lot")} (${count(parts)})`);
  const elsewhere = Object.entries(found.other_jobs).map(([number, parts]) =>
    problem(word("recall.other_job", { count: parts, job: jobName(number) })),
  );
  const paragraph = (text) => element("p", {}, text);
  return [
    !found.complete && element("div", { class: "doubts" }, element("strong", {}, word("recall.incomplete")), found.doubts.map(paragraph)),
    element("p", { class: "total" }, found.count ? word("recall.found", { count: found.count, first, last }) : word("recall.nothing")),
    found.versions.length > 1 && paragraph(word("recall.same_versions", { versions: listed(found.versions.map(String)) })),
    ...elsewhere,
    found.count > 0 && paragraph(word("recall.lots", { lots: lots.join(", ") })),
    found.count > found.parts.length && paragraph(word("recall.newest", { count: found.parts.length })),
    found.count > 0 && element("table", { class: "records" }, recordHeadings(), element("tbody", {}, found.parts.map(recordRow))),
  ].filter(Boolean);
}
