// The editor's controls. Each is large enough for a finger, and none needs a keyboard.

import { element } from "../dom.js";
import { word } from "../words.js";
import { askNumber, askText } from "./keyboard.js";
import { within } from "./outlines.js";

// A step of 0.01 from 0.29 must give 0.3, and not 0.30000000000000004.
const DECIMALS = 6;

export function button(text, onclick, attributes = {}) {
  return element("button", { type: "button", onclick, ...attributes }, text);
}

export function toggle(text, isPressed, onclick, attributes = {}) {
  return button(text, onclick, { "aria-pressed": String(isPressed), ...attributes });
}

export function hint(text) {
  return element("p", { class: "hint" }, text);
}

/** A row of buttons, of which those are pressed that `isChosen`. A choice is [value, text]. */
export function chips(label, choices, isChosen, onChoose) {
  const buttons = choices.map(([value, text]) => toggle(text, isChosen(value), () => onChoose(value)));
  return element(
    "div",
    { class: "field", role: "group", "aria-label": label },
    element("span", {}, label),
    element("div", { class: "chips" }, buttons),
  );
}

export function textField(label, text, onChange, { none = word("common.none"), longest } = {}) {
  async function retype() {
    const typed = await askText(label, text ?? "", { longest });
    if (typed !== undefined) onChange(typed);
  }
  const attributes = { class: text ? "text" : "text unset", "aria-label": label };
  return element("div", { class: "field" }, element("span", {}, label), button(text || none, retype, attributes));
}

/**
 * A number between a minus and a plus. A tap on the number itself brings up digits.
 * With `none`, the word for it, the number may be null. `start` is then the first that plus gives.
 */
export function stepper(label, number, onChange, options = {}) {
  const { step = 1, least = 0, most = Infinity, none, start = least, isWhole, hasSlider } = options;
  const inWords = () => (number === null ? none : shown(number));
  const value = button(inWords(), retype, { class: "value", "aria-label": label });
  const range = { type: "range", min: least, max: most, step, value: number, "aria-label": label };
  const slider = hasSlider ? element("input", { ...range, oninput: () => set(slider.valueAsNumber) }) : null;

  function set(wanted) {
    number = wanted;
    value.textContent = inWords();
    if (slider) slider.value = number;
    onChange(number);
  }
  function stepBy(direction) {
    if (number === null) return direction > 0 && set(start);
    const steps = rounded(number / step);
    const next = rounded(step * (direction > 0 ? Math.floor(steps) + 1 : Math.ceil(steps) - 1));
    set(next < least && none ? null : within(next, least, most));
  }
  async function retype() {
    const typed = await askNumber(label, number, { mayBeEmpty: Boolean(none), isWhole });
    if (typed !== undefined) set(typed);
  }

  const less = button("−", () => stepBy(-1), { "aria-label": word("editor.less", { what: label }) });
  const more = button("+", () => stepBy(1), { "aria-label": word("editor.more", { what: label }) });
  return element("div", { class: "stepper" }, element("span", {}, label), less, value, more, slider);
}

/** Every figure that a recipe may hold, so that two different values never look the same. */
export function shown(number) {
  return number.toLocaleString(document.documentElement.lang, { maximumFractionDigits: DECIMALS, useGrouping: false });
}

export function rounded(number, decimals = DECIMALS) {
  return Number(number.toFixed(decimals));
}
