// What the draft would change: how many verdicts flip, and each such part as a picture.

import { element, withCode } from "../dom.js";
import { badge } from "../widgets/record.js";
import { count, sentence, word, wordFor } from "../words.js";
import { button, hint } from "./fields.js";
import { Panel } from "./panel.js";
import { Thumbnails } from "./thumbnails.js";

const MOST_BLOCKERS = 3;

export class Flips {
  #session;
  #thumbnails;
  #panel;

  /** `onOpen` is given a part that was tapped, its image, and all the parts that flip. */
  constructor(session, onOpen) {
    this.#session = session;
    this.onOpen = onOpen;
    this.#thumbnails = new Thumbnails(session);
    this.#panel = new Panel({ id: "flips", class: "card" }, () => this.#groups(), () => session.preview?.revision);
    this.node = this.#panel.node;
    this.#panel.afterDrawing = () => this.#thumbnails.fill(this.node);
  }

  draw() {
    this.node.ariaBusy = String(!this.#session.isPreviewFresh);
    this.#panel.draw();
  }

  /** Forget the pictures, since regions are drawn in them. */
  clear() {
    this.#thumbnails.clear();
    this.#panel.forget();
  }

  #groups() {
    const { preview, hasChanges } = this.#session;
    if (!hasChanges) return element("p", { class: "empty" }, word("editor.nothing_changed"));
    if (!preview?.flips.length) return element("p", { class: "empty" }, progressInWords(this.#session));
    const parts = preview.flips.map(asPart);
    const kindOf = ({ before, after }) => `${before} ${after}`;
    const hidden = preview.flip_count - preview.flips.length;
    return [
      [...new Set(preview.flips.map(kindOf))].map((kind) => {
        const flips = preview.flips.filter((flip) => kindOf(flip) === kind);
        const { before, after } = flips[0];
        const all = preview.counts.find((each) => kindOf(each) === kind)?.parts ?? flips.length;
        return element(
          "section",
          { "data-flip": kind },
          element("h2", {}, arrow(before, after), word("editor.parts", { count: all })),
          after === "PASS" && hint(word("editor.would_pass_hint")),
          element("div", { class: "part-grid" }, flips.map((flip) => this.#tile(flip, parts))),
        );
      }),
      hidden > 0 && button(word("editor.more_flips", { count: hidden }), () => this.#session.showMoreFlips()),
    ];
  }

  #tile(flip, parts) {
    const reasons = flip.after === "PASS" ? flip.reasons_before : flip.reasons_after;
    const isKnownBad = flip.after === "PASS" && (flip.is_reference || flip.mark === "bad");
    const known = flip.is_reference ? word("editor.reference_part") : flip.mark && wordFor("editor_marks", flip.mark);
    return button(
      [
        this.#thumbnails.place({ part: flip.id, image: flip.image }, [flip.after, reasons]),
        known && element("em", {}, known),
        element("b", {}, flip.part),
        element("small", {}, reasons),
      ].filter(Boolean),
      () => this.onOpen(asPart(flip), flip.image, parts),
      { class: isKnownBad ? "tile known-bad" : "tile" },
    );
  }
}

/** The numbers of flips, with those to PASS first, and of how many parts. */
export function effect(session) {
  const { preview, hasChanges } = session;
  if (!hasChanges) return hint(word("editor.nothing_changed"));
  const flipped = (preview?.counts ?? []).filter(({ before, after, parts }) => before !== after && parts > 0);
  const rows = flipped
    .toSorted((one, other) => (other.after === "PASS") - (one.after === "PASS"))
    .map(({ before, after, parts }) => element("p", { class: "flip-count" }, arrow(before, after), element("b", {}, count(parts))));
  return [rows, hint(progressInWords(session))];
}

/** Why the draft cannot be released, and what the trial could not tell. */
export function findings({ preview, hasChanges }) {
  if (preview === null || !hasChanges) return [];
  const lines = (texts) => texts.map((text) => element("p", {}, withCode(sentence(text))));
  const skipped = preview.skipped.map(({ message }) => message);
  const notes = [...new Set([...preview.notes, ...skipped])];
  const others = preview.blockers.length - MOST_BLOCKERS;
  const blockers = [
    element("b", {}, word("editor.cannot_release")),
    ...lines(preview.blockers.slice(0, MOST_BLOCKERS)),
    others > 0 && element("p", {}, word("editor.more_blockers", { count: others })),
  ];
  return [
    preview.blockers.length > 0 && element("div", { class: "blockers", role: "alert" }, blockers),
    notes.length > 0 && element("div", { class: "notes" }, lines(notes)),
  ];
}

function progressInWords({ preview, previewProblem }) {
  if (previewProblem) return word("editor.not_tried", { why: sentence(previewProblem) });
  if (preview === null) return word("editor.loading");
  if (!preview.complete && preview.done >= preview.total) return word("editor.proving");
  if (!preview.complete) return word("editor.trying", { done: count(preview.done), total: count(preview.total) });
  const tried = preview.counts.reduce((sum, { parts }) => sum + parts, 0);
  if (tried === 0) return word("editor.nothing_to_try");
  return preview.flip_count === 0 ? word("editor.no_flips", { count: tried }) : word("editor.tried", { count: tried });
}

function arrow(before, after) {
  return element("span", { class: "flip" }, badge(before), "→", badge(after));
}

function asPart({ id, part, before, is_reference, image, images }) {
  const names = Array.from({ length: images }, (_, index) => String(index + 1));
  return { id, part, verdict: before, is_reference, image, images: names };
}
