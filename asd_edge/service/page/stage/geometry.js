// A box is [left, top, right, bottom]. A shape is a list of points: a box's two corners, a line's ends or a zone's corners.

export const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

export function boxOf(points) {
  const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
  return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
}

export const area = ([left, top, right, bottom]) => Math.max(right - left, 0) * Math.max(bottom - top, 0);

export const shared = (a, b) =>
  area([Math.max(a[0], b[0]), Math.max(a[1], b[1]), Math.min(a[2], b[2]), Math.min(a[3], b[3])]);

export const overlap = (a, b) => shared(a, b) / (area(a) + area(b) - shared(a, b));

export const contains = ([left, top, right, bottom], [x, y]) => left <= x && x <= right && top <= y && y <= bottom;

export const inFrame = ([x, y], { width, height }) => [Math.round(clamp(x, 0, width)), Math.round(clamp(y, 0, height))];

// A box has a handle at all four corners.
export function handlesOf(kind, points) {
  if (kind !== "teach") return points;
  const [[x1, y1], [x2, y2]] = points;
  return [[x1, y1], [x2, y2], [x1, y2], [x2, y1]];
}

export function withHandleAt(kind, points, handle, [x, y]) {
  if (kind !== "teach" || handle < 2) return points.map((point, index) => (index === handle ? [x, y] : point));
  const [[x1, y1], [x2, y2]] = points;
  return handle === 2 ? [[x, y1], [x2, y]] : [[x1, y], [x, y2]];
}

// It stops at the frame's edges.
export function moved(points, [right, down], { width, height }) {
  const box = boxOf(points);
  const step = [clamp(right, -box[0], width - box[2]), clamp(down, -box[1], height - box[3])];
  return points.map(([x, y]) => [Math.round(x + step[0]), Math.round(y + step[1])]);
}

// A view is the part of a frame on show: its corner from 0 to 1, and its zoom.
export const WHOLE_VIEW = { x: 0, y: 0, zoom: 1 };
const MOST_ZOOM = 16;

// What was at `from` comes to `to`. Both are places on the stage, from 0 to 1.
export function changedView(view, factor, from, to = from) {
  const zoom = clamp(view.zoom * factor, 1, MOST_ZOOM);
  const corner = (start, axis) => clamp(start + from[axis] / view.zoom - to[axis] / zoom, 0, 1 - 1 / zoom);
  return { x: corner(view.x, 0), y: corner(view.y, 1), zoom };
}

// Each label goes beside its box, at the first of some places where it covers least of those before it.
export function placeLabels(labels, height, [left, top, right, bottom]) {
  const taken = [];
  for (const { box, width } of labels) {
    const rows = [box[1] - height, box[1], box[3], box[3] - height, box[1] - 2 * height, box[3] + height];
    const places = rows
      .flatMap((y) => [box[0], box[2] - width].map((x) => [clamp(x, left, right - width), clamp(y, top, bottom - height)]))
      .map(([x, y]) => [x, y, x + width, y + height]);
    const costs = places.map((place) => taken.reduce((sum, other) => sum + shared(place, other), 0));
    taken.push(places[costs.indexOf(Math.min(...costs))]);
  }
  return taken;
}
