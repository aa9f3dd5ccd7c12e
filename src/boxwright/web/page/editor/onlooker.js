// What stands in the editor's place for those who may not configure: a camera's image and its measures.

import { get, inWords, pause } from "../api.js";
import { byId, element } from "../dom.js";
import { measureRow } from "../widgets/measures.js";
import { sentence, word } from "../words.js";
import { button, toggle } from "./fields.js";
import { Panel } from "./panel.js";

const GAP_MS = 300;

export class Onlooker {
  #link;
  #picture = element("img", { alt: "", hidden: true });
  #panels;
  #camera = null;
  #image = null;
  #problem = "";
  #isWatching = false;

  constructor(link, isWatched) {
    this.#link = link;
    this.isWatched = isWatched;
    const [cameras, measures] = (this.#panels = [
      new Panel({ class: "chips" }, () => this.#cameras()),
      new Panel({ class: "card fields" }, () => this.#measures()),
    ]);
    const signIn = button(word("editor.sign_in"), () => byId("account").click(), { class: "primary large" });
    const offer = element("div", { class: "card fields" }, element("p", {}, word("editor.needs_right")), signIn);
    this.node = element(
      "div",
      { id: "onlooker", class: "columns" },
      element("div", { class: "card fields" }, cameras.node, element("figure", { class: "picture" }, this.#picture)),
      element("div", { class: "column" }, offer, measures.node),
    );
  }

  async draw() {
    if (this.#isWatching) return;
    this.#isWatching = true;
    while (this.isWatched()) {
      await this.#refresh();
      await pause(GAP_MS);
    }
    this.#isWatching = false;
  }

  async #refresh() {
    try {
      this.#image = await get("api/setup/live", { camera: this.#camera });
      this.#problem = this.#image.problem ?? "";
      this.#picture.src = `data:image/jpeg;base64,${this.#image.jpeg}`;
    } catch (error) {
      [this.#image, this.#problem] = [null, inWords(error)];
    }
    this.#picture.hidden = this.#image === null;
    for (const panel of this.#panels) panel.draw();
  }

  #cameras() {
    const names = this.#link.status.cameras.map(({ name }) => name);
    const choice = (name) => toggle(name, name === (this.#camera ?? names[0]), () => (this.#camera = name));
    return names.length > 1 && names.map(choice);
  }

  #measures() {
    return [
      element("h2", {}, word("editor.live_image")),
      element("p", { class: "problem" }, sentence(this.#problem)),
      element("div", { id: "measures" }, (this.#image?.measures ?? []).map(measureRow)),
    ];
  }
}
