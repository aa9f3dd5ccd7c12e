// The banner with the last verdict, and its picture.
//
// A verdict stands only while the page has seen everything since. After a lost link, a spell of
// not being ready or a change of job, other parts may have gone by, so it does not come back.

import { byId, setText } from "../dom.js";
import { age, alarmTitle, reasons, sentence, word, wordFor } from "../words.js";
import { Picture } from "./picture.js";
import { openRecord } from "./record.js";
import { isOnScreen } from "./tabs.js";

const ICONS = {
  PASS: "M13 25l8 8 14-17",
  FAIL: "M16 16l16 16M32 16L16 32",
  ERROR: "M24 12v15M24 35v.5",
  "NOT READY": "M19 15v18M29 15v18",
  WAITING: "M15 24h.5M24 24h.5M33 24h.5",
};
const STILL_MOTION = matchMedia("(prefers-reduced-motion: reduce)");

export function showVerdict(link) {
  const picture = new Picture();
  byId("last-picture").append(picture.node);
  let standing = null;

  function draw() {
    const { status } = link;
    if (link.state === "lost" || status === null) return drawBanner("", {});
    if (!status.ready) drawBanner("NOT READY", { why: whyNotReady(status) });
    else if (standing === null || standing.challenge) drawBanner("WAITING", { why: word("line.waiting") });
    else {
      const when = age(standing.time, status.time);
      const why = standing.cause ? wordFor("causes", standing.cause) : reasons(standing);
      drawBanner(standing.verdict, { part: standing.part, why, when });
    }
    setText(byId("last-error"), sentence(standing?.error ?? ""));
    if (standing === null) picture.clear(word("line.next_picture"));
    else if (isOnScreen("line")) picture.show(standing);
  }

  picture.node.querySelector("img").addEventListener("click", () => {
    if (standing !== null) openRecord(standing);
  });
  link.on("status", (status) => {
    if (link.state === "connecting") standing = status.last_result;
    if ((!status.ready && !standing?.challenge) || standing?.tags.job !== status.job?.number) standing = null;
    draw();
  });
  link.on("result", (record) => {
    standing = record;
    draw();
    pulse();
  });
  link.on("state", (state) => {
    if (state !== "live") {
      standing = null;
      picture.clear();
    }
    draw();
  });
}

function whyNotReady({ why_not_ready: why, alarms, challenges }) {
  if (challenges?.due && !challenges.blocked) return word("challenges.not_ready");
  const alarm = alarms.find(({ message }) => message === why);
  return sentence((alarm && alarmTitle(alarm)) ?? why ?? "");
}

function drawBanner(state, { part = "", why = "", when = "" }) {
  const banner = byId("verdict");
  banner.dataset.verdict = state;
  banner.querySelector("path").setAttribute("d", ICONS[state] ?? "");
  const title = wordFor("verdicts", state.replace(" ", "_"));
  const lengths = title.split(" ").map(({ length }) => length);
  banner.style.setProperty("--letters", Math.max(...lengths, 1));
  banner.style.setProperty("--lines", lengths.length);
  setText(byId("verdict-word"), title);
  setText(byId("verdict-part"), part);
  setText(byId("verdict-reasons"), why);
  setText(byId("verdict-age"), when);
}

/** Or a second PASS could not be told from the first, across the room. */
function pulse() {
  const icon = byId("verdict").querySelector("svg");
  if (STILL_MOTION.matches || icon.getAnimations().length > 0) return;
  icon.animate({ transform: ["scale(0.5)", "none"] }, { duration: 250, easing: "ease-out" });
}
