// The trend and the Pareto chart, from the answer of api/statistics.

import { element } from "../dom.js";
import { clock, count, figuresOf, word, wordFor } from "../words.js";

// A young shift fills the chart from the left, instead of with a few wide columns.
const FEWEST_COLUMNS = 24;
const MOST_BARS = 5;

/** One column for each stretch of time. Parts that did not pass lie on the base, to be compared. */
export function drawTrend(node, { trend, step_seconds: stepSeconds }) {
  if (trend.length === 0) {
    node.replaceChildren(element("p", { class: "empty" }, word("line.no_parts")));
    return;
  }
  const first = Date.parse(trend[0].start);
  const placeOf = (step) => Math.round((Date.parse(step.start) - first) / 1000 / stepSeconds);
  const places = Math.max(placeOf(trend.at(-1)) + 1, FEWEST_COLUMNS);
  const most = Math.max(...trend.map((step) => step.parts));
  const columns = trend.map((step) => column(step, placeOf(step), most));
  const times = [0, places / 2, places].map((place) => first + place * stepSeconds * 1000);
  const style = { gridTemplateColumns: `repeat(${places}, 1fr)` };
  node.replaceChildren(
    element("div", { class: "scale" }, element("span", {}, count(most)), element("span", {}, "0")),
    element("div", { class: "columns", style }, columns),
    element(
      "div",
      { class: "times" },
      times.map((time) => element("span", {}, clock(time, { seconds: false }))),
    ),
  );
}

function column(step, place, most) {
  const title = word("line.trend_step", { time: clock(step.start), ...figuresOf(step) });
  const pieces = ["PASS", "ERROR", "FAIL"].map((verdict) => {
    const parts = step[verdict.toLowerCase()];
    const style = { height: `${(100 * parts) / most}%` };
    return parts > 0 && element("i", { "data-verdict": verdict, style });
  });
  return element("div", { title, role: "img", style: { gridColumn: place + 1 } }, pieces);
}

export function drawPareto(node, { pareto, counts }) {
  if (pareto.length === 0) {
    const text = counts.parts ? word("line.all_passed") : word("line.no_parts");
    node.replaceChildren(element("p", { class: "empty" }, text));
    return;
  }
  const rows = pareto.slice(0, MOST_BARS).map((bar) => {
    const style = { width: `${(100 * bar.parts) / pareto[0].parts}%` };
    const label = labelOf(bar);
    return element(
      "div",
      { class: "row", "data-verdict": bar.verdict },
      element("span", { title: label }, label),
      element("div", {}, element("i", { style })),
      element("b", {}, count(bar.parts)),
    );
  });
  const rest = pareto.slice(MOST_BARS).map((bar) => `${labelOf(bar)} ${count(bar.parts)}`);
  const others = rest.length ? [element("p", { class: "others" }, word("line.other_reasons", { reasons: rest.join(", ") }))] : [];
  node.replaceChildren(...rows, ...others);
}

function labelOf({ verdict, label }) {
  return verdict === "ERROR" ? wordFor("causes", label) : label;
}
