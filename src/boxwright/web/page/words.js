// The page's words, and numbers, times and records in them.
//
// Every text for a person stands in station/words.toml, which a plant can translate. A script asks
// for one with `word("history.search")`, and HTML with {{history.search}}.

// The station makes this module from the English table and the plant's translation.
import table from "./word-table.js";

const PLURALS = new Intl.PluralRules(table.language);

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
export function wordFor(section, name) {
  return hasWord(`${section}.${name}`) ? word(`${section}.${name}`) : spaced(name);
}

export function count(number) {
  return number.toLocaleString();
}

/** Rounded down, so that 100% means that every part passed. */
export function percent(part, whole) {
  if (!whole) return "–";
  return part === whole ? "100%" : `${(Math.floor((1000 * part) / whole) / 10).toFixed(1)}%`;
}

export function clock(time, { seconds = true } = {}) {
  const timeStyle = seconds ? "medium" : "short";
  return new Date(time).toLocaleTimeString([], { timeStyle, hourCycle: "h23" });
}

export function dateAndClock(time) {
  return `${new Date(time).toLocaleDateString([], { dateStyle: "medium" })}, ${clock(time)}`;
}

export function duration(seconds) {
  if (seconds < 60) return `${Math.floor(seconds)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 2 * 86400) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

/** Both times must be the station's, since a panel's own clock is often wrong. */
export function age(time, now) {
  const seconds = (new Date(now) - new Date(time)) / 1000;
  return seconds < 2 ? "just now" : `${duration(seconds)} ago`;
}

export function jobTitle(job) {
  return `${job.number} · ${job.name}`;
}

const UNGUARDED = {
  image: "a dark or covered part may pass",
  model: "another model may be in use",
  repeats: "a frozen camera may pass parts",
  shrink: "a small defect in a large frame may be missed",
};

/** One word of a recipe's `unguarded` line, with what can then go unnoticed. */
export function unguarded(word) {
  return word in UNGUARDED ? `${word} (${UNGUARDED[word]})` : word;
}

/** Turn a name such as "result_valid" into "result valid". */
export function spaced(name) {
  return name.replaceAll("_", " ");
}

/** A message may begin with the name of a file or a camera, which is left as it is. */
export function sentence(text) {
  const capital = text.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase());
  return /[.!?]$|^$/.test(capital) ? capital : `${capital}.`;
}

/** Why a part did not pass. It is empty for a PASS. */
export function reasons(record) {
  if (record.error) return sentence(record.error);
  const checks = new Set(failedChecks(record).map((check) => `${checkTitle(check)}: ${check.reason}`));
  return [...checks, ...record.rules.map(brokenRule)].join(checks.size > 0 ? "; " : ", ");
}

export function checkTitle(check) {
  return check.view_name ? `${check.name} in ${check.view_name}` : check.name;
}

export function failedChecks(record) {
  return (record.checks ?? []).filter((check) => !check.passed);
}

export function limits({ min, max }) {
  if (min === null) return max === null ? "" : `≤ ${max}`;
  if (max === null) return `≥ ${min}`;
  return min === max ? String(min) : `${min} to ${max}`;
}

function brokenRule(rule) {
  if (rule.rule === "allowed" && rule.limit === 0) return `${rule.found} × ${rule.class}`;
  return `${rule.class}: ${rule.found} found, ${rule.limit} ${rule.rule}`;
}

/** A share of faults. Two digits count, so that a small one is never shown as none. */
export function share(value) {
  const digits = value >= 0.1 ? 3 : 2;
  return value.toLocaleString([], { style: "percent", maximumSignificantDigits: digits });
}
