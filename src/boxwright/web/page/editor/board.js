// The left of the first step: the image with the draft drawn on it, and the ways to another image.

import { element } from "../dom.js";
import { attempt } from "../widgets/dialogs.js";
import { badge } from "../widgets/record.js";
import { sentence, word, wordFor } from "../words.js";
import { DrawingCanvas } from "./canvas.js";
import { button, toggle } from "./fields.js";
import { pointsOf } from "./outlines.js";
import { Panel } from "./panel.js";
import { choosePart } from "./part-chooser.js";

const ZOOM_STEP = 1.6;
const NEAR_MISS_SHARE = 0.5;
const STATES = ["counts", "weak", "ignored", "small", "harmless"];

export class Board {
  #bench;
  #link;
  #canvas;
  #panels;

  constructor(bench, link) {
    [this.#bench, this.#link] = [bench, link];
    this.#canvas = new DrawingCanvas({
      onTouch: () => bench.scenes.hold(),
      onPick: (subject) => bench.pick(subject),
      onDrawn: (outline) => bench.finishDrawing(outline),
      onReshaped: (points) => bench.reshape(points),
    });
    const [sources, notice, legend] = (this.#panels = [
      new Panel({ id: "sources", class: "row" }, () => this.#sources()),
      new Panel({ id: "board-notice", role: "status" }, () => this.#notice()),
      new Panel({ id: "legend" }, () => this.#legend()),
    ]);
    const zoom = element(
      "div",
      { class: "chips" },
      button("−", () => this.#canvas.zoomBy(1 / ZOOM_STEP), { "aria-label": word("editor.zoom_out") }),
      button(word("editor.zoom_all"), () => this.#canvas.showAll()),
      button("+", () => this.#canvas.zoomBy(ZOOM_STEP), { "aria-label": word("editor.zoom_in") }),
    );
    this.#canvas.node.ariaLabel = word("editor.canvas");
    const stage = element("div", { id: "stage" }, this.#canvas.node, notice.node);
    this.node = element("div", { id: "board", class: "card" }, sources.node, stage, element("div", { class: "row" }, legend.node, zoom));
  }

  draw() {
    const { scene, tool } = this.#bench;
    this.node.ariaBusy = String(this.#bench.scenes.isBehind);
    const canDraw = scene?.can_draw ?? false;
    const marks = scene ? [...(canDraw ? this.#itemMarks() : []), ...this.#detectionMarks()] : [];
    this.#canvas.show(scene, { marks, regionSets: canDraw ? this.#regionSets() : [], tool: tool?.shape ?? null });
    for (const panel of this.#panels) panel.draw();
  }

  #detectionMarks() {
    const { scene, detection, tab, table } = this.#bench;
    return scene.detections.map((found) => {
      const isSelected = found.index === detection?.index;
      const score = found.score.toFixed(2);
      // What a region or a size keeps from counting is named too. The faintest would hide the image.
      const share = found.score / (table.thresholds[found.class] ?? table.threshold);
      const isNamed = isSelected || (share >= 1 && found.state !== "harmless");
      const isNearMiss = found.state === "weak" && share >= NEAR_MISS_SHARE;
      return {
        subject: { detection: found.index },
        outline: { polygon: found.outline },
        tone: found.state,
        label: isNamed ? `${found.class} ${score}` : isNearMiss && score,
        // In a check's place there is usually a detection, and a tap there is then for the check.
        rank: tab === "checks" ? 2 : 0,
        isSelected,
      };
    });
  }

  #itemMarks() {
    const bench = this.#bench;
    const marks = [...bench.entries("regions"), ...bench.entries("checks")].map((entry) => {
      const isSelected = bench.item?.is(entry) ?? false;
      const isOfTab = entry.list === bench.tab;
      const hasFailed = entry.list === "checks" && bench.readingOf(entry.value)?.passed === false;
      const checkTone = hasFailed ? "failed-check" : "check";
      return {
        subject: entry,
        outline: entry.value,
        tone: entry.list === "checks" ? checkTone : (entry.value.mode ?? "undecided"),
        label: isOfTab && entry.title,
        rank: entry.list === "checks" && isOfTab ? 0 : 1,
        isSelected,
        hasHandles: isSelected,
      };
    });
    return marks.filter(({ outline }) => pointsOf(outline).length > 0);
  }

  /** Give each different set of regions that applies to some class. */
  #regionSets() {
    const regions = this.#bench.entries("regions").map(({ value }) => value).filter(({ mode }) => mode !== null);
    // A model that does not name its classes may have others than the regions name.
    const names = this.#bench.classNames.length ? this.#bench.classNames : [null];
    const sets = names.map((name) => regions.filter(({ classes }) => classes.length === 0 || classes.includes(name)));
    return [...new Map(sets.map((set) => [JSON.stringify(set), set])).values()];
  }

  #sources() {
    const { scenes, session, isHeldUp } = this.#bench;
    const { part, image, camera } = scenes.source ?? {};
    const place = scenes.parts.findIndex(({ id }) => id === part?.id);
    const arrow = (sign, key, other) =>
      button(sign, () => scenes.showPart(other, other.image ?? Math.min(image ?? 0, other.images.length - 1)), {
        "aria-label": word(key),
        "data-part": other?.id,
        disabled: !other || isHeldUp,
      });
    const choose = async () => {
      const listing = scenes.listParts();
      if (!(await attempt(word("editor.parts_not_read"), listing))) return;
      choosePart(session, await listing, (chosen, parts) => scenes.showPart(chosen, 0, parts));
    };
    // The verdict is the one on record, and not the draft's.
    const tense = element("small", {}, part?.is_reference ? word("editor.must") : word("editor.was"));
    const name = part ? [tense, badge(part.verdict), element("span", {}, part.part)] : word("editor.choose_part");
    const cameras = this.#link.status.cameras.map((each) => each.name);
    const views = (part ? part.images : cameras).map((text, index) => {
      const isShown = part ? index === image : text === (camera ?? cameras[0]);
      const show = () => (part ? scenes.showPart(part, index) : scenes.showCamera(text));
      return toggle(cameras.length === part?.images.length ? cameras[index] : text, isShown, show, { disabled: isHeldUp });
    });
    const goLive = () => (scenes.isLive ? scenes.hold() : scenes.showCamera(camera ?? cameras[image] ?? null));
    return [
      arrow("‹", "editor.newer_part", scenes.parts[place - 1]),
      button(name, choose, { id: "chosen-part", "aria-label": word("editor.choose_part"), disabled: isHeldUp }),
      arrow("›", "editor.older_part", scenes.parts[place + 1]),
      views.length > 1 && element("div", { class: "chips" }, views),
      toggle(word("editor.live"), scenes.isLive, goLive, { disabled: isHeldUp }),
    ];
  }

  #notice() {
    const { scene, scenes } = this.#bench;
    if (scene === null) return element("p", { class: "empty" }, sentence(scenes.problem ?? word("editor.loading")));
    const problem = scene.problem ?? (scene.can_draw ? null : word("editor.not_located"));
    return problem && element("p", { class: "warning" }, sentence(problem));
  }

  /** Name only what is on the image. */
  #legend() {
    const { scene } = this.#bench;
    if (scene === null) return [];
    const states = STATES.filter((state) => scene.detections.some((found) => found.state === state));
    const entry = (tone, text) => element("span", { "data-tone": tone }, element("i"), text);
    const hasShade = scene.can_draw && this.#regionSets().some((regions) => regions.length > 0);
    return [
      states.map((state) => entry(state, wordFor("detection_states", state))),
      states.length === 0 && element("span", {}, word("editor.no_detections")),
      hasShade && entry("shade", word("editor.uninspected")),
    ];
  }
}
