// The false reject rate that the marks give, and how much has been reviewed.

import { get, inWords, pause } from "../api.js";
import { element } from "../dom.js";
import { count, sentence, share, word } from "../words.js";

// Counting many records takes time. The count then rests for this many times as long.
const REST = 10;

export class Rate {
  node = element("div", { id: "review-rate", class: "card" });
  #wanted = null;
  #isCounting = false;

  async update(lot) {
    this.#wanted = { lot };
    if (this.#isCounting) return;
    this.#isCounting = true;
    for (let counted = null; counted !== this.#wanted; ) {
      counted = this.#wanted;
      const began = performance.now();
      const content = await get("api/review/rate", counted).then(describe, (error) => [
        element("p", { class: "problem" }, sentence(inWords(error))),
      ]);
      const scope = element("small", {}, counted.lot ? word("review.lot", counted) : "");
      this.node.replaceChildren(element("h2", {}, word("review.false_rejects"), scope), ...content);
      await pause(Math.min(REST * (performance.now() - began), 10_000));
    }
    this.#isCounting = false;
  }
}

function describe({ rate, lower, upper, fails, doubtful, notes }) {
  const figure =
    rate === null
      ? [word("review.rate_unknown")]
      : [element("strong", {}, share(rate)), " ", word("review.rate_bounds", { lower: share(lower), upper: share(upper) })];
  return [
    element("p", {}, figure),
    element("p", {}, word("review.fails_reviewed", figuresOf(fails))),
    element("p", {}, word("review.doubtful_reviewed", figuresOf(doubtful))),
    ...notes.map((note) => element("p", { class: "note" }, note)),
  ];
}

function figuresOf({ parts, reviewed, good, bad }) {
  return { parts: count(parts), reviewed: count(reviewed), good: count(good), bad: count(bad) };
}
