// What is drawn over an image. Points are in the image, and `pixel` is one pixel of the screen there.

import { svgElement } from "../dom.js";
import { boxAround } from "./outlines.js";

// These are in pixels of the screen. Labels grow with the page's type.
const HANDLE_RADIUS = 9;
const STRIPE = 9;

export function drawMark({ tone, label, isSelected, hasHandles }, points, pixel) {
  const [left, top] = boxAround(points);
  const size = parseFloat(getComputedStyle(document.documentElement).fontSize) * pixel;
  // At the top of the image there is no room above the shape.
  const place = { x: left, y: top > 1.3 * size ? top - 0.35 * size : top + 1.1 * size, "font-size": size };
  return svgElement(
    "g",
    { class: isSelected ? "mark selected" : "mark", "data-tone": tone },
    svgElement("polygon", { points: points.join(" ") }),
    label ? svgElement("text", place, label) : null,
    hasHandles ? handles(points, pixel) : null,
  );
}

/** Draw the shape that a finger is making. A polygon stays open until its last tap. */
export function drawSketch(points, tool, pixel) {
  const shape = svgElement(tool === "polygon" ? "polyline" : "polygon", { points: points.join(" ") });
  return svgElement("g", { class: "sketch", "data-tone": "undecided" }, shape, handles(points, pixel));
}

/**
 * Shade where a defect would not count. Each set holds the regions that apply to some of the classes,
 * as { mode, points }. What any class leaves out is striped, and the more do, the darker it is.
 */
export function shadeUninspected(regionSets, { width, height }, pixel) {
  const side = STRIPE * pixel;
  const tile = { width: side, height: side, patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" };
  // One stripe is light and one dark, so that they show on any part.
  const stripe = (x) => svgElement("rect", { x, width: side / 5, height: side });
  const stripes = svgElement("pattern", { id: "stripes", ...tile }, stripe(0), stripe(side / 5));
  const layers = regionSets.flatMap((regions, number) => {
    if (regions.length === 0) return [];
    const shapes = (mode, fill) =>
      regions
        .filter((region) => region.mode === mode)
        .map(({ points }) => svgElement("polygon", { points: points.join(" "), fill }));
    const inspected = shapes("inspect", "black");
    const outside = svgElement("rect", { width, height, fill: inspected.length ? "white" : "black" });
    const id = `uninspected-${number}`;
    return [
      svgElement("mask", { id }, outside, inspected, shapes("ignore", "white")),
      svgElement(
        "g",
        { class: "uninspected", mask: `url(#${id})` },
        svgElement("rect", { width, height, "fill-opacity": 0.55 / regionSets.length }),
        svgElement("rect", { width, height, fill: "url(#stripes)" }),
      ),
    ];
  });
  return svgElement("g", {}, stripes, layers);
}

function handles(points, pixel) {
  return points.map(([cx, cy]) => svgElement("circle", { cx, cy, r: HANDLE_RADIUS * pixel }));
}
