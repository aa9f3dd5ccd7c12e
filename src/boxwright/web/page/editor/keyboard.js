// Asking for a text or a number, with keys on the screen. A real keyboard works as well.

import { element } from "../dom.js";
import { ask } from "../widgets/dialogs.js";
import { word } from "../words.js";

const NUMBER_ROWS = ["789", "456", "123", "-0."];
const NUMBER = String.raw`\s*-?(\d+[.,]?\d*|[.,]\d+)\s*`;
const WHOLE_NUMBER = String.raw`\s*\d+\s*`;

/** Resolve to the text, or to undefined if the person cancelled. */
export async function askText(title, text, { longest = 200 } = {}) {
  const input = element("input", { value: text, maxlength: longest, "aria-label": title });
  const rows = element("div", { class: "key-rows" });
  const layouts = {
    letters: word("editor.keys_letters"),
    capitals: word("editor.keys_letters").toUpperCase(),
    signs: word("editor.keys_signs"),
  };

  function show(layout) {
    const toggle = (other, sign) =>
      key(sign, () => show(layout === other ? "letters" : other), { "aria-pressed": String(layout === other) });
    const space = key(word("editor.key_space"), () => type(input, " "), { class: "space" });
    rows.replaceChildren(
      ...layouts[layout].split(" ").map((row) => keyRow(input, row)),
      element("div", {}, toggle("capitals", "ABC"), toggle("signs", "#+="), space, eraseKey(input)),
    );
  }
  show("letters");
  const asking = ask(title, word("editor.ok"), input, rows);
  input.closest("dialog").classList.add("wide");
  input.setSelectionRange(input.value.length, input.value.length);
  return (await asking) ? input.value.trim() : undefined;
}

/** Resolve to the number, to null for none if it `mayBeEmpty`, or to undefined if cancelled. */
export async function askNumber(title, number, { mayBeEmpty, isWhole }) {
  const rules = { pattern: isWhole ? WHOLE_NUMBER : NUMBER, required: !mayBeEmpty, maxlength: 12 };
  const input = element("input", { value: number, inputmode: "none", "aria-label": title, ...rules });
  const rows = NUMBER_ROWS.map((row) => keyRow(input, isWhole ? row.replace(/[-.]/g, "") : row));
  const keys = element("div", { class: "key-rows" }, rows, element("div", {}, eraseKey(input)));
  const hint = mayBeEmpty ? element("p", { class: "hint" }, word("editor.empty_is_none")) : null;
  const asking = ask(title, word("editor.ok"), input, hint, keys);
  input.select();
  if (!(await asking)) return undefined;
  return input.value === "" ? null : Number(input.value.replace(",", "."));
}

function keyRow(input, signs) {
  return element("div", {}, [...signs].map((sign) => key(sign, () => type(input, sign))));
}

function eraseKey(input) {
  function erase() {
    const { selectionStart: start, selectionEnd: end } = input;
    input.setRangeText("", start === end ? Math.max(start - 1, 0) : start, end, "end");
  }
  return key(word("editor.key_erase"), erase, { class: "erase" });
}

/** A key does not take the focus, so the caret stays where it is. */
function key(text, onclick, attributes = {}) {
  const onmousedown = (event) => event.preventDefault();
  return element("button", { type: "button", tabindex: -1, onclick, onmousedown, ...attributes }, text);
}

function type(input, sign) {
  const { selectionStart: start, selectionEnd: end } = input;
  if (input.value.length - (end - start) < input.maxLength) input.setRangeText(sign, start, end, "end");
}
