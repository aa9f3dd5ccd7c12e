// What stands beside the image: the part, its boxes, and a button for each key.

import { element } from "../dom.js";
import { badge } from "../widgets/record.js";
import { dateAndClock, decimal, reasons, viewName, word } from "../words.js";

export function filterForm() {
  const choice = (label, name, options) => {
    const listed = Object.entries(options).map(([value, key]) => element("option", { value }, word(key)));
    return element("label", {}, `${label} `, element("select", { name, "aria-label": label }, listed));
  };
  return element(
    "form",
    { id: "review-filter", onsubmit: (event) => event.preventDefault() },
    choice(word("review.show"), "kind", { both: "review.both", fail: "review.fails", doubtful: "review.doubtful" }),
    choice(word("review.order"), "order", { random: "review.random", newest: "review.newest", score: "review.score" }),
    element("label", {}, word("review.of_lot"), " ", element("input", { name: "lot", maxlength: 200, size: 8 })),
    element("label", { class: "tick" }, element("input", { name: "marked", type: "checkbox" }), word("review.marked_too")),
  );
}

/** `press` takes the name of a key, so a tap and the keyboard do the same. */
export function panelOf(part, state, { mayMark, press, pick }) {
  const button = (key, label, { sign = key.toUpperCase(), pressed, disabled } = {}) => {
    const attributes = { type: "button", disabled, onclick: () => press(key), "data-key": key };
    if (pressed !== undefined) attributes["aria-pressed"] = String(pressed);
    return element("button", attributes, element("kbd", {}, sign), label);
  };
  const row = (...buttons) => element("div", { class: "keys" }, buttons);
  const back = button("arrowleft", word("review.back"), { sign: "←", disabled: state.place === 0 });
  if (part === null) return [row(back, button("n", word("review.look_again")))];

  const { record, mark, boxes } = part;
  const views = record.images.length;
  const noBoxes = !mayMark || boxes.length === 0;
  return [
    element("div", { class: "title" }, badge(record.verdict), element("h2", { id: "review-part" }, record.part)),
    element("p", {}, record.verdict === "FAIL" ? reasons(record) : doubtOf(record)),
    element("p", { class: "note" }, [dateAndClock(record.time), record.tags.lot && word("review.lot", record.tags)].filter(Boolean).join(" · ")),
    element("ol", { id: "review-boxes" }, boxes.map((box, index) => boxRow(part, index, state, pick))),
    row(
      button("r", word("review.right"), { disabled: noBoxes }),
      button("w", word("review.wrong"), { disabled: noBoxes }),
      button("a", word("review.all_right"), { disabled: noBoxes }),
    ),
    row(button("m", word("review.missed"), { pressed: part.missed, disabled: !mayMark })),
    row(
      button("g", word("review.good"), { pressed: mark?.quality === "good", disabled: !mayMark }),
      button("b", word("review.bad"), { pressed: mark?.quality === "bad", disabled: !mayMark }),
    ),
    element("p", { id: "review-mark", class: "note" }, markInWords(mark, mayMark)),
    row(back, button("arrowright", word("review.skip"), { sign: "→" }), button("u", word("review.unmark"), { disabled: !mayMark || !mark })),
    row(
      button("z", word("review.zoom"), { pressed: state.isZoomed }),
      button("h", word("review.hide_boxes"), { pressed: state.hidesBoxes }),
      views > 1 && button("v", `${viewName(record, state.view)} (${state.view + 1}/${views})`),
    ),
  ];
}

function doubtOf(record) {
  return record.near_miss ? word("review.nearly_counted") : word("review.allowed_defects");
}

function markInWords(mark, mayMark) {
  if (mark) return word(mark.quality === "good" ? "review.marked_good" : "review.marked_bad", { by: mark.by, time: dateAndClock(mark.time) });
  return mayMark ? word("review.help") : word("review.may_not_mark");
}

function boxRow({ record, boxes, words }, index, { selected }, pick) {
  const box = boxes[index];
  const text = `${index + 1}  ${box.class} ${decimal(box.confidence, 2)}`;
  return element(
    "li",
    { class: words[index], "aria-current": index === selected && "true", onclick: () => pick(index) },
    element("span", {}, box === record.near_miss ? word("review.near_miss", { box: text }) : text),
    element("b", {}, words[index] ? word(words[index] === "right" ? "review.is_right" : "review.is_wrong") : ""),
  );
}
