// The dialog in which a kept part is chosen by its picture.

import { element } from "../dom.js";
import { openDialog } from "../widgets/dialogs.js";
import { badge } from "../widgets/record.js";
import { clock, word, wordFor } from "../words.js";
import { button, toggle } from "./fields.js";
import { Thumbnails } from "./thumbnails.js";

const KINDS = {
  all: () => true,
  failed: (part) => !part.is_reference && part.verdict === "FAIL",
  passed: (part) => !part.is_reference && part.verdict === "PASS",
  reference: (part) => part.is_reference,
};

/** `onChoose` is given the part, and the others of the kind that was on show. */
export function choosePart(session, parts, onChoose) {
  const thumbnails = new Thumbnails(session);
  const kinds = element("div", { class: "chips" });
  const grid = element("div", { class: "part-grid" });
  const title = word("editor.choose_part");
  const close = button(word("common.close"), () => dialog.close());
  const top = element("div", { class: "row" }, element("h2", {}, title), kinds, close);
  const dialog = openDialog({ id: "part-chooser", "aria-label": title }, top, grid);
  dialog.addEventListener("close", () => thumbnails.clear());

  function show(kind) {
    const shown = parts.filter(KINDS[kind]);
    const tile = (part) => {
      const choose = () => {
        dialog.close();
        onChoose(part, shown);
      };
      const when = part.is_reference ? word("editor.reference_part") : clock(part.time);
      const caption = element("span", { class: "caption" }, badge(part.verdict), element("small", {}, when));
      return button([thumbnails.place({ part: part.id }), caption, element("b", {}, part.part)], choose, { class: "tile" });
    };
    kinds.replaceChildren(...Object.keys(KINDS).map((each) => toggle(wordFor("editor_parts", each), each === kind, () => show(each))));
    grid.replaceChildren(...(shown.length ? shown.map(tile) : [element("p", { class: "empty" }, word("editor.no_parts"))]));
    thumbnails.fill(grid);
  }
  show("all");
}
