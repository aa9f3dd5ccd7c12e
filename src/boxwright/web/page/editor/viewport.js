// The part of an image that an SVG element shows: all of it, or a closer look.

import { within } from "./outlines.js";

// The closest look shows so many of the image's pixels along its longer side.
const CLOSEST_PIXELS = 48;

export class Viewport {
  #svg;
  #size = [1, 1];
  #centre = [0.5, 0.5];
  #zoom = 1;

  constructor(svg) {
    this.#svg = svg;
  }

  /** The next image of the same size is seen at the same place, so that parts can be compared. */
  setSize(width, height) {
    if (width === this.#size[0] && height === this.#size[1]) return;
    this.#size = [width, height];
    this.showAll();
  }

  showAll() {
    this.#zoom = 1;
    this.pan([0, 0]);
  }

  /** Zoom so that this point of the image stays where it is on the screen. */
  zoomBy(factor, fixed = this.#centre) {
    const zoom = within(this.#zoom * factor, 1, Math.max(Math.max(...this.#size) / CLOSEST_PIXELS, 1));
    this.#centre = this.#centre.map((value, axis) => fixed[axis] + ((value - fixed[axis]) * this.#zoom) / zoom);
    this.#zoom = zoom;
    this.pan([0, 0]);
  }

  /** Move the image by so many of its pixels, as far as its edges allow. */
  pan(shift) {
    const seen = this.#size.map((side) => side / this.#zoom);
    this.#centre = this.#centre.map((value, axis) =>
      within(value - shift[axis], seen[axis] / 2, this.#size[axis] - seen[axis] / 2),
    );
    const corner = this.#centre.map((value, axis) => value - seen[axis] / 2);
    this.#svg.setAttribute("viewBox", [...corner, ...seen].join(" "));
  }

  /** How many of the image's pixels one pixel of the screen is. */
  get pixel() {
    return 1 / (this.#svg.getScreenCTM()?.a || 1);
  }

  /** The point of the image at an [x, y] of the screen. */
  pointAt(onScreen) {
    const { x, y } = new DOMPoint(...onScreen).matrixTransform(this.#svg.getScreenCTM().inverse());
    return [x, y];
  }
}
