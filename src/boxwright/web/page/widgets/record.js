// One part's record in a dialog: its picture, its checks, its defects and how it was judged.

import { element } from "../dom.js";
import { checkTitle, dateAndClock, decimal, jobName, limits, reasons, sentence, word, wordFor } from "../words.js";
import { openDialog } from "./dialogs.js";
import { Picture } from "./picture.js";

export function badge(verdict) {
  return element("span", { class: "badge", "data-verdict": verdict }, wordFor("verdicts", verdict));
}

export function openRecord(record) {
  const picture = new Picture();
  picture.show(record);
  const close = element("button", { type: "button", onclick: () => dialog.close() }, word("common.close"));
  const dialog = openDialog(
    { class: "record", "aria-label": word("record.title", record), onclose: () => picture.clear() },
    element("div", { class: "title" }, badge(record.verdict), element("h2", {}, record.part), close),
    picture.node,
    element(
      "div",
      { class: "facts" },
      element("p", { class: "reasons" }, reasons(record)),
      record.warnings.map((warning) => element("p", { class: "problem" }, sentence(warning))),
      record.checks?.length > 0 && checkTable(record),
      record.defects.length > 0 && defectTable(record.defects),
      factList(record),
    ),
  );
}

/** Those that failed come first. A sign says so too, for those who cannot tell the colours. */
function checkTable(record) {
  const headings = ["record.check", "record.value", "record.wanted"].map((key) => element("th", {}, word(key)));
  const rows = [...record.checks].sort((a, b) => a.passed - b.passed).map((check) => {
    const value = check.value === null ? word("record.no_value") : `${check.value} ${check.unit}`;
    const cells = [`${check.passed ? "✓" : "✗"} ${checkTitle(check, record)}`, value, limits(check)];
    const state = { "data-verdict": check.passed ? "PASS" : "FAIL" };
    return element("tr", state, cells.map((text) => element("td", {}, text)));
  });
  return element("table", { class: "checks" }, element("tr", {}, headings), rows);
}

function defectTable(defects) {
  const headings = ["record.found", "record.confidence", "record.size"].map((key) => element("th", {}, word(key)));
  const rows = defects.map((defect) => {
    const cells = [defect.class, decimal(defect.confidence, 2), size(defect)];
    return element("tr", {}, cells.map((text) => element("td", {}, text)));
  });
  return element("table", {}, element("tr", {}, headings), rows);
}

function size(defect) {
  if (defect.length_mm == null) {
    return word("record.size_px", { length: Math.round(defect.length_px), width: Math.round(defect.width_px) });
  }
  return word("record.size_mm", { length: decimal(defect.length_mm, 2), width: decimal(defect.width_mm, 2) });
}

function factList(record) {
  const total = record.timings_ms.total;
  const facts = [
    ["time", dateAndClock(record.time)],
    ["given_name", record.given_name],
    ["challenge", record.challenge],
    ...Object.entries({ ...record.tags, job: jobName(record.tags.job) }),
    ["cause", record.cause && wordFor("causes", record.cause)],
    ["model", record.model],
    ["recipe", record.recipe_sha256.slice(0, 12)],
    ["unguarded", record.unguarded?.map((guard) => wordFor("unguarded", guard)).join(", ")],
    ["judged_in", total === undefined ? null : word("times.milliseconds", { value: decimal(total, 1) })],
    ["id", record.id],
  ];
  const known = facts.filter(([, value]) => value != null && value !== "");
  return element(
    "dl",
    {},
    known.flatMap(([name, value]) => [element("dt", {}, wordFor("facts", name)), element("dd", {}, String(value))]),
  );
}
