// The region or the check that is being worked on.

import { inWords } from "../api.js";

/**
 * It is a working copy, which goes into the draft after each change. While it cannot, as with a new
 * region that has no mode, it is not `isSettled`, and the editor lets nobody go on as if it were in.
 */
export class Item {
  /** Why the station did not take it. */
  problem = null;
  #session;

  /** `list` is "regions" or "checks", and `index` is its place there, or null for a new one. */
  constructor(session, { view, list, index = null, value }) {
    this.#session = session;
    Object.assign(this, { view, list, index });
    this.value = structuredClone(value ?? this.#inDraft);
    this.taken = JSON.stringify(this.#inDraft);
  }

  get isSettled() {
    return this.index !== null && this.problem === null;
  }

  /** Whether something else, such as Undo or another screen, has changed it in the draft. */
  get isOutdated() {
    return this.#session.draft === null || JSON.stringify(this.#inDraft) !== this.taken;
  }

  is({ view, list, index }) {
    return view === this.view && list === this.list && index === this.index;
  }

  /** Set these keys, and delete those that are given as undefined. */
  async change(keys = {}) {
    const entries = Object.entries({ ...this.value, ...keys });
    const value = Object.fromEntries(entries.filter(([, each]) => each !== undefined));
    this.value = value;
    if (value.mode === null) return;
    const sending = this.#send((items) => this.#putAmong(items, value), (error) => this.#note(error));
    await sending.catch(() => {}); // It is shown as the item's problem.
  }

  async remove() {
    if (this.index !== null) await this.#send((items) => items.toSpliced(this.index, 1));
  }

  #send(change, onAnswer) {
    return this.#session.setList(this.view, this.list, change, onAnswer);
  }

  #putAmong(items, value) {
    if (this.index === null) return [...items, value];
    const others = this.list === "checks" ? renamed(items, items[this.index].name, value.name) : items;
    return others.with(this.index, value);
  }

  #note(error) {
    this.problem = error ? inWords(error) : null;
    if (error) return;
    this.index ??= this.#session.table(this.view)[this.list].length - 1;
    this.taken = JSON.stringify(this.#inDraft);
  }

  get #inDraft() {
    return this.index === null ? null : this.#session.table(this.view)[this.list][this.index];
  }
}

/** The checks that measure what a count check finds follow it to its new name. */
function renamed(checks, before, after) {
  const follow = (name) => (name === before ? after : name);
  return checks.map((check) => ({
    ...check,
    ...(check.of && { of: follow(check.of) }),
    ...(check.between && { between: check.between.map(follow) }),
  }));
}
