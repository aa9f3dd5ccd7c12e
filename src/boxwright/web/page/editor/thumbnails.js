// Small pictures of parts. Drawing costs the station time, so they come one by one, when in view.

import { inWords, request } from "../api.js";
import { element } from "../dom.js";
import { sentence } from "../words.js";

const MOST_KEPT = 200;

export class Thumbnails {
  #session;
  #nodes = new Map();
  #queries = new WeakMap();
  #queue = Promise.resolve();
  #observer = new IntersectionObserver((entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      this.#queue = this.#queue.then(() => this.#load(target));
    }
  });

  constructor(session) {
    this.#session = session;
  }

  /** A place that `fill` puts the picture in. A new `edition` of a picture is fetched again. */
  place(query, edition = "") {
    return element("span", { class: "tile-picture", "data-picture": JSON.stringify([query, edition]) });
  }

  /** Put each picture in its place. One that was shown before is there at once. */
  fill(parent) {
    for (const place of parent.querySelectorAll(".tile-picture:empty")) {
      const key = place.dataset.picture;
      const node = this.#nodes.get(key) ?? this.#make(JSON.parse(key)[0]);
      this.#nodes.delete(key);
      this.#nodes.set(key, node);
      place.append(node);
    }
    for (const [key, node] of this.#nodes) {
      if (this.#nodes.size > MOST_KEPT && !node.isConnected) this.#forget(key);
    }
  }

  clear() {
    for (const key of this.#nodes.keys()) this.#forget(key);
  }

  #make(query) {
    const node = element("span");
    this.#queries.set(node, query);
    this.#observer.observe(node);
    return node;
  }

  async #load(node) {
    if (!node.isConnected || node.hasChildNodes()) return;
    this.#observer.unobserve(node);
    try {
      const response = await request(this.#session.path("draft/picture"), { query: this.#queries.get(node) });
      node.append(element("img", { src: URL.createObjectURL(await response.blob()), alt: "" }));
    } catch (error) {
      node.append(sentence(inWords(error)));
    }
  }

  #forget(key) {
    const node = this.#nodes.get(key);
    URL.revokeObjectURL(node.querySelector("img")?.src);
    this.#observer.unobserve(node);
    this.#nodes.delete(key);
  }
}
