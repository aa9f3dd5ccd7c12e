// A part's picture. It carries its own part's name, and fades while a newer one is on its way.

import { inWords, pause, request } from "../api.js";
import { element } from "../dom.js";
import { failedChecks, sentence, viewName, word } from "../words.js";

// Drawing costs the station time, so on a fast line some parts' pictures are skipped.
const GAP_MS = 250;

export class Picture {
  #image = element("img", { hidden: true });
  #note = element("p", { class: "empty" });
  #caption = element("figcaption");
  node = element("figure", { class: "picture" }, this.#image, this.#note, this.#caption);
  #wanted = null;
  #isLoading = false;

  /** Show one view of a record: by default, the first with a failed check or a defect. */
  show(record, view = viewWithDefect(record)) {
    if (this.#wanted?.record.id === record.id && this.#wanted.view === view) return;
    this.#wanted = { record, view };
    this.node.classList.add("behind");
    if (!this.#isLoading) this.#keepUp();
  }

  clear(note = "") {
    this.#wanted = null;
    this.#replace(null, note);
    this.#caption.replaceChildren();
  }

  async #keepUp() {
    this.#isLoading = true;
    let loaded = null;
    while (this.#wanted !== null && this.#wanted !== loaded) {
      loaded = this.#wanted;
      const { blob, note } = await fetchPicture(loaded);
      if (this.#wanted === null) break;
      this.#replace(blob, note);
      this.#label(loaded);
      this.node.classList.toggle("behind", this.#wanted !== loaded);
      await pause(GAP_MS);
    }
    this.#isLoading = false;
  }

  #replace(blob, note) {
    URL.revokeObjectURL(this.#image.src);
    if (blob) this.#image.src = URL.createObjectURL(blob);
    else this.#image.removeAttribute("src");
    this.#image.hidden = !blob;
    this.#note.hidden = Boolean(blob);
    this.#note.textContent = note;
  }

  #label({ record, view }) {
    this.#image.alt = word("record.picture", record);
    const buttons = record.images.map((image, index) => {
      const onclick = () => this.show(record, index);
      const state = { "aria-pressed": String(index === view), title: image.file, onclick };
      return element("button", { type: "button", ...state }, viewName(record, index));
    });
    const name = element("span", {}, record.part);
    this.#caption.replaceChildren(name, ...(buttons.length > 1 ? buttons : []));
  }
}

export function viewWithDefect(record) {
  const [check] = failedChecks(record);
  if (check) return check.view ?? 0;
  const broken = new Set(record.rules.map((rule) => rule.class));
  const defect = record.defects.find((found) => broken.has(found.class)) ?? record.defects[0];
  return Math.max(record.images.findIndex((image) => image.file === defect?.image), 0);
}

async function fetchPicture({ record, view }) {
  const path = `api/parts/${encodeURIComponent(record.id)}/picture`;
  try {
    return { blob: await (await request(path, { query: { view } })).blob(), note: "" };
  } catch (error) {
    return { blob: null, note: sentence(inWords(error)) };
  }
}
