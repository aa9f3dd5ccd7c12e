// What the editor knows of the station: its jobs, and one job's versions, draft and preview.
// The station keeps the draft. The page holds only its latest answer, and sends one edit at a time.

import { get, inWords, request, send } from "../api.js";

// After an edit the station is mostly done within moments. A long trial is asked about less often.
const FIRST_GAP_MS = 40;
const LONGEST_GAP_MS = 600;
const FLIPS_AT_A_TIME = 48;

export class Session {
  jobs = [];
  /** The number of the job on the screen, which need not be the one in use. */
  number = null;
  versions = [];
  draft = null;
  preview = null;
  /** Why there is no draft, or no preview. */
  problem = null;
  previewProblem = null;
  /** It counts the requests that have ended, well or badly. */
  serial = 0;
  #link;
  #listeners = { change: [], draft: [] };
  #queue = Promise.resolve();
  #unanswered = 0;
  #latestEdits = new Map();
  #previewTimer = null;
  #gap = FIRST_GAP_MS;
  #flipsWanted = FLIPS_AT_A_TIME;

  /** `isWatched` says whether anyone can see the editor. */
  constructor(link, isWatched) {
    this.#link = link;
    this.isWatched = isWatched;
  }

  /** "change" is told of anything new, and "draft" of each answer that holds the draft. */
  on(name, listener) {
    this.#listeners[name].push(listener);
  }

  get job() {
    return this.jobs.find(({ number }) => number === this.number) ?? null;
  }

  get hasChanges() {
    return (this.draft?.changes.length ?? 0) > 0;
  }

  get isBusy() {
    return this.#unanswered > 0;
  }

  /** Whether the preview is of the draft as it now is. */
  get isPreviewFresh() {
    return !this.isBusy && this.preview !== null && this.preview.revision === this.draft?.revision;
  }

  /** The path of one of the job's routes. */
  path(rest) {
    return `api/jobs/${this.number}/${rest}`;
  }

  /** The settings of one view, or with null those that hold for all. */
  table(view) {
    return this.draft.tables.find((table) => table.view === view) ?? this.draft.tables[0];
  }

  /** Read everything afresh, for this job or else the one in use. */
  open(number = this.number) {
    return this.#inTurn(() => this.#read(number));
  }

  /** Send a request that changes jobs or versions, and then read everything afresh. */
  command(method, path, options) {
    return this.#inTurn(async () => {
      try {
        return await (await request(path, { method, ...options })).json();
      } finally {
        await this.#read(this.number);
      }
    });
  }

  /**
   * Send one of the draft's edits. `body` is a function, so that it sees the edits before it.
   * `onAnswer` is given the error or null, before the next edit is made or anything is drawn.
   */
  edit(method, route, body = () => undefined, onAnswer = () => {}) {
    return this.#inTurn(async () => {
      try {
        this.#take(await send(method, this.path(`draft/${route}`), body()));
        onAnswer(null);
        return this.draft;
      } catch (error) {
        onAnswer(error);
        // Another screen may have changed, released or discarded the draft.
        if (error.reason !== "invalid") await this.#read(this.number);
        throw error;
      }
    });
  }

  /** Change a view's settings. Of the changes with one `key` that wait, only the last is sent. */
  set(key, view, settings) {
    const isWaiting = this.#latestEdits.has(key);
    this.#latestEdits.set(key, { view, ...settings });
    if (isWaiting) return Promise.resolve();
    return this.edit("PUT", "settings", () => {
      const latest = this.#latestEdits.get(key);
      this.#latestEdits.delete(key);
      return latest;
    });
  }

  /** Replace a view's "regions" or "checks" with what `change` makes of them. */
  setList(view, list, change, onAnswer) {
    const body = () => ({ view, revision: this.draft.revision, [list]: change(this.table(view)[list]) });
    return this.edit("PUT", "settings", body, onAnswer);
  }

  /** Ask what the draft would change, until the station has tried every part. */
  refreshPreview = oneAtATime(async () => {
    const { number } = this;
    if (this.draft === null || !this.isWatched()) return;
    try {
      const preview = await get(this.path("draft/preview"), { limit: this.#flipsWanted });
      if (number !== this.number) return;
      [this.preview, this.previewProblem] = [preview, null];
      if (!preview.complete) this.#askAgainSoon();
      else if (preview.revision > this.draft?.revision && !this.isBusy) this.open();
    } catch (error) {
      [this.preview, this.previewProblem] = [null, inWords(error)];
      if (error.reason === "not_found") this.open(); // Another screen has released or discarded it.
    }
    this.#tell("change");
  });

  showMoreFlips() {
    this.#flipsWanted = this.preview.flips.length + FLIPS_AT_A_TIME;
    this.refreshPreview();
  }

  #askAgainSoon() {
    clearTimeout(this.#previewTimer);
    this.#previewTimer = setTimeout(this.refreshPreview, this.#gap);
    this.#gap = Math.min(2 * this.#gap, LONGEST_GAP_MS);
  }

  async #read(wanted) {
    try {
      this.jobs = (await get("api/jobs")).jobs;
      const job = this.jobs.find(({ number }) => number === wanted) ?? this.jobs.find(({ in_use }) => in_use);
      const number = (job ?? this.jobs[0]).number;
      if (number !== this.number) Object.assign(this, { number, versions: [], draft: null });
      this.versions = (await get(this.path("versions"))).versions;
      [this.problem, this.preview, this.#flipsWanted] = [null, null, FLIPS_AT_A_TIME];
      if (this.#link.may("configure")) this.#take(await send("POST", this.path("draft")));
    } catch (error) {
      Object.assign(this, { draft: null, preview: null, problem: inWords(error) });
    }
  }

  #take(draft) {
    this.draft = draft;
    this.#gap = FIRST_GAP_MS;
    this.refreshPreview();
    this.#tell("draft");
  }

  #inTurn(action) {
    this.#unanswered += 1;
    const ended = this.#queue.then(action).finally(() => {
      this.#unanswered -= 1;
      this.serial += 1;
      this.#tell("change");
    });
    this.#queue = ended.catch(() => {});
    this.#tell("change");
    return ended;
  }

  #tell(name) {
    for (const listener of this.#listeners[name]) listener();
  }
}

/** Wrap `action`, so that any number of calls while it runs make it run once more. */
export function oneAtATime(action) {
  let [running, next] = [Promise.resolve(), null];
  return () => {
    const begin = () => {
      next = null;
      return (running = action());
    };
    return (next ??= running.then(begin, begin));
  };
}
