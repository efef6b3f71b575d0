// What is drawn over a picture. Coordinates are the source's pixels, and `pixel` is one screen pixel in those.

import { setDraft } from "../state.js";
import { html } from "../vendor/preact-htm.js";
import { area, boxOf, handlesOf, placeLabels } from "./geometry.js";

const GUIDE_COLOUR = "#82f08c";
const LETTER_PIXELS = 12;
const MOST_LABELS = 80;
const MOST_LETTERS = 40;
const MOST_COVER = 0.1; // of the picture
const WORDINGS = [
  ({ name, track, score }) => `${shortened(name)} ${track ? `#${track} ` : ""}${score.toFixed(2)}`,
  ({ name, track }) => `${shortened(name)}${track ? ` #${track}` : ""}`,
  ({ name, track }) => (track ? `#${track}` : shortened(name)),
];

const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `600 ${LETTER_PIXELS}px system-ui, sans-serif`;

const rectangle = ([left, top, right, bottom]) => ({ x: left, y: top, width: right - left, height: bottom - top });
const shortened = (name) => (name.length > MOST_LETTERS ? `${name.slice(0, MOST_LETTERS)}…` : name);

export const Box = ({ box, ...rest }) => html`<rect ...${rectangle(box)} ...${rest} />`;

export const Area = ({ place: [x, y, width, height], kind }) => html`<${Box} box=${[x, y, x + width, y + height]} class=${kind} />`;

export const describeCounts = (counts) => Object.entries(counts).map(([direction, count]) => `${count} ${direction}`).join(", ");

// Detections and counters, with labels that keep out of each other's way.
export function Findings({ detections, counters, pixel, bounds, hasLabels, onPick }) {
  const withWidth = (label) => ({ ...label, width: (ruler.measureText(label.text).width + 8) * pixel });
  const ofCounters = counters.map(({ name, points, counts }) => (
    withWidth({ text: `${shortened(name)}: ${describeCounts(counts)}`, box: boxOf([points[0]]), colour: GUIDE_COLOUR })
  ));
  // In a crowd or on a small screen, labels say less, or they would hide what they name.
  const wordings = WORDINGS.map((wording) => detections.slice(0, MOST_LABELS).map((detection) => (
    withWidth({ text: wording(detection), box: detection.box, colour: detection.colour, detection })
  )));
  const coverOf = (own) => (own.reduce((sum, { width }) => sum + width, 0) * (LETTER_PIXELS + 5) * pixel) / area(bounds);
  const labels = hasLabels ? [...ofCounters, ...(wordings.find((own) => coverOf(own) < MOST_COVER) ?? wordings.at(-1))] : [];
  const places = placeLabels(labels, (LETTER_PIXELS + 5) * pixel, bounds);
  const pick = (detection) => (event) => {
    event.stopPropagation();
    if (detection) onPick?.([detection]);
  };

  return html`
    <g>${counters.map(({ kind, points }) => html`<${Outline} kind=${kind} points=${points} class="guide" />`)}</g>
    <g>${[...detections].sort((a, b) => area(b.box) - area(a.box)).map(({ box, colour }) => html`
      <${Box} box=${box} class="detection" stroke=${colour} />`)}
    </g>
    <g>${labels.map(({ text, colour, detection }, index) => html`
      <g class="label" onClick=${pick(detection)}>
        <${Box} box=${places[index]} fill=${colour} />
        <text x=${places[index][0] + 4 * pixel} y=${places[index][3] - 4 * pixel} font-size=${LETTER_PIXELS * pixel}>${text}</text>
      </g>`)}
    </g>`;
}

function Outline({ kind, points, ...rest }) {
  if (kind === "teach") return html`<${Box} box=${boxOf(points)} ...${rest} />`;
  return html`<${kind === "zone" ? "polygon" : "polyline"} points=${points.join(" ")} ...${rest} />`;
}

// The shapes that are being drawn, with a handle at each corner.
export function Drawing({ draft: { kind, shapes, selected, rejected = [], suggestions = [], chosen }, pixel }) {
  const noun = kind === "teach" ? "box" : kind;
  const reach = (matchMedia("(pointer: coarse)").matches ? 18 : 9) * pixel;
  const hasHandles = (index) => kind !== "teach" || index === selected;
  return html`
    <g>${[...rejected, ...(chosen ? [chosen.box] : [])].map((box) => html`<${Box} box=${box} class="rejected" />`)}</g>
    <g>${suggestions.map((box, index) => html`<${Box} box=${box} class=${index ? "waiting" : "suggested"} />`)}</g>
    ${shapes.map((points, index) => html`
      <g>
        <${Outline} kind=${kind} points=${points} class="guide" />
        <${Outline} kind=${kind} points=${points} class="shape" data-shape=${index} tabindex="0" role="img"
          aria-label="${noun} ${index + 1}. Arrow keys move it." onKeyUp=${() => setDraft({ selected: index })} />
        ${hasHandles(index) && handlesOf(kind, points).map(([cx, cy], handle) => html`
          <circle cx=${cx} cy=${cy} r=${4 * pixel} class="dot" />
          <circle cx=${cx} cy=${cy} r=${reach} class="handle" data-shape=${index} data-handle=${handle} tabindex="0"
            role="img" aria-label="Corner ${handle + 1} of ${noun} ${index + 1}. Arrow keys move it." />`)}
      </g>`)}`;
}
