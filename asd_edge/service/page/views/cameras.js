// All the cameras at a glance.

import { plain } from "../api.js";
import { describeCounts } from "../stage/overlay.js";
import { Stage } from "../stage/stage.js";
import { cameras, set, statusOf } from "../state.js";
import { html } from "../vendor/preact-htm.js";
import { Button } from "./parts.js";

export function Status({ camera }) {
  const { isGood, text } = statusOf(camera);
  return html`<span class="status ${isGood ? "good" : "bad"}">${text}</span>`;
}

export function Cameras() {
  if (!cameras().length) return html`<p class="quiet">This device has no cameras. You can still teach it from photos.</p>`;
  return html`
    <ul class="cameras">${cameras().map((camera) => html`
      <li key=${camera.name} onClick=${() => set({ cameraName: camera.name, view: camera.counters.length ? "count" : "teach" })}>
        <${Stage} camera=${camera} hasLabels=${false} />
        <div class="row"><${Button} kind="title" label="Open ${camera.name}">${camera.name}<//><${Status} camera=${camera} /></div>
        ${camera.problem && html`<small class="bad">${plain(camera.problem)}</small>`}
        ${camera.counters.map(({ name, counts }) => html`<small>${name}: ${describeCounts(counts)}</small>`)}
      </li>`)}
    </ul>`;
}
