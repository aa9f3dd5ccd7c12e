// The draft's checks: their list, a new one of any kind, and the form of the one that is picked.

import { element } from "../dom.js";
import { word, wordFor } from "../words.js";
import { button, chips, hint, rounded, shown, stepper, textField, toggle } from "./fields.js";
import { distanceTo, pointsOf } from "./outlines.js";

// New limits lie so far around the value on the image, until a person sets them.
const FIRST_TOLERANCE = 0.05;
const FIRST_DEGREES = 5;
// No part passes with these. They stand only until the check has a value to start from.
const NO_LIMITS_YET = { min: undefined, max: 0 };
const NO_ANGLES_YET = { min: 0, max: 0 };
const UNITS_OF_SIZE = { length: ["px", "mm"], width: ["px", "mm"], area: ["px2", "mm2"], angle: ["deg"] };
const STEPS = { px: 0.5, mm: 0.1, px2: 10, mm2: 0.5, deg: 0.5 };
const CODE_FORMATS = ["Data Matrix", "QR Code", "Code 128", "Code 93", "EAN-13", "EAN-8", "ITF-14", "Code 39"];
// Code 39 has no check character, so it is only read where a recipe asks for it.
const USUAL_FORMATS = CODE_FORMATS.filter((format) => format !== "Code 39");

// Of each kind: what is drawn for it, how many count checks it builds on, its first keys, and its form.
const KINDS = {
  count: { shape: "box", start: (bench, place) => ({ class: classIn(bench, place), min: 1, max: 1 }), form: countForm },
  size: { counts: 1, start: (bench) => ({ of: countNames(bench)[0], size: "length", ...firstLength(bench) }), form: sizeForm },
  distance: { counts: 2, start: (bench) => ({ between: countNames(bench).slice(0, 2), ...firstLength(bench) }), form: distanceForm },
  width: { shape: "line", start: firstLength, form: widthForm },
  code: { shape: "box", start: () => ({}), form: codeForm },
};

export function checksTab(bench) {
  const row = (entry) => {
    const reading = bench.readingOf(entry.value);
    const details = [wordFor("check_kinds", entry.value.kind), reading && valueInWords(reading)];
    const text = [element("b", {}, entry.title), element("small", {}, details.filter(Boolean).join(" · "))];
    return button(text, () => bench.pick(entry), { class: "entry", "data-tone": toneOf(reading) });
  };
  const adders = Object.entries(KINDS).map(([kind, { shape, counts = 0 }]) => {
    const begin = () => (shape ? bench.startDrawing(shape, (place) => add(bench, kind, place)) : add(bench, kind, {}));
    const disabled = !bench.scene?.can_draw || countNames(bench).length < counts;
    return button(wordFor("check_kinds", kind), begin, { disabled });
  });
  const label = word("editor.add_check");
  return [
    element("div", { class: "field", role: "group", "aria-label": label }, element("span", {}, label), element("div", { class: "chips" }, adders)),
    countNames(bench).length < 2 && hint(word("editor.needs_counts")),
    bench.entries("checks").map(row),
  ];
}

export function checkForm(bench) {
  const check = bench.item.value;
  const reading = bench.item.isSettled ? bench.readingOf(check) : null;
  // A kind that a plant has added has its name and its limits, like any other.
  const form = KINDS[check.kind]?.form ?? limitFields;
  return [
    reading && element("p", { id: "reading", class: "state", "data-tone": toneOf(reading) }, readingInWords(reading)),
    check.kind in KINDS && hint(wordFor("check_meanings", check.kind)),
    form(bench, check),
    textField(word("editor.name"), check.name, (name) => bench.change({ name })),
  ];
}

async function add(bench, kind, place) {
  const taken = bench.session.draft.tables.flatMap(({ checks }) => checks.map(({ name }) => name));
  let number = 1;
  while (taken.includes(`${wordFor("check_kinds", kind)} ${number}`)) number += 1;
  const name = `${wordFor("check_kinds", kind)} ${number}`;
  await bench.add("checks", { name, kind, ...place, ...KINDS[kind].start(bench, place) });
  if (bench.item?.value.unit) await fitLimits(bench);
}

/** Change what is measured. The old limits then mean nothing, so new ones are fitted. */
async function measureAnew(bench, keys) {
  await bench.change({ ...keys, ...((keys.unit ?? bench.item.value.unit) === "deg" ? NO_ANGLES_YET : NO_LIMITS_YET) });
  await fitLimits(bench);
}

async function fitLimits(bench) {
  const { item } = bench;
  await bench.scenes.refresh();
  const value = item?.isSettled && item === bench.item ? bench.readingOf(item.value)?.value : null;
  if (typeof value !== "number") return;
  const margin = item.value.unit === "deg" ? FIRST_DEGREES : Math.abs(value) * FIRST_TOLERANCE;
  await bench.change({ min: rounded(value - margin, 2), max: rounded(value + margin, 2) });
}

function countForm(bench, check) {
  const names = bench.classNames.length ? bench.classNames : [check.class];
  return [oneOf(word("editor.class"), names, check.class, (name) => bench.change({ class: name })), limitFields(bench, check), placeFields(bench, check)];
}

function sizeForm(bench, check) {
  const sizes = Object.keys(UNITS_OF_SIZE).map((size) => [size, wordFor("sizes", size)]);
  const chooseSize = (size) => measureAnew(bench, { size, unit: unitsOf(bench, size).at(-1) });
  return [
    oneOf(word("editor.size_of"), countNames(bench), check.of, (of) => bench.change({ of })),
    chips(word("editor.size"), sizes, (size) => size === check.size, (size) => size !== check.size && chooseSize(size)),
    limitFields(bench, check),
    unitField(bench, check, check.size),
  ];
}

function distanceForm(bench, check) {
  const end = (key, index) =>
    oneOf(word(key), countNames(bench), check.between[index], (name) => bench.change({ between: check.between.with(index, name) }));
  return [end("editor.distance_from", 0), end("editor.distance_to", 1), limitFields(bench, check), unitField(bench, check, "length")];
}

function widthForm(bench, check) {
  return [limitFields(bench, check), unitField(bench, check, "width"), hint(word("editor.reshape_hint"))];
}

function codeForm(bench, check) {
  const text = bench.readingOf(check)?.value;
  const formats = [check.formats ?? USUAL_FORMATS].flat();
  const chooseFormat = (format) =>
    bench.change({ formats: CODE_FORMATS.filter((each) => formats.includes(each) !== (each === format)) });
  const flag = (key) => toggle(wordFor("recipe_keys", key), Boolean(check[key]), () => bench.change({ [key]: !check[key] || undefined }));
  return [
    textField(word("recipe_keys.pattern"), check.pattern, (pattern) => bench.change({ pattern: pattern || undefined }), { none: word("editor.any_text") }),
    text && button(word("editor.pattern_from_code"), () => bench.change({ pattern: patternLike(text) })),
    flag("names_part"),
    flag("matches_part"),
    chips(word("recipe_keys.formats"), CODE_FORMATS.map((format) => [format, format]), (format) => formats.includes(format), chooseFormat),
    placeFields(bench, check),
  ];
}

function limitFields(bench, check) {
  const isCount = check.kind === "count";
  const value = bench.readingOf(check)?.value;
  const hasValue = typeof value === "number";
  const options = {
    step: STEPS[check.unit] ?? 1,
    least: check.kind in KINDS && check.unit !== "deg" ? 0 : -Infinity,
    start: hasValue ? rounded(value, 2) : 0,
    none: word("editor.no_limit"),
    isWhole: isCount,
  };
  const limit = (key) => {
    const label = [wordFor("recipe_keys", key), check.unit && wordFor("units", check.unit)].filter(Boolean).join(", ");
    return stepper(label, check[key] ?? null, (number) => bench.change({ [key]: number ?? undefined }), options);
  };
  return [limit("min"), limit("max"), !isCount && hasValue && button(word("editor.fit_limits"), () => fitLimits(bench))];
}

function unitField(bench, check, size) {
  const units = unitsOf(bench, size).map((unit) => [unit, wordFor("units", unit)]);
  const choose = (unit) => unit !== check.unit && measureAnew(bench, { unit });
  return units.length > 1 && chips(word("recipe_keys.unit"), units, (unit) => unit === check.unit, choose);
}

function placeFields(bench, check) {
  const place = (outline) => bench.change({ box: undefined, polygon: undefined, ...outline });
  const choices = ["box", "polygon", "whole"].map((shape) => [shape, wordFor("check_places", shape)]);
  const current = ["box", "polygon"].find((shape) => check[shape]) ?? "whole";
  const choose = (shape) => (shape === "whole" ? place({}) : bench.startDrawing(shape, place));
  return [chips(word("editor.place"), choices, (shape) => shape === current, choose), current !== "whole" && hint(word("editor.reshape_hint"))];
}

function oneOf(label, names, chosen, onChoose) {
  return chips(label, names.map((name) => [name, name]), (name) => name === chosen, onChoose);
}

function firstLength(bench) {
  return { unit: unitsOf(bench, "length").at(-1), ...NO_LIMITS_YET };
}

function unitsOf(bench, size) {
  return UNITS_OF_SIZE[size].filter((unit) => bench.table.has_scale || !unit.startsWith("mm"));
}

function countNames(bench) {
  return bench.entries("checks").filter(({ value }) => value.kind === "count").map(({ value }) => value.name);
}

/** The class of the surest detection in a place, which is likely what is to be counted there. */
function classIn(bench, place) {
  const inside = bench.scene.detections.filter(({ box: [x1, y1, x2, y2] }) => distanceTo(pointsOf(place), [(x1 + x2) / 2, (y1 + y2) / 2]) === 0);
  return inside.toSorted((one, other) => other.score - one.score)[0]?.class ?? bench.classNames[0] ?? "";
}

/** A pattern that takes this text with any other digits: "SN-042" gives "SN-\d{3}". */
function patternLike(text) {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\d+/g, (digits) => `\\d{${digits.length}}`);
}

function toneOf(reading) {
  return reading?.passed === false ? "failed-check" : "check";
}

function valueInWords({ value, unit }) {
  if (value === null) return word("editor.no_value");
  return typeof value === "number" ? `${shown(rounded(value, 3))} ${wordFor("units", unit ?? "")}`.trim() : value;
}

function readingInWords(reading) {
  if (reading.passed) return word("editor.check_passes", { value: valueInWords(reading) });
  return word("editor.check_fails", { reason: reading.reason ?? valueInWords(reading) });
}
