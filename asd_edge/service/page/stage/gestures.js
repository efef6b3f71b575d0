// What a mouse, fingers and the keyboard do to a draft: draw, move, resize, zoom and pan.

import { setDraft, state } from "../state.js";
import { WHOLE_VIEW, boxOf, changedView, handlesOf, inFrame, moved, withHandleAt } from "./geometry.js";

const TAP_PIXELS = 6;
const MIDDLE = [0.5, 0.5];
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const pointers = new Map(); // where each one that is down is on the stage, from 0 to 1
let drag = null;

const currentView = () => state.draft.view ?? WHOLE_VIEW;
const withShape = (shapes, index, points) => Object.assign([...shapes], { [index]: points });

export function placeOf(event) {
  const { left, top, width, height } = event.currentTarget.getBoundingClientRect();
  return [(event.clientX - left) / width, (event.clientY - top) / height];
}

export function pointOf([across, down], frame, { x, y, zoom } = WHOLE_VIEW) {
  return inFrame([(x + across / zoom) * frame.width, (y + down / zoom) * frame.height], frame);
}

const partAt = ({ dataset }) => [dataset.shape, dataset.handle].map((index) => (index ? Number(index) : null));

export const zoomBy = (factor, place = MIDDLE) => setDraft({ view: changedView(currentView(), factor, place) });

// Returns whether there was one.
export function abandonDrag() {
  const abandoned = drag;
  drag = null;
  if (abandoned && state.draft?.frame === abandoned.frame) setDraft({ shapes: abandoned.before });
  return Boolean(abandoned);
}

export function deleteShape() {
  const { kind, shapes, selected } = state.draft;
  if (kind === "zone" && shapes[0].length > 1) setDraft({ shapes: [shapes[0].slice(0, -1)] });
  else setDraft({ shapes: shapes.filter((_, index) => index !== (selected ?? shapes.length - 1)), selected: null });
}

// For the keyboard: a shape in the middle of the view, to move from there.
export function addShape() {
  const { kind, shapes, frame } = state.draft;
  const places = {
    teach: [[0.4, 0.4], [0.6, 0.6]],
    line: [[0.2, 0.5], [0.8, 0.5]],
    zone: [[0.3, 0.3], [0.7, 0.3], [0.7, 0.7], [0.3, 0.7]],
  };
  const others = kind === "teach" ? shapes : [];
  setDraft({ shapes: [...others, places[kind].map((place) => pointOf(place, frame, currentView()))], selected: others.length });
  document.querySelector(`.shape[data-shape="${others.length}"]`).focus();
}

function onPointerDown(event) {
  if (event.isPrimary) pointers.clear();
  pointers.set(event.pointerId, placeOf(event));
  event.currentTarget.setPointerCapture(event.pointerId);
  const { kind, shapes, frame, lesson, isPanning } = state.draft;
  abandonDrag(); // A second finger makes it a pinch.
  if (pointers.size > 1 || event.button || event.shiftKey || isPanning || lesson || kind === "wrong") return;
  const [shape, handle] = partAt(event.target);
  const start = pointOf(placeOf(event), frame, currentView());
  drag = { frame, before: shapes, shape, handle, start, pressedAt: [event.clientX, event.clientY], hasMoved: false };
  pointers.get(event.pointerId).isDrawing = true;
}

function onPointerMove(event) {
  const earlier = pointers.get(event.pointerId);
  if (!earlier) return;
  const place = Object.assign(placeOf(event), { isDrawing: earlier.isDrawing });
  pointers.set(event.pointerId, place);
  const other = [...pointers.values()].find((each) => each !== place);
  if (other) pinch(other, earlier, place, event.currentTarget);
  else if (drag) continueDrag(event, place);
  else if (!place.isDrawing) setDraft({ view: changedView(currentView(), 1, earlier, place) });
}

function pinch(other, earlier, place, { clientWidth, clientHeight }) {
  const span = ([x, y]) => Math.hypot((x - other[0]) * clientWidth, (y - other[1]) * clientHeight) || 1;
  setDraft({ view: changedView(currentView(), span(place) / span(earlier), ...[earlier, place].map(([x, y]) => [(x + other[0]) / 2, (y + other[1]) / 2])) });
}

function continueDrag({ clientX, clientY }, place) {
  const { before, shape, handle, start, pressedAt, frame } = drag;
  const { kind } = state.draft;
  const point = pointOf(place, frame, currentView());
  drag.hasMoved ||= Math.hypot(clientX - pressedAt[0], clientY - pressedAt[1]) > TAP_PIXELS;
  if (!drag.hasMoved) return;
  if (shape !== null) {
    const step = [point[0] - start[0], point[1] - start[1]];
    const points = handle === null ? moved(before[shape], step, frame) : withHandleAt(kind, before[shape], handle, point);
    setDraft({ shapes: withShape(before, shape, points), selected: shape });
  } else if (kind === "teach") {
    setDraft({ shapes: [...before, [start, point]], selected: before.length });
  } else if (kind === "line") {
    setDraft({ shapes: [[start, point]], selected: 0 });
  } else if (!before.length) {
    setDraft({ shapes: [[start, [point[0], start[1]], point, [start[0], point[1]]]], selected: 0 });
  }
}

function onPointerUp(event) {
  pointers.delete(event.pointerId);
  if (!drag) return;
  const { kind, shapes, selected } = state.draft;
  if (!drag.hasMoved && kind === "zone" && drag.handle === null) {
    setDraft({ shapes: [[...(shapes[0] ?? []), drag.start]], selected: 0 });
  } else if (!drag.hasMoved) {
    setDraft({ selected: drag.shape });
  } else if (kind === "teach") {
    const [left, top, right, bottom] = boxOf(shapes[selected]);
    if (Math.min(right - left, bottom - top) < 3) abandonDrag();
  }
  drag = null;
}

function onPointerCancel(event) {
  pointers.delete(event.pointerId);
  abandonDrag();
}

function onWheel(event) {
  event.preventDefault();
  zoomBy(Math.exp(-event.deltaY / (event.deltaMode ? 15 : 400)), placeOf(event));
}

function onKeyDown(event) {
  const { kind, shapes, frame, lesson } = state.draft;
  const [shape, handle] = lesson ? [null, null] : partAt(event.target);
  const arrow = ARROWS[event.key];
  if (shape !== null && ["Delete", "Backspace"].includes(event.key)) {
    setDraft({ shapes: shapes.filter((_, index) => index !== shape), selected: null });
    event.currentTarget.focus();
  }
  if (!arrow) return;
  event.preventDefault();
  if (shape === null) {
    setDraft({ view: changedView(currentView(), 1, arrow.map((sign) => sign / 10), [0, 0]) });
    return;
  }
  const step = arrow.map((sign) => sign * Math.max(1, frame.width / currentView().zoom / (event.shiftKey ? 20 : 200)));
  const points = shapes[shape];
  const [x, y] = handlesOf(kind, points)[handle ?? 0];
  const target = inFrame([x + step[0], y + step[1]], frame);
  const changed = handle === null ? moved(points, step, frame) : withHandleAt(kind, points, handle, target);
  setDraft({ shapes: withShape(shapes, shape, changed), selected: shape });
}

const onContextMenu = (event) => event.preventDefault(); // The right button pans.

export const gestures = { onPointerDown, onPointerMove, onPointerUp, onPointerCancel, onWheel, onKeyDown, onContextMenu };
