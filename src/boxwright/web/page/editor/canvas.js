// An image that fingers work on: a tap picks, a drag draws, reshapes or pans, and two fingers zoom.

import { svgElement } from "../dom.js";
import { areaAround, boxAround, distanceTo, pointsOf, setPoints, within } from "./outlines.js";
import { drawMark, drawSketch, shadeUninspected } from "./overlay.js";
import { Viewport } from "./viewport.js";

// These are in pixels of the screen. A shorter drag is a tap, and a finger reaches so far.
const SHORTEST_DRAG = 8;
const REACH = 24;
const WHEEL_STEP = 1.25;

/**
 * What stands on the image is a list of marks: { subject, outline, tone, label, rank, isSelected,
 * hasHandles }. A tap gives the subject of a mark, and prefers a low rank.
 */
export class DrawingCanvas {
  #image = svgElement("image");
  #overlay = svgElement("g");
  node = svgElement("svg", { id: "canvas", role: "img" }, this.#image, this.#overlay);
  #viewport = new Viewport(this.node);
  #listeners;
  #picture = null;
  #content = { marks: [], regionSets: [], tool: null };
  #fingers = new Map();
  #drag = null;
  #sketch = [];

  /** The listeners are onTouch(), onPick(subject), onDrawn(outline) and onReshaped(points). */
  constructor(listeners) {
    this.#listeners = listeners;
    this.node.addEventListener("pointerdown", (event) => this.#press(event));
    this.node.addEventListener("pointermove", (event) => this.#move(event));
    this.node.addEventListener("pointerup", (event) => this.#release(event));
    this.node.addEventListener("pointercancel", (event) => this.#release(event));
    this.node.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoomBy(WHEEL_STEP ** -Math.sign(event.deltaY), this.#viewport.pointAt(placeOf(event)));
    });
    new ResizeObserver(() => this.#paint()).observe(this.node);
  }

  /**
   * `picture` is { url, width, height } or null, with the size of the real image.
   * `tool` is "box", "polygon" or "line" while one is to be drawn, and else null.
   */
  show(picture, content) {
    if (content.tool !== this.#content.tool) this.#sketch = [];
    if (picture && picture.url !== this.#picture?.url) {
      this.#viewport.setSize(picture.width, picture.height);
      this.#image.setAttribute("width", picture.width);
      this.#image.setAttribute("height", picture.height);
      this.#image.setAttribute("preserveAspectRatio", "none");
      this.#image.setAttribute("href", picture.url);
    }
    [this.#picture, this.#content] = [picture, content];
    this.node.toggleAttribute("hidden", picture === null);
    this.node.dataset.tool = content.tool ?? "";
    this.#paint();
  }

  zoomBy(factor, fixed) {
    this.#viewport.zoomBy(factor, fixed);
    this.#paint();
  }

  showAll() {
    this.#viewport.showAll();
    this.#paint();
  }

  #paint() {
    if (this.#picture === null) return;
    const { pixel } = this.#viewport;
    const pointsNow = (outline) => pointsOf(this.#asDragged(outline));
    const regionSets = this.#content.regionSets.map((regions) =>
      regions.map((region) => ({ mode: region.mode, points: pointsNow(region) })),
    );
    const marks = this.#content.marks.toSorted((one, other) => one.isSelected - other.isSelected);
    this.#overlay.replaceChildren(
      shadeUninspected(regionSets, this.#picture, pixel),
      ...marks.map((mark) => drawMark(mark, pointsNow(mark.outline), pixel)),
      drawSketch(this.#sketch, this.#content.tool, pixel),
    );
  }

  /** The recipe is only changed when the finger lets go. Until then a copy is drawn. */
  #asDragged(outline) {
    return outline === this.#drag?.outline ? this.#drag.copy : outline;
  }

  #press(event) {
    if (this.#picture === null || event.button !== 0) return;
    this.#listeners.onTouch();
    this.node.setPointerCapture(event.pointerId);
    this.#fingers.set(event.pointerId, placeOf(event));
    if (this.#fingers.size > 1) {
      this.#dropDrag();
      return;
    }
    const start = this.#wholePixel(placeOf(event));
    this.#drag = { from: placeOf(event), start, ...this.#grip(placeOf(event)) };
  }

  /** Only what is selected can be dragged, so that a slip of the finger moves nothing. */
  #grip(onScreen) {
    const outline = this.#content.marks.find((mark) => mark.hasHandles)?.outline;
    if (!outline || this.#content.tool) return {};
    const [point, points] = [this.#viewport.pointAt(onScreen), pointsOf(outline)];
    const reach = REACH * this.#viewport.pixel;
    const [x1, y1, x2, y2] = boxAround(points);
    const toCorners = points.map((corner) => apart(corner, point));
    const nearest = Math.min(...toCorners);
    // A small shape lies wholly within reach of its corners, and is moved by its middle.
    const isByCorner = nearest <= reach && nearest < apart([(x1 + x2) / 2, (y1 + y2) / 2], point);
    if (!isByCorner && distanceTo(points, point) > reach) return {};
    return { outline, copy: { ...outline }, corner: isByCorner ? toCorners.indexOf(nearest) : null };
  }

  #move(event) {
    const [before, now] = [this.#fingers.get(event.pointerId), placeOf(event)];
    if (before === undefined || this.#picture === null) return;
    this.#fingers.set(event.pointerId, now);
    const [, other] = [...this.#fingers].find(([id]) => id !== event.pointerId) ?? [];
    if (other) this.#viewport.zoomBy(apart(now, other) / (apart(before, other) || 1), this.#viewport.pointAt(other));
    else if (this.#drag) this.#dragTo(now, before);
    this.#paint();
  }

  #dragTo(now, before) {
    const drag = this.#drag;
    drag.hasBegun ||= apart(drag.from, now) >= SHORTEST_DRAG;
    if (!drag.hasBegun) return;
    const point = this.#wholePixel(now);
    if (this.#content.tool === "box") this.#sketch = pointsOf({ box: boxAround([drag.start, point]) });
    else if (this.#content.tool === "line") this.#sketch = [drag.start, point];
    else if (drag.outline) setPoints(drag.copy, this.#reshaped(drag, point));
    else this.#viewport.pan(now.map((value, axis) => (value - before[axis]) * this.#viewport.pixel));
  }

  #reshaped({ outline, corner, start }, point) {
    const points = pointsOf(outline);
    if (corner !== null) return outline.box ? [points[(corner + 2) % 4], point] : points.with(corner, point);
    const [x1, y1, x2, y2] = boxAround(points);
    const right = within(point[0] - start[0], -x1, Math.max(this.#picture.width - x2, 0));
    const down = within(point[1] - start[1], -y1, Math.max(this.#picture.height - y2, 0));
    return points.map(([x, y]) => [x + right, y + down]);
  }

  #release(event) {
    if (!this.#fingers.delete(event.pointerId)) return;
    const [drag, sketch, { tool }] = [this.#drag, this.#sketch, this.#content];
    this.#dropDrag();
    if (drag === null || event.type === "pointercancel" || this.#picture === null) return;
    if (!drag.hasBegun && tool === "polygon") this.#addCorner(drag.start);
    else if (!drag.hasBegun && tool === null) this.#listeners.onPick(this.#subjectAt(drag.from));
    else if (tool === "box" && sketch.length && areaAround(sketch)) this.#listeners.onDrawn({ box: boxAround(sketch) });
    else if (tool === "line" && sketch.length) this.#listeners.onDrawn({ line: sketch.flat() });
    else if (drag.outline && (!drag.copy.box || areaAround(pointsOf(drag.copy)))) {
      this.#listeners.onReshaped(pointsOf(drag.copy));
    }
  }

  #dropDrag() {
    this.#drag = null;
    if (this.#content.tool !== "polygon") this.#sketch = [];
    this.#paint();
  }

  /** A tap on the first corner closes the polygon, and so does a second tap on the last. */
  #addCorner(point) {
    const isNear = (corner) => corner && apart(corner, point) <= REACH * this.#viewport.pixel;
    if (!isNear(this.#sketch[0]) && !isNear(this.#sketch.at(-1))) this.#sketch.push(point);
    else if (this.#sketch.length >= 3) this.#listeners.onDrawn({ polygon: this.#sketch.splice(0) });
    this.#paint();
  }

  /** Of the marks within reach, take the lowest rank, then the nearest, then the smallest. */
  #subjectAt(onScreen) {
    const point = this.#viewport.pointAt(onScreen);
    const near = this.#content.marks
      .map((mark) => {
        const points = pointsOf(mark.outline);
        return { ...mark, distance: distanceTo(points, point), area: areaAround(points) };
      })
      .filter(({ subject, distance }) => subject && distance <= REACH * this.#viewport.pixel);
    near.sort((one, other) => one.rank - other.rank || one.distance - other.distance || one.area - other.area);
    return near[0]?.subject ?? null;
  }

  /** The whole pixel under a finger, kept inside the image. */
  #wholePixel(onScreen) {
    const { width, height } = this.#picture;
    const [x, y] = this.#viewport.pointAt(onScreen);
    return [within(x, 0, width), within(y, 0, height)].map(Math.round);
  }
}

function placeOf(event) {
  return [event.clientX, event.clientY];
}

function apart(one, other) {
  return Math.hypot(one[0] - other[0], one[1] - other[1]);
}
