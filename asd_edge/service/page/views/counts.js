// The Count view: lines and zones with their totals, and the alerts.

import { drawCounter, removeCounter, resetCounter } from "../actions/counting.js";
import { once } from "../actions/messages.js";
import { camera, set, state } from "../state.js";
import { html, useState } from "../vendor/preact-htm.js";
import { Chart } from "./chart.js";
import { Button, Photo, useAnswer, useTicks } from "./parts.js";

const ALERT_SECONDS = 2;
const MOST_ALERTS = 20;

const hasPicture = () => state.frames.has(camera()?.name);

export const CountTools = () => html`
  <div class="row tools">${["line", "zone"].map((kind) => html`
    <${Button} kind="primary" disabled=${!hasPicture()} onClick=${() => drawCounter(kind)}>Draw a ${kind}<//>`)}
  </div>`;

export function Counts() {
  const { name, counters = [], rules = [] } = camera() ?? {};
  return html`
    <h2>Counts</h2>
    ${!counters.length && html`<p class="quiet">A line counts what crosses it. A zone counts what enters, stays and leaves.</p>`}
    <ul aria-label="Counters">${counters.map((counter) => html`<${Counter} key=${`${name}\n${counter.name}`} counter=${counter} />`)}</ul>
    ${counters.length > 0 && html`<${Chart} key=${name} camera=${camera()} />`}
    ${rules.length > 0 && html`<${Alerts} cameraName=${name} />`}`;
}

function Counter({ counter }) {
  const { name, kind, counts, fixed: isFixed } = counter;
  const [isAsking, setAsking] = useState(false);
  const rows = state.run.totals.filter((row) => row.source === camera().name && row.counter === name);
  const classesOf = (direction) => rows.filter((row) => row.direction === direction).map((row) => `${row.total} ${row.name}`);
  const reset = () => resetCounter(name).then(() => setAsking(false));
  return html`
    <li class="card">
      <strong>${name}</strong>
      <div class="figures">${Object.entries(counts).map(([direction, count]) => html`
        <div><b>${count}</b> ${direction === "inside" ? "inside now" : direction}<small>${classesOf(direction).join(", ")}</small></div>`)}
      </div>
      <div class="row">
        <${Button} kind="small" label=${isAsking ? "Keep the totals" : `Reset ${name}`} onClick=${() => setAsking(!isAsking)}>
          ${isAsking ? "Keep the totals" : "Reset"}
        <//>
        ${isAsking && html`<${Button} kind="small primary" onClick=${reset}>Start from zero<//>`}
        ${!isAsking && !isFixed && html`
          <${Button} kind="small" label="Move or rename ${name}" disabled=${!hasPicture()} onClick=${() => drawCounter(kind, counter)}>
            Move or rename
          <//>
          <${Button} kind="small" label="Remove ${name}" onClick=${once(() => removeCounter(name))}>Remove<//>`}
        ${!isAsking && isFixed && html`<small>Set in the device's configuration</small>`}
      </div>
    </li>`;
}

function Alerts({ cameraName }) {
  const { content = [] } = useAnswer("alerts", { query: { camera: cameraName, most: MOST_ALERTS } }, useTicks(ALERT_SECONDS));
  return html`
    <h2>Alerts</h2>
    ${!content.length && html`<p class="quiet">None so far.</p>`}
    <ul aria-label="Alerts">${content.map(({ id, rule, name, counter, seconds, inside, at, snapshot }) => {
      const text = rule === "dwell" ? `${name} stayed ${Math.round(seconds)} s in ${counter}` : `${inside} inside ${counter}`;
      const photo = { path: "alerts/snapshot", query: { name: snapshot }, alt: text };
      return html`
        <li key=${id} class="card alert">
          <${Button} kind="thumbnail" label="Enlarge: ${text}" onClick=${() => set({ enlarged: photo })}><${Photo} ...${photo} /><//>
          <div><strong>${text}</strong><small>${new Date(at).toLocaleString()}</small></div>
        </li>`;
    })}</ul>`;
}
