// The job editor: edit a draft, see what it would change, release it, and go back to any version.
// Its frame always says whether what is on the screen is a draft or what runs.

import { byId, element, onlyOnChange, withCode } from "../dom.js";
import { Bench } from "../editor/bench.js";
import { Board } from "../editor/board.js";
import { button, toggle } from "../editor/fields.js";
import { effect, Flips } from "../editor/flips.js";
import { jobList } from "../editor/jobs.js";
import { Onlooker } from "../editor/onlooker.js";
import { Panel } from "../editor/panel.js";
import { Release } from "../editor/release.js";
import { Session } from "../editor/session.js";
import { Side } from "../editor/side.js";
import { thresholdFields } from "../editor/thresholds.js";
import { editedFileOffers, versionList } from "../editor/versions.js";
import { ask, attempt } from "../widgets/dialogs.js";
import { isOnScreen } from "../widgets/tabs.js";
import { jobTitle, sentence, word, wordFor } from "../words.js";

const STEPS = ["edit", "compare", "release"];

export function editorView(link) {
  const editor = new Editor(link);
  return { name: "editor", label: word("editor.tab"), onOpen: () => editor.refresh() };
}

class Editor {
  #link;
  #session;
  #bench;
  #flips;
  #frame;
  #pages;
  #step = "edit";

  constructor(link) {
    this.#link = link;
    this.#session = new Session(link, () => isOnScreen("editor"));
    this.#bench = new Bench(this.#session, () => this.#draw(), () => this.#isShowing("edit"));
    this.#flips = new Flips(this.#session, (part, image, parts) => {
      this.#bench.scenes.showPart(part, image, parts);
      this.#goTo("edit");
    });
    this.#frame = [
      new Panel({ id: "editor-bar" }, () => this.#bar()),
      new Panel({ id: "editor-offers" }, () => this.#offers()),
    ];
    this.#pages = this.#makePages();
    byId("editor-view").append(...[...this.#frame, ...Object.values(this.#pages)].map(({ node }) => node));

    this.#session.on("change", () => this.#draw());
    // Other screens, the PLC and the recipe's file all change jobs.
    const follow = onlyOnChange(() => this.refresh());
    link.on("status", ({ job, jobs, alarms }) => {
      follow([job, jobs, alarms.map(({ code }) => code).filter((code) => code.startsWith("recipe_edited"))]);
    });
    link.on("state", () => this.refresh());
    document.addEventListener("visibilitychange", () => this.refresh());
  }

  /** Follow the job in use, unless another was chosen here or has a draft in the works. */
  refresh() {
    if (!isOnScreen("editor")) return;
    const { job, hasChanges } = this.#session;
    const mayFollow = job?.in_use && !hasChanges && !this.#bench.isHeldUp;
    this.#session.open(mayFollow ? null : undefined);
  }

  #makePages() {
    const [session, bench, link] = [this.#session, this.#bench, this.#link];
    const outcome = (next) => new Panel({ class: "outcome card fields", role: "status" }, () => this.#outcome(next));
    const sliders = new Panel({ class: "sliders card fields" }, () => thresholdFields(bench), () => session.serial);
    const heldSliders = { node: sliders.node, draw: () => session.isBusy || sliders.draw() };
    const editJob = (number) => session.open(number).then(() => this.#goTo("edit"));
    return {
      edit: columns(new Board(bench, link), new Side(bench, link), outcome("compare")),
      compare: columns(this.#flips, heldSliders, outcome("release")),
      release: new Release(session, (step) => this.#goTo(step)),
      versions: new Panel({ id: "versions", class: "list" }, () => versionList(session, link)),
      jobs: new Panel({ id: "jobs", class: "list" }, () => jobList(session, link, editJob)),
      onlooker: new Onlooker(link, () => this.#isShowing("onlooker")),
      waiting: new Panel({ class: "list" }, () => element("p", { class: "empty" }, withCode(sentence(session.problem ?? word("editor.loading"))))),
    };
  }

  get #pageName() {
    if (this.#session.job === null) return "waiting";
    if (!STEPS.includes(this.#step)) return this.#step;
    if (!this.#link.may("configure")) return "onlooker";
    return this.#session.draft === null ? "waiting" : this.#step;
  }

  #isShowing(name) {
    return isOnScreen("editor") && this.#pageName === name;
  }

  #goTo(step) {
    this.#step = step;
    this.#flips.clear();
    if (step === "jobs") this.#session.open();
    else this.#session.refreshPreview();
    this.#bench.open();
  }

  #draw() {
    const isDraft = this.#session.hasChanges && STEPS.includes(this.#step);
    byId("editor-view").dataset.shows = isDraft ? "draft" : this.#session.job?.in_use ? "running" : "idle";
    for (const [name, page] of Object.entries(this.#pages)) page.node.hidden = name !== this.#pageName;
    for (const node of document.querySelectorAll(".outcome")) node.ariaBusy = String(!this.#session.isPreviewFresh);
    for (const part of [...this.#frame, this.#pages[this.#pageName]]) part.draw();
  }

  #bar() {
    const session = this.#session;
    if (session.job === null) return [];
    const disabled = this.#bench.isHeldUp;
    const segment = (step, number = null) => {
      const text = [number && element("i", { "aria-hidden": "true" }, number), wordFor("editor_steps", step)];
      return toggle(text, step === this.#step, () => this.#goTo(step), { disabled });
    };
    const isOfDraft = session.hasChanges && STEPS.includes(this.#step);
    return [
      element("div", { id: "editor-state", role: "status" }, stateInWords(session, isOfDraft)),
      element("div", { class: "segments" }, STEPS.map((step, index) => segment(step, index + 1))),
      element("div", { class: "segments" }, segment("versions"), segment("jobs")),
    ];
  }

  /** What the draft does so far, and the ways back and on. */
  #outcome(next) {
    const session = this.#session;
    if (!session.hasChanges) return effect(session);
    const disabled = this.#bench.isHeldUp;
    const undo = () => attempt(word("editor.not_changed"), session.edit("POST", "undo"));
    return [
      effect(session),
      session.preview?.blockers.length > 0 && element("p", { class: "blockers" }, word("editor.cannot_release")),
      element(
        "div",
        { class: "row" },
        button(word("editor.undo"), undo, { disabled: disabled || !session.draft.can_undo }),
        button(word("editor.discard"), () => this.#discard()),
        button(wordFor("editor_next", next), () => this.#goTo(next), { class: "primary", disabled }),
      ),
    ];
  }

  #offers() {
    const discard = button(word("editor.discard"), () => this.#discard(), { class: "primary" });
    const stale = element("div", { class: "offer" }, element("p", {}, word("editor.stale")), discard);
    return [this.#session.draft?.is_stale && stale, editedFileOffers(this.#session, this.#link)];
  }

  async #discard() {
    const session = this.#session;
    const meaning = element("p", {}, word("editor.discard_hint", { count: session.draft.changes.length }));
    if (!(await ask(word("editor.discard_question"), word("editor.discard"), meaning))) return;
    await attempt(word("editor.not_changed"), session.command("DELETE", session.path("draft")));
    this.#goTo(STEPS.includes(this.#step) ? "edit" : this.#step);
  }
}

/** A page with one large part, and others in a column beside it. */
function columns(main, ...others) {
  const column = element("div", { class: "column" }, others.map(({ node }) => node));
  const draw = () => [main, ...others].forEach((part) => part.draw());
  return { node: element("div", { class: "columns" }, main.node, column), draw };
}

function stateInWords({ job, hasChanges }, isOfDraft) {
  const version = job.version ?? 1;
  let [pill, text] = [word("editor.running"), word("editor.version", { version })];
  if (!job.in_use) pill = word("editor.not_in_use");
  if (hasChanges) text = `${text} · ${word("editor.has_draft")}`;
  if (isOfDraft) {
    pill = word("editor.draft");
    text = job.in_use ? word("editor.draft_state", { version }) : word("editor.idle_draft_state");
  }
  return [element("span", { class: "pill" }, pill), element("div", {}, element("b", {}, jobTitle(job)), element("small", {}, text))];
}
