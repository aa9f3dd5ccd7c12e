// When a detection counts: the thresholds, the least sizes, and how many of a class may be there.

import { element } from "../dom.js";
import { word, wordFor } from "../words.js";
import { button, chips, hint, rounded, shown, stepper } from "./fields.js";

const THRESHOLD = { step: 0.01, least: 0.01, most: 1, hasSlider: true };
// The keys of each size in pixels and in millimetres, and the steps that suit them.
const SIZES = {
  length: { px: ["min_length_px", 1], mm: ["min_length_mm", 0.1] },
  width: { px: ["min_width_px", 1], mm: ["min_width_mm", 0.1] },
  area: { px2: ["min_area_px", 10], mm2: ["min_area_mm2", 0.1] },
};

export function thresholdsTab(bench) {
  const name = chosenClass(bench);
  if (name === null) return [thresholdFields(bench), hint(word("editor.choose_class_hint"))];
  const set = (keys) => bench.set({ classes: { [name]: keys } });
  const rule = ruleOf(bench, name);
  const allowed = rule.ignore || (rule.required && rule.allowed == null) ? null : (rule.allowed ?? 0);
  const counts = { isWhole: true };
  return [
    thresholdFields(bench),
    element("h3", {}, word("editor.least_sizes")),
    Object.keys(SIZES).map((size) => sizeField(size, rule, bench.table.has_scale, set)),
    element("h3", {}, word("editor.how_many")),
    stepper(word("recipe_keys.allowed"), allowed, (value) => set({ allowed: value }), {
      ...counts,
      ...(allowed === null || rule.required || rule.ignore ? { none: word("editor.not_set"), start: rule.required } : {}),
    }),
    stepper(word("recipe_keys.required"), rule.required ?? 0, (value) => set({ required: value || null }), counts),
    rule.ignore && [
      element("p", { class: "problem" }, word("editor.class_is_ignored")),
      button(word("editor.count_class_again"), () => set({ ignore: null })),
    ],
  ];
}

/** The choice of a class, and its slider. They also stand beside the flips. */
export function thresholdFields(bench) {
  const { table } = bench;
  const name = chosenClass(bench);
  const choice = (value, text, threshold) => [value, [text, element("small", {}, shown(threshold))]];
  const choices = bench.classNames.map((each) => choice(each, each, table.thresholds[each]));
  if (hasCommonThreshold(bench)) choices.unshift(choice(null, word("editor.all_classes"), table.threshold));
  const label = table.view === null ? word("editor.class") : word("editor.class_in_view", { view: table.view });
  const set = (threshold) => bench.set(name === null ? { threshold } : { classes: { [name]: { threshold } } });
  const followsCommon = name === null || table.classes[name].threshold == null || table.threshold === null;
  return [
    chips(label, choices, (value) => value === name, (value) => bench.open(bench.tab, value)),
    stepper(word("recipe_keys.threshold"), name === null ? table.threshold : table.thresholds[name], set, THRESHOLD),
    hint(word(name === null && hasOwnThresholds(bench) ? "editor.common_threshold_hint" : "editor.threshold_hint")),
    !followsCommon && button(word("editor.use_common_threshold"), () => set(null)),
  ];
}

/** What the picked detection is, and what can be done about it. */
export function detectionCard(bench) {
  const found = bench.detection;
  const fact = (label, value) => element("div", {}, element("dt", {}, label), element("dd", {}, value));
  const size = [found.length_px, found.width_px].map((side) => shown(rounded(side, 1))).join(" × ");
  const threshold = bench.table.thresholds[found.class] ?? bench.table.threshold;
  const mayIgnore = bench.scene.can_draw && !["ignored", "harmless"].includes(found.state);
  return [
    element("p", { class: "state", "data-tone": found.state }, wordFor("detection_meanings", found.state)),
    element(
      "dl",
      { class: "facts" },
      fact(word("editor.score"), shown(rounded(found.score, 3))),
      threshold != null && fact(word("recipe_keys.threshold"), shown(threshold)),
      fact(word("editor.size"), `${size} ${word("units.px")}`),
    ),
    mayIgnore && [
      button(word("editor.ignore_false_alarm"), () => bench.ignoreDetection(), { class: "primary large" }),
      hint(word("editor.ignore_hint", { name: found.class })),
    ],
    button(word("editor.rules_of_class", { name: found.class }), () => bench.open("thresholds", found.class)),
  ];
}

/** A size keeps the unit that it is written in. A new one is in millimetres if there is a scale. */
function sizeField(size, rule, hasScale, set) {
  const units = Object.entries(SIZES[size]);
  const [unit, [key, step]] = units.find(([, [each]]) => rule[each] != null) ?? units[hasScale ? 1 : 0];
  const label = `${wordFor("sizes", size)}, ${wordFor("units", unit)}`;
  const options = { step, least: step, none: word("editor.any_size") };
  return stepper(label, rule[key] ?? null, (value) => set({ [key]: value }), options);
}

/** A view's keys lie over the top's: a size whatever its unit, and the counts as one. */
function ruleOf(bench, name) {
  const own = bench.table.classes[name];
  const matters = [...Object.values(SIZES).map((units) => Object.values(units).map(([key]) => key)), ["allowed", "required", "ignore"]];
  const replaced = matters.filter((keys) => keys.some((key) => key in own)).flat();
  const shared = Object.entries(bench.session.table(null).classes[name] ?? {});
  return { ...Object.fromEntries(shared.filter(([key]) => !replaced.includes(key))), ...own };
}

function chosenClass(bench) {
  if (bench.classNames.includes(bench.className)) return bench.className;
  return hasCommonThreshold(bench) ? null : bench.classNames[0];
}

/** A threshold that no class goes by would be a slider that does nothing. */
function hasCommonThreshold({ table, classNames }) {
  const isUsed = classNames.some((name) => table.classes[name].threshold == null);
  return classNames.length === 0 || (table.threshold !== null && isUsed);
}

function hasOwnThresholds({ table, classNames }) {
  return classNames.some((name) => table.classes[name].threshold != null);
}
