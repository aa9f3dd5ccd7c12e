// An image's measures, each on a scale from 0 to 100% with the range that the recipe allows.

import { element } from "../dom.js";
import { word, wordFor } from "../words.js";

export function measureRow({ name, value, min, max }) {
  const [least, most] = [min ?? 0, max ?? 100];
  const hasLimits = min !== null || max !== null;
  const allowed = { left: `${least}%`, width: `${most - least}%` };
  const title = hasLimits ? word("editor.measure_limits", { least, most }) : word("editor.no_measure_limits");
  return element(
    "div",
    { class: value < least || value > most ? "measure outside" : "measure" },
    element("span", {}, wordFor("measures", name)),
    element(
      "div",
      { class: "track", title },
      hasLimits && element("i", { class: "allowed", style: allowed }),
      element("i", { class: "mark", style: { left: `${value}%` } }),
    ),
    element("b", {}, `${value.toFixed(1)}%`),
  );
}
