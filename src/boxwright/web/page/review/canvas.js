// One view of a part, with its boxes laid over it. The image itself has nothing drawn in.

import { inWords, request } from "../api.js";
import { element, svgElement } from "../dom.js";
import { failedChecks, sentence, word } from "../words.js";

const IMAGES_KEPT = 6;
// A close-up shows this many times the box's longer side, and no fewer pixels than that.
const CLOSE_UP = 4;
const LEAST_PIXELS = 48;

export class Canvas {
  #image = svgElement("image");
  #boxes = svgElement("g");
  #svg = svgElement("svg", { role: "img", "aria-label": word("review.image") }, this.#image, this.#boxes);
  #note = element("p", { class: "problem" });
  node = element("div", { id: "review-canvas", class: "card" }, this.#note, this.#svg);
  #loads = new Map();

  /** Resolve to the view's image, or to a note on why there is none. */
  load(record, view) {
    const key = `${record.id} ${view}`;
    const loading = this.#loads.get(key) ?? fetchImage(record, view);
    this.#loads.delete(key);
    this.#loads.set(key, loading);
    loading.then(({ url }) => url || this.#loads.delete(key));
    if (this.#loads.size > IMAGES_KEPT) {
      const [[oldKey, old]] = this.#loads;
      this.#loads.delete(oldKey);
      old.then(({ url }) => URL.revokeObjectURL(url));
    }
    return loading;
  }

  clear(note) {
    this.#svg.style.visibility = "hidden";
    this.#note.textContent = note;
    this.#note.className = "empty";
  }

  draw(part, image, { view, selected, isZoomed, hidesBoxes }, onPick) {
    if (!image.url) return this.clear(image.note);
    const files = part.record.images.map(({ file }) => file);
    const canPlace = !image.isDrawn && new Set(files).size === files.length;
    const shown = part.boxes.map((box) => canPlace && box.image === files[view]);
    const area = isZoomed && shown[selected] ? closeUp(part.boxes[selected]) : [0, 0, ...image.size];
    const unit = Math.max(area[2], area[3]) / 45;
    const shapes = part.boxes.map((box, index) => {
      const classes = [part.words[index], index === selected && "selected"].filter(Boolean);
      const state = { class: classes.join(" "), onclick: () => onPick(index) };
      return shown[index] && !hidesBoxes && svgElement("g", state, outline(box, index, unit));
    });
    const places = failedChecks(part.record)
      .filter((check) => check.outline && (check.view ?? 0) === view && !image.isDrawn && !hidesBoxes)
      .map((check) => failedPlace(check, unit));
    this.#svg.setAttribute("viewBox", area.join(" "));
    this.#image.setAttribute("href", image.url);
    this.#image.setAttribute("width", image.size[0]);
    this.#image.setAttribute("height", image.size[1]);
    this.#boxes.replaceChildren(...places, ...shapes.filter(Boolean));
    this.#svg.style.visibility = "";
    this.#note.className = "problem";
    this.#note.textContent = image.isDrawn ? word("review.drawn") : "";
  }
}

async function fetchImage(record, view) {
  try {
    const path = `api/review/parts/${encodeURIComponent(record.id)}/image`;
    const response = await request(path, { query: { view } });
    const image = new Image();
    image.src = URL.createObjectURL(await response.blob());
    await image.decode();
    const isDrawn = response.headers.has("Boxwright-Drawn");
    return { url: image.src, size: [image.naturalWidth, image.naturalHeight], isDrawn };
  } catch (error) {
    return { note: sentence(inWords(error)) };
  }
}

function closeUp({ xyxy: [left, top, right, bottom] }) {
  const side = Math.max(CLOSE_UP * Math.max(right - left, bottom - top), LEAST_PIXELS);
  return [(left + right - side) / 2, (top + bottom - side) / 2, side, side];
}

function failedPlace({ name, outline: points }, unit) {
  const [x, top] = [0, 1].map((axis) => Math.min(...points.map((point) => point[axis])));
  const text = svgElement("text", { x, y: Math.max(top - 0.4 * unit, unit), "font-size": unit }, name);
  return svgElement("g", { class: "check" }, svgElement("polygon", { points: points.join(" ") }), text);
}

function outline({ xyxy: [left, top, right, bottom], corners }, index, unit) {
  const points = corners ?? [[left, top], [right, top], [right, bottom], [left, bottom]];
  const y = top > 1.5 * unit ? top - 0.4 * unit : bottom + 1.2 * unit;
  return [
    svgElement("polygon", { points: points.join(" ") }),
    svgElement("text", { x: Math.max(left, 0), y, "font-size": 1.2 * unit }, String(index + 1)),
  ];
}
