// A part of the editor that is drawn anew from the state, but never under a finger.

import { element } from "../dom.js";

// A tap's click comes a moment after the finger has lifted.
const CLICK_MS = 60;
const CONTROLS = "button, input, summary";

export class Panel {
  /** It is called when the children have been replaced. */
  afterDrawing = () => {};
  #build;
  #drawn = null;
  #isTouched = false;
  #timer = null;

  /** `build` returns the children. They replace the old ones if they, or `version()`, differ. */
  constructor(attributes, build, version = () => 0) {
    this.node = element("div", attributes);
    this.#build = build;
    this.version = version;
    this.node.addEventListener("pointerdown", () => {
      clearTimeout(this.#timer); // The last tap must not let go of this one.
      this.#isTouched = true;
    });
    for (const end of ["pointerup", "pointercancel"]) {
      document.addEventListener(end, () => {
        clearTimeout(this.#timer);
        if (this.#isTouched) this.#timer = setTimeout(() => this.#letGo(), CLICK_MS);
      });
    }
  }

  draw() {
    if (this.#isTouched) return;
    const made = element("div", {}, [this.#build()].flat(Infinity).filter(Boolean));
    const drawn = `${this.version()} ${made.innerHTML}`;
    if (drawn === this.#drawn) return;
    this.#drawn = drawn;
    const focused = this.node.contains(document.activeElement) ? nameOf(document.activeElement) : null;
    this.node.replaceChildren(...made.childNodes);
    const controls = [...this.node.querySelectorAll(CONTROLS)];
    controls.find((control) => nameOf(control) === focused)?.focus({ preventScroll: true });
    this.afterDrawing();
  }

  /** Make the next `draw` replace the children, whatever they are. */
  forget() {
    this.#drawn = null;
  }

  #letGo() {
    this.#isTouched = false;
    this.draw();
  }
}

function nameOf(control) {
  return control.ariaLabel ?? control.textContent;
}
