// The geometry of what a recipe draws. An outline is any table with a `box`, a `polygon` or a `line`.
// A pose is the 2x3 matrix that takes a fixture's reference to one image, or null without a fixture.

// A false alarm comes back a little moved or larger, and one pixel outside the region lets it count.
const MARGIN_SHARE = 0.25;
const LEAST_MARGIN = 3;

/** The corners or ends as [x, y]. A check that has no place has none. */
export function pointsOf({ box, polygon, line }) {
  if (line) return [line.slice(0, 2), line.slice(2)];
  if (!box) return polygon ?? [];
  const [x1, y1, x2, y2] = box;
  return [[x1, y1], [x2, y1], [x2, y2], [x1, y2]];
}

export function cornersOfDetection(detection) {
  return detection.corners ?? pointsOf({ box: detection.xyxy });
}

export function setPoints(outline, points) {
  if (outline.line) outline.line = points.flat();
  else if (outline.box) outline.box = boxAround(points);
  else outline.polygon = points;
}

export function boxAround(points) {
  const xs = points.map(([x]) => x);
  const ys = points.map(([, y]) => y);
  return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
}

export function toImage(points, pose) {
  if (!pose) return points;
  return points.map(([x, y]) => pose.map(([a, b, shift]) => a * x + b * y + shift));
}

export function toRecipe(points, pose) {
  if (!pose) return points;
  const [[a, b, right], [c, d, down]] = pose;
  return points.map(([x, y]) => [a * (x - right) + c * (y - down), b * (x - right) + d * (y - down)]);
}

/** Give the box, in the recipe's pixels, that covers all of a detection with a margin. */
export function boxCovering(detection, pose) {
  // The judge goes by every pixel that the upright box touches.
  const [left, top, right, bottom] = detection.xyxy;
  const pixels = [Math.floor(left), Math.floor(top), Math.ceil(right), Math.ceil(bottom)];
  const [x1, y1, x2, y2] = boxAround(toRecipe(pointsOf({ box: pixels }), pose));
  const margin = Math.max(LEAST_MARGIN, MARGIN_SHARE * Math.min(x2 - x1, y2 - y1));
  const [start, end] = [[x1, y1], [x2, y2]];
  return [
    ...start.map((value) => Math.max(Math.floor(value - margin), 0)),
    ...end.map((value) => Math.ceil(value + margin)),
  ];
}

/** How far a point lies from a polygon or a line. It is 0 inside. */
export function distanceTo(points, [x, y]) {
  let [nearest, isInside] = [Infinity, false];
  points.forEach(([x1, y1], index) => {
    const [x2, y2] = points[(index + 1) % points.length];
    const [across, down] = [x2 - x1, y2 - y1];
    const along = within(((x - x1) * across + (y - y1) * down) / (across ** 2 + down ** 2 || 1), 0, 1);
    nearest = Math.min(nearest, Math.hypot(x1 + along * across - x, y1 + along * down - y));
    if (y1 > y !== y2 > y && x < x1 + ((y - y1) * across) / down) isInside = !isInside;
  });
  return isInside ? 0 : nearest;
}

export function areaAround(points) {
  const [x1, y1, x2, y2] = boxAround(points);
  return (x2 - x1) * (y2 - y1);
}

export function within(value, least, most) {
  return Math.max(least, Math.min(value, most));
}
