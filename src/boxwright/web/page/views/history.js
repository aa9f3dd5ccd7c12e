// The history view: a search of every record, the newest first, and what can be downloaded of it.

import { get, inWords } from "../api.js";
import { byId, element, setText, withCode } from "../dom.js";
import { downloadOnTap } from "../widgets/dialogs.js";
import { openRecall } from "../widgets/recall.js";
import { recordHeadings, recordRow } from "../widgets/record-row.js";
import { dateAndClock, day, failure, figuresOf, jobTitle, learnJobNames, word } from "../words.js";

export function historyView() {
  const form = byId("search");
  // The search in hand. An answer to an earlier one is dropped.
  let search = null;

  async function start() {
    const own = (search = { filter: filterOf(form), before: null });
    byId("records").replaceChildren();
    byId("search-notes").replaceChildren();
    setText(byId("found"), word("history.searching"));
    if (!(await addPage())) return;
    const statistics = await answerTo(own, get("api/statistics", own.filter));
    if (statistics) showCounts(statistics);
  }

  async function addPage() {
    const own = search;
    byId("older").hidden = true;
    const page = await answerTo(own, get("api/parts", { ...own.filter, before: own.before }));
    if (!page) return false;
    byId("records").append(...page.parts.map(recordRow));
    own.before = page.next;
    byId("older").hidden = page.next === null;
    return true;
  }

  async function answerTo(own, request) {
    try {
      const answer = await request;
      return own === search ? answer : null;
    } catch (error) {
      if (own === search) setText(byId("found"), failure(word("history.failed"), inWords(error)));
      return null;
    }
  }

  /** What is downloaded is what the form says, so the table is first made to agree with that. */
  function currentFilter() {
    if (JSON.stringify(filterOf(form)) !== JSON.stringify(search?.filter)) start();
    return search.filter;
  }

  async function onOpen() {
    const choices = await get("api/choices").catch(() => null);
    if (choices) offerChoices(form, choices);
    start();
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    start();
  });
  form.addEventListener("change", ({ target }) => {
    const { shift, since, until } = form.elements;
    since.disabled = until.disabled = "since" in JSON.parse(shift.value || "{}");
    if (target.tagName === "SELECT") start();
  });
  byId("records").before(recordHeadings());
  byId("older").addEventListener("click", addPage);
  downloadOnTap(byId("download-report"), "api/report", currentFilter);
  downloadOnTap(byId("download-parts"), "api/parts.csv", currentFilter);
  byId("open-recall").addEventListener("click", openRecall);
  return { name: "history", label: word("history.tab"), onOpen };
}

/** The value of each choice of shift is its part of the filter, as JSON. */
function offerChoices(form, { jobs, shifts }) {
  const option = (value, text) => element("option", { value }, text);
  const group = (key, options) => options.length > 0 && element("optgroup", { label: word(key) }, options);
  const names = [...new Set(shifts.map(({ name }) => name))].filter((name) => name !== null).sort();
  const periods = shifts.map(({ name, since, until }) => {
    const text = name === null ? day(since) : `${name}, ${dateAndClock(since, { seconds: false })}`;
    return option(JSON.stringify({ since, until }), text);
  });
  learnJobNames(jobs);
  refill(form.elements.job, jobs.map((job) => option(job.number, jobTitle(job))));
  refill(form.elements.shift, [
    group("history.every_shift", names.map((name) => option(JSON.stringify({ shift: name }), name))),
    group(names.length > 0 ? "history.one_shift" : "history.one_day", periods),
  ]);
}

function refill(select, options) {
  const chosen = select.value;
  select.replaceChildren(element("option", { value: "" }, word("common.any")), ...options.filter(Boolean));
  select.value = chosen;
  if (select.selectedIndex < 0) select.selectedIndex = 0;
}

function filterOf(form) {
  const { shift, ...typed } = Object.fromEntries(new FormData(form));
  const filter = {};
  for (const [name, value] of Object.entries(typed)) {
    const isTime = value && (name === "since" || name === "until");
    filter[name] = isTime ? new Date(value).toISOString() : value.trim();
  }
  return { ...filter, ...JSON.parse(shift || "{}") };
}

function showCounts({ counts, complete, notes }) {
  setText(byId("found"), counts.parts ? word("history.found", figuresOf(counts)) : word("history.nothing"));
  const caveats = complete ? notes : [word("history.indexing"), ...notes];
  byId("search-notes").replaceChildren(...caveats.map((text) => element("p", { class: "problem" }, withCode(text))));
}
