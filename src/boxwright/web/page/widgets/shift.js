// This shift's counts, trend and Pareto chart.

import { get, pause } from "../api.js";
import { byId, element, setText } from "../dom.js";
import { clock, count, duration, percent, word } from "../words.js";
import { drawPareto, drawTrend } from "./charts.js";
import { isOnScreen } from "./tabs.js";

const GAP_MS = 2000;
// Counting a long shift takes the station time. It then rests for this many times as long.
const REST = 30;

export function showShift(link) {
  let charted = null;
  let isCharting = false;

  async function chart(counts) {
    isCharting = true;
    const began = performance.now();
    const statistics = await get("api/statistics", { since: counts.since }).catch(() => null);
    if (statistics?.complete) {
      charted = counts;
      drawTrend(byId("trend"), statistics);
      drawPareto(byId("pareto"), statistics);
      setText(byId("trend-step"), word("line.parts_per", { duration: duration(statistics.step_seconds) }));
    } else if (charted?.since !== counts.since) {
      for (const id of ["trend", "pareto"]) {
        byId(id).replaceChildren(element("p", { class: "empty" }, word("line.reading")));
      }
    }
    await pause(Math.min(Math.max(GAP_MS, REST * (performance.now() - began)), 60_000));
    isCharting = false;
  }

  link.on("status", ({ counts }) => {
    drawCounts(counts);
    const isCharted = charted?.since === counts.since && charted.parts === counts.parts;
    if (!isCharted && !isCharting && isOnScreen("line")) chart(counts);
  });
}

function drawCounts(counts) {
  setText(byId("shift-name"), counts.shift === null ? word("line.today") : word("line.shift", { name: counts.shift }));
  const since = clock(counts.since, { seconds: false });
  setText(byId("shift-since"), word("line.parts_since", { count: counts.parts, time: since }));
  setText(byId("shift-yield"), percent(counts.pass, counts.parts));
  const figures = ["pass", "fail", "error"].map((verdict) => [verdict, count(counts[verdict])]);
  for (const [verdict, text] of figures) setText(byId(`shift-${verdict}`), text);
  const digits = figures.map(([, text]) => text).join("").length;
  byId("shift").querySelector("dl").classList.toggle("long", digits > 11);
}
