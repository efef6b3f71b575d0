// A camera's picture, or a draft's frozen one, with its overlay.

import { state, statusOf } from "../state.js";
import { html, useLayoutEffect, useRef, useState } from "../vendor/preact-htm.js";
import { WHOLE_VIEW, area, contains } from "./geometry.js";
import { gestures, placeOf, pointOf } from "./gestures.js";
import { Area, Drawing, Findings } from "./overlay.js";

function useWidth(element) {
  const [width, setWidth] = useState(1);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([{ contentRect }]) => setWidth(contentRect.width || 1));
    observer.observe(element.current);
    return () => observer.disconnect();
  }, []);
  return width;
}

export function Picture({ picture, view: { x, y, zoom } = WHOLE_VIEW }) {
  const canvas = useRef();
  useLayoutEffect(() => {
    Object.assign(canvas.current, { width: picture.naturalWidth, height: picture.naturalHeight });
    canvas.current.getContext("2d").drawImage(picture, 0, 0);
  }, [picture]);
  return html`<canvas ref=${canvas} style=${{ transform: `scale(${zoom}) translate(${-100 * x}%, ${-100 * y}%)` }} />`;
}

// `onPick` is given the frame, and the detections at a click, smallest first.
export function Stage({ camera, draft, onPick, empty, hasLabels = true }) {
  const element = useRef();
  const width = useWidth(element);
  const frame = draft?.frame ?? state.frames.get(camera?.name);
  const size = frame ?? camera; // The stage has its shape before a picture comes, so that nothing below it moves then.
  const status = camera && !draft ? statusOf(camera) : { isGood: Boolean(draft), text: empty };

  const onClick = (event) => {
    const point = frame && pointOf(placeOf(event), frame);
    const hits = frame?.detections.filter(({ box }) => contains(box, point)) ?? [];
    if (hits.length) onPick?.(frame, hits.sort((a, b) => area(a.box) - area(b.box)));
  };
  const controls = draft ? { ...gestures, tabindex: 0 } : { onClick };
  return html`
    <div ref=${element} class="stage ${draft ? "frozen" : ""} ${status.isGood ? "" : "stopped"}" ...${controls}
      style=${{ "--aspect": String(size?.width ? size.width / size.height : 16 / 9) }} role="group"
      aria-label=${draft ? "Frozen picture. Arrow keys pan it." : `Picture of ${camera?.name ?? "no camera"}`}>
      ${frame && html`
        <${Picture} picture=${frame.picture} view=${draft?.view} />
        <${Overlay} ...${{ camera, draft, frame, width, hasLabels }} onPick=${(hits) => onPick?.(frame, hits)} />`}
      ${!status.isGood && html`<p class="notice">${status.text}</p>`}
    </div>`;
}

function Overlay({ camera, draft, frame, width, hasLabels, onPick }) {
  const { x, y, zoom } = draft?.view ?? WHOLE_VIEW;
  const shown = [x * frame.width, y * frame.height, frame.width / zoom, frame.height / zoom];
  const bounds = [shown[0], shown[1], shown[0] + shown[2], shown[1] + shown[3]];
  const pixel = shown[2] / width;
  const crop = draft && !draft.cameraName ? draft.crop : camera?.crop;
  const counters = draft && !draft.cameraName ? [] : (camera?.counters ?? []).filter(({ name }) => name !== draft?.replaces);
  return html`
    <svg viewBox=${shown.join(" ")} preserveAspectRatio="none">
      ${crop && html`<${Area} place=${crop} kind="guide" />`}
      <g>${!draft && state.showsTiles && camera.tiles.map((tile) => html`<${Area} place=${tile} kind="tile" />`)}</g>
      <${Findings} detections=${draft ? [] : frame.detections} ...${{ counters, pixel, bounds, hasLabels, onPick }} />
      ${draft && html`<${Drawing} draft=${draft} pixel=${pixel} />`}
    </svg>`;
}
