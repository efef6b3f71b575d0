// The controls of a draft: boxes to teach, a box to reject, a line or a zone.

import { saveCounter } from "../actions/counting.js";
import { answer, closeDraft, skipPhoto, suggest, teach } from "../actions/teaching.js";
import { addShape, deleteShape, zoomBy } from "../stage/gestures.js";
import { setDraft, state } from "../state.js";
import { html } from "../vendor/preact-htm.js";
import { Button, submitting } from "./parts.js";

const KINDS = {
  teach: { noun: "box", confirm: "Teach", hint: "Drag a box around each one, then name it." },
  line: { noun: "line", confirm: "Count here", hint: "Drag across the way that things take." },
  zone: { noun: "zone", confirm: "Count here", hint: "Tap each corner, or drag a rectangle." },
  wrong: { confirm: "Not this", hint: "The class will learn to leave boxes like the red one alone." },
};

function isReady({ kind, shapes, rejected, name }) {
  if (kind === "teach") return Boolean(name.trim()) && shapes.length + rejected.length > 0;
  return kind === "wrong" || shapes[0]?.length >= (kind === "zone" ? 3 : 2);
}

export function DraftTools({ draft }) {
  const { kind, shapes, view, isPanning, lesson } = draft;
  const { noun } = KINDS[kind];
  const isWhole = (view?.zoom ?? 1) === 1;
  return html`
    <div class="row tools">
      <${Button} label="Zoom in" onClick=${() => zoomBy(1.5)}>+<//>
      <${Button} label="Zoom out" disabled=${isWhole} onClick=${() => zoomBy(1 / 1.5)}>−<//>
      <${Button} aria-pressed=${String(Boolean(isPanning))} onClick=${() => setDraft({ isPanning: !isPanning })}>Pan<//>
      ${noun && html`
        <${Button} disabled=${lesson} onClick=${addShape}>Place a ${noun}<//>
        <${Button} disabled=${lesson || !shapes.length} onClick=${deleteShape}>Delete ${kind === "zone" ? "corner" : noun}<//>`}
    </div>`;
}

export function DraftForm({ draft }) {
  const { kind, name, lesson, isSaving, title, queue = [], suggestions = [] } = draft;
  const isBusy = Boolean(lesson || isSaving);
  const confirm = () => isReady(draft) && !isBusy && (draft.cameraName ? saveCounter() : teach());
  return html`
    <form class="card" onSubmit=${submitting(confirm)}>
      ${title && html`<strong>${title}${queue.length ? `, and ${queue.length} more` : ""}</strong>`}
      ${suggestions.length ? html`<${Question} draft=${draft} />` : html`<p class="quiet">${KINDS[kind].hint}</p>`}
      ${kind === "wrong" ? html`<${Choices} draft=${draft} />` : html`
        <div class="row">
          <input aria-label="Name" placeholder=${kind === "teach" ? "What is it?" : "Name"} autocomplete="off"
            list=${kind === "teach" ? "names" : undefined} value=${name} readonly=${isBusy}
            onInput=${({ target }) => setDraft({ name: target.value })} />
          ${kind === "teach" && html`<${Button} disabled=${isBusy || !name.trim()} onClick=${suggest}>Suggest boxes<//>`}
        </div>`}
      <datalist id="names">${state.classes.map((each) => html`<option value=${each.name} />`)}</datalist>
      <div class="row">
        <button class="primary" disabled=${isBusy || !isReady(draft)}>${lesson ? "Learning…" : KINDS[kind].confirm}</button>
        ${queue.length > 0 && html`<${Button} disabled=${isBusy} onClick=${skipPhoto}>Next photo<//>`}
        <${Button} onClick=${closeDraft}>Cancel<//>
      </div>
    </form>`;
}

const Question = ({ draft: { name, suggestions, lesson } }) => html`
  <p aria-live="polite">Is the yellow box one ${name}? <span class="quiet">${suggestions.length} left</span></p>
  <div class="row">
    ${[["Yes", true], ["No", false], ["Skip", null]].map(([text, isOne]) => html`
      <${Button} disabled=${lesson} onClick=${() => answer(isOne)}>${text}<//>`)}
  </div>`;

const Choices = ({ draft: { choices, chosen, lesson } }) => html`
  <div class="row choices" role="radiogroup" aria-label="The wrong box">${choices.map((choice) => html`
    <label>
      <input type="radio" name="choice" checked=${choice === chosen} disabled=${lesson} onChange=${() => setDraft({ chosen: choice })} />
      ${choice.name} ${choice.score.toFixed(2)}
    </label>`)}
  </div>`;
