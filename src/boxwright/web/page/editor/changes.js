// The difference between two versions of a recipe, in words.

import { element } from "../dom.js";
import { word, wordFor } from "../words.js";

// In these tables the next key is a name that somebody chose, which says enough by itself.
const NAMING = ["classes", "views"];

/** A list of the changes, and for those who read recipes, the lines of the file. */
export function difference({ changes, diff }) {
  const lines = diff.split("\n").map((line) => element("span", { "data-sign": line[0] }, `${line}\n`));
  return [
    element("ol", { class: "changes" }, changes.map(changeRow)),
    diff && element("details", {}, element("summary", {}, word("editor.show_lines")), element("pre", {}, lines)),
  ].filter(Boolean);
}

function changeRow({ path, before, after }) {
  const added = before === null && element("small", {}, word("editor.added"));
  const removed = after === null && element("small", {}, word("editor.removed"));
  const values = [added, removed, before !== null && element("del", {}, before), !added && !removed && "→", after !== null && element("ins", {}, after)];
  return element("li", {}, element("b", {}, pathInWords(path)), element("span", {}, values));
}

function pathInWords(path) {
  const words = path.map((key, place) => {
    const isName = place > 0 && [...NAMING, "checks", "regions"].includes(path[place - 1]);
    if (typeof key === "number") return String(key + 1);
    if (isName) return key;
    return NAMING.includes(key) && place < path.length - 1 ? null : wordFor("recipe_keys", key);
  });
  return words.filter((text) => text !== null).join(" · ");
}
