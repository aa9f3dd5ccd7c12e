// Leads the operator through the job's challenge parts, one at a time.

import { send } from "../api.js";
import { byId, element, onlyOnChange } from "../dom.js";
import { clock, dateAndClock, sentence, word, wordFor } from "../words.js";
import { ask, attempt, notify } from "./dialogs.js";

export function showChallenges(link) {
  const panel = byId("challenges");
  let wasDue = false;
  const draw = onlyOnChange(({ challenges, mayOperate }) => {
    const isDue = Boolean(challenges?.due);
    if (wasDue && challenges && !isDue) notify(word("challenges.all_caught"));
    wasDue = isDue;
    panel.hidden = !challenges;
    panel.classList.toggle("due", isDue);
    if (!challenges) return;
    panel.replaceChildren(...(isDue ? whileDue(challenges) : whenDone(challenges)));
    for (const button of panel.querySelectorAll("button")) button.disabled ||= !mayOperate;
  });
  link.on("status", ({ challenges }) => draw({ challenges, mayOperate: link.may("operate") }));
}

function whenDone({ parts }) {
  const latest = Math.max(...parts.map(({ caught }) => Date.parse(caught)));
  async function askAgain() {
    const warning = element("p", {}, word("challenges.again_warning"));
    if (!(await ask(word("challenges.again_question"), word("challenges.again"), warning))) return;
    attempt(word("challenges.not_asked"), send("POST", "api/challenges"));
  }
  const when = word("challenges.done", { time: dateAndClock(latest, { seconds: false }) });
  return [
    element("div", {}, element("h2", {}, word("challenges.title")), element("p", {}, when)),
    button(word("challenges.again"), askAgain),
  ];
}

function whileDue(challenges) {
  const { due, parts, awaited, escape } = challenges;
  const next = parts.find(({ name }) => name === awaited) ?? parts.find(({ caught }) => !caught);
  const progress = { done: parts.filter(({ caught }) => caught).length, all: parts.length };
  return [
    element("h2", {}, word("challenges.title"), element("small", {}, word("challenges.progress", progress))),
    ...(escape ? afterEscape(escape) : [lastAttempt(challenges) ?? element("p", {}, wordFor("challenge_occasions", due))]),
    ...(escape ? [] : step(next, challenges)),
    element("ol", {}, parts.map((part) => row(part, part === next && !escape))),
  ];
}

/** A known bad part passed. Nothing goes on until a person has said that they have seen this. */
function afterEscape({ name, reason, last_caught: since }) {
  const hold = since
    ? word("challenges.hold_since", { time: dateAndClock(since, { seconds: false }) })
    : word("challenges.hold");
  const reset = () => attempt(word("page.faults_not_reset"), send("POST", "api/reset"));
  return [
    element(
      "div",
      { class: "escape", role: "alert" },
      element("strong", {}, word("challenges.passed", { name })),
      element("p", {}, word("challenges.passed_meaning", { reason })),
      element("p", {}, hold),
      element("p", {}, word("challenges.passed_cure")),
    ),
    element("div", { class: "buttons" }, button(word("challenges.start_again"), reset)),
  ];
}

function lastAttempt({ last, awaited }) {
  if (!last || awaited || last.outcome === "passed") return null;
  const values = { name: last.name, reasons: sentence(last.reasons) };
  const texts = {
    caught: word("challenges.caught", values),
    other_reason: word("challenges.other_reason", values),
    not_judged: word("challenges.not_judged", values),
    too_late: word("challenges.too_late", values),
  };
  const tone = last.outcome === "caught" ? "caught" : "problem";
  return element("p", { class: tone, role: "status" }, texts[last.outcome]);
}

function step(part, challenges) {
  const values = { name: part.name, reason: part.reason, view: part.view };
  return [
    element(
      "div",
      { class: "step" },
      element("strong", {}, word("challenges.show", values)),
      element("p", {}, part.view ? word("challenges.must_fail_in", values) : word("challenges.must_fail", values)),
      part.note !== "" && element("p", {}, part.note),
    ),
    ...actions(part, challenges),
  ];
}

function actions({ name }, { awaited, judging, blocked, can_trigger: canTrigger }) {
  const failure = word("challenges.not_shown");
  const announce = () => attempt(failure, send("PUT", "api/challenges/next", { name }));
  const cancel = () => attempt(failure, send("DELETE", "api/challenges/next"));
  async function inspectNow() {
    if (await announce()) await attempt(failure, send("POST", "api/trigger"));
  }
  if (judging) return [element("p", { class: "waiting" }, word("challenges.judging"))];
  if (blocked) return [element("p", { class: "problem" }, word("challenges.blocked", { why: sentence(blocked) }))];
  if (awaited) {
    return [
      element("p", { class: "waiting", role: "status" }, word("challenges.awaited", { name })),
      element("div", { class: "buttons" }, button(word("common.cancel"), cancel)),
    ];
  }
  const choices = [
    canTrigger && button(word("challenges.inspect_now"), inspectNow, "primary"),
    button(word("challenges.comes_next"), announce, canTrigger ? null : "primary"),
  ];
  return [element("div", { class: "buttons" }, choices)];
}

function row({ name, caught }, isNext) {
  const state = caught ? word("challenges.caught_at", { time: clock(caught, { seconds: false }) }) : word("challenges.due");
  return element(
    "li",
    { class: caught ? "caught" : null, "aria-current": isNext && "step" },
    element("span", {}, name),
    element("span", {}, state),
  );
}

function button(label, onclick, kind = null) {
  return element("button", { type: "button", class: kind, onclick }, label);
}
