// The review view: a person steps through FAILs and doubtful PASSes, and marks them by keyboard.

import { inWords, send } from "../api.js";
import { byId, element } from "../dom.js";
import { referenceButton } from "../editor/reference-button.js";
import { Canvas } from "../review/canvas.js";
import { filterForm, panelOf } from "../review/panel.js";
import { Queue } from "../review/queue.js";
import { Rate } from "../review/rate.js";
import { attempt, notify } from "../widgets/dialogs.js";
import { isOnScreen } from "../widgets/tabs.js";
import { failedChecks, failure, word } from "../words.js";

const MARKING_KEYS = "gburwam";

export function reviewView(link) {
  const [form, canvas, rate] = [filterForm(), new Canvas(), new Rate()];
  const panel = element("div", { id: "review-panel", class: "card" });
  const state = { place: 0, view: 0, selected: 0, isZoomed: false, hidesBoxes: false };
  let [queue, lot, part, image] = [null, "", null, null];
  // One thing happens at a time. So a key can only ever mark the part that is on the screen.
  let work = null;

  const keys = {
    g: () => decide("good"),
    b: () => decide("bad"),
    u: () => save({ quality: null, boxes: part.words.map(() => null), missed: false }),
    r: () => markBox("right"),
    w: () => markBox("wrong"),
    a: () => edit(part.words.map(() => "right"), part.missed),
    m: () => edit(part.words, !part.missed),
    z: () => (state.isZoomed = !state.isZoomed),
    h: () => (state.hidesBoxes = !state.hidesBoxes),
    v: () => showView((state.view + 1) % part.record.images.length),
    n: start,
    arrowup: () => select(state.selected - 1),
    arrowdown: () => select(state.selected + 1),
    arrowleft: () => goTo(Math.max(state.place - 1, 0)),
    arrowright: () => goTo(state.place + 1),
  };

  function press(key) {
    if (work !== null || (part === null && key !== "arrowleft" && key !== "n")) return;
    if (!MARKING_KEYS.includes(key) || link.may("operate")) run(keys[key]);
  }

  function run(action) {
    panel.ariaBusy = "true";
    const own = (work = Promise.resolve(work).then(action).catch(showFailure).then(() => {
      draw();
      if (work !== own) return;
      work = null;
      panel.ariaBusy = "false";
    }));
  }

  function showFailure(error) {
    part = null;
    canvas.clear(failure(word("review.not_read"), inWords(error)));
  }

  function draw() {
    const pick = (index) => work === null && run(() => select(index));
    panel.replaceChildren(...panelOf(part, state, { mayMark: link.may("operate"), press, pick }));
    if (part !== null) panel.append(...referenceButton(link, part));
    panel.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
    if (part !== null) canvas.draw(part, image, state, pick);
  }

  function start() {
    const filter = Object.fromEntries(new FormData(form));
    lot = filter.lot.trim();
    queue = new Queue({ ...filter, lot, marked: "marked" in filter });
    return goTo(0).finally(() => rate.update(lot));
  }

  async function goTo(place) {
    part = await queue.at(place);
    Object.assign(state, { place, selected: 0, view: 0, hidesBoxes: false });
    if (part === null) return canvas.clear(word("review.nothing_more"));
    await showView(viewOfBox(part, 0));
    const next = queue.known(place + 1);
    if (next) canvas.load(next.record, viewOfBox(next, 0));
  }

  async function showView(view) {
    image = await canvas.load(part.record, view);
    state.view = view;
  }

  function select(index) {
    if (part.boxes[index] === undefined) return;
    state.selected = index;
    return showView(viewOfBox(part, index));
  }

  async function markBox(judgement) {
    if (part.boxes.length === 0) return;
    const words = part.words.map((old, index) => (index === state.selected ? judgement : old));
    await edit(words, part.missed);
    await select(state.selected + 1);
  }

  /** A part that has a mark is saved again at once. Any other waits for Good or Bad. */
  function edit(words, missed) {
    if (part.mark) return save({ quality: part.mark.quality, boxes: words, missed });
    Object.assign(part, { words, missed });
  }

  async function decide(quality) {
    // A bad part that turns out good takes its missing box with it. A new one must not by a slip.
    const missed = part.missed && !(quality === "good" && part.mark);
    if (!(await save({ quality, boxes: part.words, missed }))) return;
    if (quality === "bad" && part.record.verdict === "PASS") {
      notify(word("review.escaped", { part: part.record.part }), { isProblem: true });
    }
    await goTo(state.place + 1);
  }

  async function save(mark) {
    const path = `api/review/parts/${encodeURIComponent(part.record.id)}/mark`;
    const saving = send("PUT", path, mark);
    if (!(await attempt(word("review.not_saved"), saving))) return false;
    const saved = await saving;
    Object.assign(part, { mark: saved.quality && saved, words: saved.boxes, missed: saved.missed });
    rate.update(lot);
    return true;
  }

  document.addEventListener("keydown", (event) => {
    const key = event.key.toLowerCase();
    const isForUs = isOnScreen("review") && !event.target.closest("input, select, dialog");
    if (!isForUs || !Object.hasOwn(keys, key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    // A key that is held down must not mark parts that nobody has looked at.
    if (!event.repeat || key.startsWith("arrow")) press(key);
  });
  form.addEventListener("change", (event) => {
    event.target.blur();
    run(start);
  });
  canvas.clear(word("line.reading"));
  const side = element("div", { id: "review-side" }, panel, rate.node);
  byId("review-view").replaceChildren(form, canvas.node, side);
  return { name: "review", label: word("review.tab"), onOpen: () => run(start) };
}

function viewOfBox({ record, boxes }, index) {
  if (boxes.length === 0) return failedChecks(record)[0]?.view ?? 0;
  return Math.max(record.images.findIndex((image) => image.file === boxes[index]?.image), 0);
}
