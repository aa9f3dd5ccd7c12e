// The state of the first step: the image, the open tab, and the one thing that is being worked on.

import { attempt, notify } from "../widgets/dialogs.js";
import { word } from "../words.js";
import { Item } from "./item.js";
import { setPoints } from "./outlines.js";
import { Scenes } from "./scenes.js";

export class Bench {
  /** "thresholds", "regions", "checks" or "image". */
  tab = "thresholds";
  /** The class whose rules are shown, or null for the threshold that all share. */
  className = null;
  /** The region or check that is being worked on. */
  item = null;
  /** What a finger is to draw now: { shape, onDrawn }. */
  tool = null;
  #detection = null;

  /** `onChange` draws the editor again. */
  constructor(session, onChange, isWatched) {
    this.session = session;
    this.onChange = onChange;
    this.scenes = new Scenes(session, (isAnother) => this.#followScene(isAnother), isWatched);
    session.on("change", () => {
      if (this.item?.isOutdated && !session.isBusy) this.item = null;
    });
  }

  get scene() {
    return this.scenes.current;
  }

  /** The settings of the view on the screen. */
  get table() {
    return this.session.table(this.scene?.view ?? null);
  }

  get classNames() {
    return Object.keys(this.table.classes);
  }

  get detection() {
    return this.scene?.detections.find(({ index }) => index === this.#detection) ?? null;
  }

  /** Whether something is on the image that is not in the draft, and must be settled first. */
  get isHeldUp() {
    return this.item !== null && !this.item.isSettled;
  }

  /** The "regions" or "checks" that apply to the image: { view, list, index, value, title }. */
  entries(list) {
    const tables = new Set([this.session.table(null), this.table]);
    const entries = [...tables].flatMap(({ view, [list]: values }) =>
      values.map((value, index) => ({ view, list, index, value })),
    );
    const { item } = this;
    if (item?.list === list && item.index === null) entries.push({ view: item.view, list, index: null });
    return entries
      .map((entry, place) => {
        const value = item?.is(entry) ? item.value : entry.value;
        return { ...entry, value, title: String(value.name ?? "") || word("editor.region_number", { number: place + 1 }) };
      })
      .filter(({ value }) => !value.views?.length || value.views.some((view) => this.scene?.views.includes(view)));
  }

  /** What a check measures on the image. */
  readingOf(check) {
    return this.scene?.checks.find(({ name }) => name === check.name) ?? null;
  }

  /** Open a tab, with nothing picked. */
  open(tab = this.tab, className = this.className) {
    Object.assign(this, { tab, className, item: null, tool: null });
    this.#detection = null;
    this.onChange();
  }

  /** Pick { detection }, an entry, or with null nothing. */
  pick(subject) {
    if (this.isHeldUp) return;
    this.scenes.hold();
    this.#detection = subject?.detection ?? null;
    this.item = subject?.list ? new Item(this.session, subject) : null;
    this.tab = subject?.list ?? this.tab;
    this.onChange();
  }

  /** Begin a new region or check, in the view that is on the screen. */
  async add(list, value) {
    this.item = new Item(this.session, { view: this.table.view, list, value });
    await this.change();
  }

  async change(keys) {
    const changing = this.item.change(keys);
    this.onChange();
    await changing;
  }

  async remove() {
    if (await attempt(word("editor.not_deleted"), this.item.remove())) this.open();
  }

  startDrawing(shape, onDrawn) {
    this.scenes.hold();
    this.tool = { shape, onDrawn };
    this.onChange();
  }

  stopDrawing() {
    this.tool = null;
    this.onChange();
  }

  finishDrawing(outline) {
    const { onDrawn } = this.tool;
    this.tool = null;
    onDrawn(outline);
  }

  reshape(points) {
    const moved = { ...this.item.value };
    setPoints(moved, points);
    this.change(moved);
  }

  /** Set a view's threshold, or keys of one of its classes. */
  set(settings) {
    const { view } = this.table;
    // The keys without their values say what is being set.
    const key = JSON.stringify([view, settings], (_, value) => (typeof value === "number" ? null : value));
    attempt(word("editor.not_changed"), this.session.set(key, view, settings));
  }

  /** The station makes the region, since it knows what it takes to cover a detection. */
  async ignoreDetection() {
    const body = { image: this.scene.id, detection: this.#detection };
    if (!(await attempt(word("editor.not_changed"), this.session.edit("POST", "ignore", () => body)))) return;
    this.open("regions");
    notify(word("editor.ignored_in_draft"));
  }

  #followScene(isAnother) {
    if (isAnother) {
      this.#detection = null;
      const isShown = this.item && this.entries(this.item.list).some((entry) => this.item.is(entry));
      if (!isShown) this.item = null;
    }
    this.onChange();
  }
}
