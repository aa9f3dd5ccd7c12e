// The sliders that services add, the cameras, and the button that triggers them.

import { send } from "../api.js";
import { byId, element, onlyOnChange, setText } from "../dom.js";
import { word } from "../words.js";
import { attempt } from "./dialogs.js";

export function showControls(link) {
  let sliders = [];
  const offerSliders = onlyOnChange((controls) => {
    sliders = controls.map(({ name, label }) => new Slider(name, label));
    byId("sliders").replaceChildren(...sliders.map((slider) => slider.node));
  });
  const drawCameras = onlyOnChange((cameras) => {
    byId("cameras").replaceChildren(...cameras.map(cameraLamp));
  });

  link.on("status", ({ controls, cameras, ready }) => {
    offerSliders(controls.map(({ name, label }) => ({ name, label })));
    controls.forEach(({ value }, index) => sliders[index].follow(value, link.may("operate")));
    drawCameras(cameras.map(({ name, connected }) => ({ name, connected })));
    byId("trigger").hidden = cameras[0]?.trigger !== "software" || !link.may("operate");
    byId("trigger").disabled = !ready;
  });
  byId("trigger").addEventListener("click", () => {
    attempt(word("line.not_triggered"), send("POST", "api/trigger"));
  });
}

function cameraLamp({ name, connected }) {
  const lamp = element("i", { class: connected ? "lamp on" : "lamp bad" });
  return element("span", {}, lamp, word(connected ? "line.camera" : "alarms.camera_lost", { name }));
}

/** Each setting goes on record, so only the position where the slider is let go is sent. */
class Slider {
  #input = element("input", { type: "range", min: 0, max: 1, step: 0.01 });
  #output = element("output");
  #isHeld = false;
  #unanswered = 0;
  #queue = Promise.resolve();

  constructor(name, label) {
    this.node = element("label", {}, label, this.#input, this.#output);
    this.#input.ariaLabel = label;
    this.#input.addEventListener("pointerdown", () => (this.#isHeld = true));
    for (const end of ["pointerup", "touchend", "change", "blur"]) {
      this.#input.addEventListener(end, () => (this.#isHeld = false));
    }
    this.#input.addEventListener("input", () => this.#showValue());
    this.#input.addEventListener("change", () => this.#send(name, label));
  }

  /** Show the station's value, unless the operator is ahead of it. */
  follow(value, mayMove) {
    this.#input.disabled = !mayMove;
    if (this.#isHeld || this.#unanswered > 0) return;
    this.#input.value = value;
    this.#showValue();
  }

  /** One at a time, so that the last position is the one that stays. */
  #send(name, label) {
    const [path, value] = [`api/controls/${encodeURIComponent(name)}`, this.#input.valueAsNumber];
    this.#unanswered += 1;
    this.#queue = this.#queue.then(async () => {
      await attempt(word("line.slider_not_set", { slider: label }), send("PUT", path, { value }));
      this.#unanswered -= 1;
    });
  }

  #showValue() {
    setText(this.#output, `${Math.round(100 * this.#input.valueAsNumber)}%`);
  }
}
