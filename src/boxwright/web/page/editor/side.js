// The right of the first step: the four tabs, or else the one thing that is picked.

import { element, withCode } from "../dom.js";
import { sentence, word, wordFor } from "../words.js";
import { checkForm, checksTab } from "./checks.js";
import { button, toggle } from "./fields.js";
import { imageTab } from "./image-tab.js";
import { Panel } from "./panel.js";
import { regionForm, regionsTab } from "./regions.js";
import { detectionCard, thresholdsTab } from "./thresholds.js";

const TABS = { thresholds: thresholdsTab, regions: regionsTab, checks: checksTab, image: imageTab };

export class Side {
  #bench;
  #panels;
  #subject = null;

  constructor(bench, link) {
    this.#bench = bench;
    const version = () => `${bench.session.serial} ${bench.scene?.id}`;
    this.#panels = [
      new Panel({ id: "side-top" }, () => top(bench), version),
      new Panel({ id: "side-fields", class: "fields" }, () => fields(bench, link), version),
    ];
    this.node = element("div", { id: "side", class: "card" }, this.#panels.map(({ node }) => node));
  }

  draw() {
    const { session, tab, item, detection } = this.#bench;
    // A stepper shows its new value at once, and must not jump back while the station answers.
    if (session.isBusy) return;
    for (const panel of this.#panels) panel.draw();
    const subject = item ?? detection?.index ?? tab;
    if (subject !== this.#subject) this.#panels[1].node.scrollTop = 0;
    this.#subject = subject;
  }
}

function top(bench) {
  const { item, detection, tool } = bench;
  const heading = (title, ...buttons) => element("div", { class: "row" }, element("h2", {}, title), buttons);
  const done = button(word("editor.done"), () => bench.open(), { class: item ? "primary" : null });
  if (tool) return heading(word("editor.drawing"), button(word("common.cancel"), () => bench.stopDrawing()));
  if (detection) return heading(detection.class, done);
  if (item === null) {
    const tabs = Object.keys(TABS).map((tab) => toggle(wordFor("editor_tabs", tab), tab === bench.tab, () => bench.open(tab)));
    return element("div", { class: "segments" }, tabs);
  }
  const title = bench.entries(item.list).find((entry) => item.is(entry))?.title;
  if (item.isSettled) return heading(title, button(word("editor.delete"), () => bench.remove()), done);
  return [
    heading(title, button(word("common.cancel"), () => bench.open())),
    item.problem && element("p", { class: "problem", role: "alert" }, withCode(word("editor.not_in_draft", { why: sentence(item.problem) }))),
  ];
}

function fields(bench, link) {
  if (bench.tool) return element("p", {}, wordFor("editor_tool_hints", bench.tool.shape));
  if (bench.detection) return detectionCard(bench);
  if (bench.item) return bench.item.list === "regions" ? regionForm(bench, link) : checkForm(bench);
  return TABS[bench.tab](bench, link);
}
