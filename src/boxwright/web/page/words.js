// The page's words, and numbers, times and records in them.
//
// Every text for a person stands in station/words.toml, which a plant can translate. A script asks
// for one with `word("history.search")`, and HTML with {{history.search}}.

// The station makes this module from the English table and the plant's translation.
import table from "./word-table.js";

const PLURALS = new Intl.PluralRules(table.language);
// English is written in many ways, and the browser knows which one its user reads.
const LOCALE = table.language === "en" ? [] : table.language;
const jobNames = new Map();

/** The text under this key, with each {name} filled in from `values`. `count` chooses a plural. */
export function word(key, values = {}) {
  if (!hasWord(key)) throw new Error(`words.toml has no ${key}`);
  const forms = table.words[key];
  const text = typeof forms === "string" ? forms : (forms[PLURALS.select(values.count)] ?? forms.other);
  return text.replace(/\{(\w+)\}/g, (_, name) => (name === "count" ? count(values.count) : values[name]));
}

export function hasWord(key) {
  return Object.hasOwn(table.words, key);
}

/** The word for a name that the station gave, such as a cause. One that has none is shown as it is. */
export function wordFor(section, name, otherwise = name) {
  return hasWord(`${section}.${name}`) ? word(`${section}.${name}`) : spaced(otherwise);
}

export function count(number) {
  return number.toLocaleString(LOCALE);
}

export function decimal(number, digits) {
  return number.toLocaleString(LOCALE, { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

/** Rounded down, so that 100% means that every part passed. */
export function percent(part, whole) {
  if (!whole) return "–";
  return part === whole ? "100%" : `${decimal(Math.floor((1000 * part) / whole) / 10, 1)}%`;
}

/** The station's counts of some parts, as the words about them take them. */
export function figuresOf({ parts, pass, fail, error }) {
  return { count: parts, passed: count(pass), failed: count(fail), errors: count(error), yield: percent(pass, parts) };
}

/** A share of faults. Two digits count, so that a small one is never shown as none. */
export function share(value) {
  const digits = value >= 0.1 ? 3 : 2;
  return value.toLocaleString(LOCALE, { style: "percent", maximumSignificantDigits: digits });
}

export function listed(texts) {
  return new Intl.ListFormat(table.language).format(texts);
}

export function clock(time, { seconds = true } = {}) {
  const timeStyle = seconds ? "medium" : "short";
  return new Date(time).toLocaleTimeString(LOCALE, { timeStyle, hourCycle: "h23" });
}

export function day(time) {
  return new Date(time).toLocaleDateString(LOCALE, { dateStyle: "medium" });
}

export function dateAndClock(time, options) {
  return `${day(time)}, ${clock(time, options)}`;
}

export function duration(seconds) {
  if (seconds < 60) return word("times.seconds", { count: Math.floor(seconds) });
  if (seconds < 3600) return word("times.minutes", { count: Math.floor(seconds / 60) });
  if (seconds < 2 * 86400) return word("times.hours", { count: Math.floor(seconds / 3600) });
  return word("times.days", { count: Math.floor(seconds / 86400) });
}

/** Both times must be the station's, since a panel's own clock is often wrong. */
export function age(time, now) {
  const seconds = (new Date(now) - new Date(time)) / 1000;
  return seconds < 2 ? word("times.just_now") : word("times.ago", { duration: duration(seconds) });
}

/** A job in a list to choose from. The PLC knows it by its number, so that is shown too. */
export function jobTitle(job) {
  return job.name ? `${job.number} · ${job.name}` : String(job.number);
}

/** Records name a job by its number. Tell this of the jobs, and `jobName` knows them. */
export function learnJobNames(jobs) {
  for (const { number, name } of jobs) jobNames.set(String(number), name);
}

export function jobName(number) {
  if (number == null) return "";
  return jobNames.get(String(number)) || word("common.numbered_job", { number });
}

/** One of a record's images, by its camera. One that was handed in may have the recipe's name. */
export function viewName(record, view) {
  const { camera, view_name: inRecipe } = record.images[view];
  return camera ?? inRecipe ?? word("common.numbered_view", { number: view + 1 });
}

/** An alarm's title, or null for one that a plant's own program has raised. */
export function alarmTitle({ code }) {
  const [kind, name = ""] = code.split(/:(.*)/s);
  return hasWord(`alarms.${kind}`) ? word(`alarms.${kind}`, { name }) : null;
}

/** Turn a name such as "result_valid" into "result valid". */
export function spaced(name) {
  return name.replaceAll("_", " ");
}

/** A message may begin with the name of a file or a camera, which is left as it is. */
export function sentence(text) {
  const capital = text.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase());
  return /[.!?。]$|^$/.test(capital) ? capital : `${capital}.`;
}

/** What did not work, and the station's message on why. */
export function failure(what, why) {
  return word("common.failure", { what, why: sentence(why) });
}

/** Why a part did not pass. It is empty for a PASS. */
export function reasons(record) {
  if (record.cause) return failure(wordFor("causes", record.cause), record.error ?? "");
  if (record.error) return sentence(record.error);
  const checks = new Set(failedChecks(record).map((check) => `${checkTitle(check, record)}: ${check.reason}`));
  const rules = record.rules.map((rule) => brokenRule(rule, record));
  return [...checks, ...rules].join(checks.size > 0 ? "; " : ", ");
}

export function checkTitle(check, record) {
  const isOneOfSeveral = check.view_name || record.images.length > 1;
  return isOneOfSeveral ? inView(check.name, record, check.view ?? 0) : check.name;
}

export function failedChecks(record) {
  return (record.checks ?? []).filter((check) => !check.passed);
}

export function limits({ min, max }) {
  if (min === null) return max === null ? "" : `≤ ${max}`;
  if (max === null) return `≥ ${min}`;
  return min === max ? String(min) : word("record.between", { min, max });
}

function inView(name, record, view) {
  return record.images[view] ? word("record.in_view", { name, view: viewName(record, view) }) : name;
}

function brokenRule({ class: kind, rule, found, limit, view_name: inRecipe }, record) {
  const view = record.images.findIndex((image) => inRecipe && image.view_name === inRecipe);
  const name = inView(kind, record, view);
  if (rule === "required") return word("record.required", { name, found, limit });
  return limit === 0 ? `${found} × ${name}` : word("record.allowed", { name, found, limit });
}
