// The geometry of what a recipe draws. An outline is any table with a `box`, a `polygon` or a `line`.

/** The corners or ends as [x, y]. A check that has no place has none. */
export function pointsOf({ box, polygon, line }) {
  if (line) return [line.slice(0, 2), line.slice(2)];
  if (!box) return polygon ?? [];
  const [x1, y1, x2, y2] = box;
  return [[x1, y1], [x2, y1], [x2, y2], [x1, y2]];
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
