// The Teach view: ways to start a lesson, and the classes with their thresholds and examples.

import { addNames, deleteExample, describeQuality, removeClass, restoreClass, setThreshold } from "../actions/classes.js";
import { once } from "../actions/messages.js";
import { freeze, openPhotos, question } from "../actions/teaching.js";
import { plain } from "../api.js";
import { camera, set, state } from "../state.js";
import { html, useRef, useState } from "../vendor/preact-htm.js";
import { Button, Photo, submitting, useAnswer } from "./parts.js";

const KINDS = { seen: "built in", "few-shot": "taught", "zero-shot": "by name" };
const SETTLE_MILLISECONDS = 300; // A run of key presses is saved once.

export function TeachTools() {
  const frame = state.frames.get(camera()?.name);
  if (state.run.fixed_classes) return null;
  return html`
    <div class="row tools">
      <${Button} kind="primary" disabled=${!frame} onClick=${() => freeze()}>Freeze and teach<//>
      <${PhotoButton} multiple>Choose photos<//>
      <${PhotoButton} capture="environment" kind="touch-only">Take a photo<//>
      <${Button} disabled=${!frame} onClick=${() => question(frame, frame.detections)}>Correct a box<//>
      ${camera()?.tiles.length > 0 && html`
        <${Button} aria-pressed=${String(state.showsTiles)} onClick=${() => set({ showsTiles: !state.showsTiles })}>Show tiles<//>`}
    </div>`;
}

function PhotoButton({ children, kind, ...options }) {
  const input = useRef();
  const onChange = ({ target }) => {
    if (target.files.length) openPhotos([...target.files]);
    target.value = "";
  };
  return html`
    <${Button} kind=${kind} onClick=${() => input.current.click()}>${children}<//>
    <input ref=${input} type="file" accept="image/*,.heic" hidden onChange=${onChange} ...${options} />`;
}

export function Classes() {
  const isFixed = state.run.fixed_classes;
  const removed = [...new Set(state.removed.map(({ name }) => name))];
  const own = camera()?.classes;
  const add = async (form) => {
    const typed = form.elements.names.value;
    if ((await addNames(typed)) && form.elements.names.value === typed) form.reset();
  };
  return html`
    <h2>Classes</h2>
    ${isFixed ? html`<p class="quiet">This device was started with a fixed list, which cannot be changed here.</p>` : html`
      <form class="row" onSubmit=${submitting(add)}>
        <input name="names" placeholder="Type a name, such as scooter" aria-label="New class" autocomplete="off" required />
        <button class="primary">Add</button>
      </form>`}
    ${own && html`<p class="quiet">This camera looks only for ${own.join(", ")}.</p>`}
    <ul aria-label="Classes">${state.classes.map((each) => html`<${Class} key=${each.name} ...${each} isFixed=${isFixed} />`)}</ul>
    ${removed.length > 0 && !isFixed && html`
      <details>
        <summary>Removed (${removed.length})</summary>
        <ul>${removed.map((name) => html`
          <li key=${name} class="card row">
            <strong>${name}</strong>
            <${Button} kind="small" label="Restore ${name}" onClick=${once(() => restoreClass(name))}>Restore<//>
          </li>`)}
        </ul>
      </details>`}`;
}

function Class({ name, kind, colour, threshold, pictures, built_in: isBuiltIn, problem, quality, isFixed }) {
  const [isOpen, setOpen] = useState(false);
  const isRemovable = !isFixed && (!isBuiltIn || pictures > 0);
  return html`
    <li class="card" style=${{ "--colour": colour }}>
      <div class="row">
        <strong>${name}</strong><small>${KINDS[kind] ?? "unavailable"}</small>
        ${isRemovable && html`<${Button} kind="small" label="Remove ${name}" onClick=${once(() => removeClass(name))}>Remove<//>`}
      </div>
      ${problem ? html`<small class="bad">${plain(problem)}</small>` : !isFixed && html`<${Threshold} name=${name} own=${threshold} />`}
      ${quality && html`<small>${describeQuality(quality)}</small>`}
      ${pictures > 0 && html`
        <details onToggle=${({ target }) => setOpen(target.open)}>
          <summary>Examples (${pictures})</summary>
          ${isOpen && html`<${Examples} name=${name} count=${pictures} isFixed=${isFixed} />`}
        </details>`}
    </li>`;
}

// It shows the value in force, except while it is being moved or saved.
function Threshold({ name, own }) {
  const [moved, setMoved] = useState(null);
  const gesture = useRef({}).current;
  const value = moved ?? own ?? camera()?.threshold ?? state.run.threshold;

  const onChange = ({ target: { valueAsNumber: wanted } }) => {
    clearTimeout(gesture.timer);
    gesture.timer = setTimeout(async () => {
      if (!gesture.isScrolling) await setThreshold(name, wanted);
      setMoved((latest) => (latest === wanted || gesture.isScrolling ? null : latest));
    }, SETTLE_MILLISECONDS);
  };
  // A finger that lands on the slider moves it at once. Only later does the browser find that it is scrolling.
  const onPointerCancel = () => {
    gesture.isScrolling = true;
    setMoved(null);
  };
  const begin = () => (gesture.isScrolling = false);
  return html`
    <div class="row">
      <input type="range" min="0.01" max="0.99" step="0.01" aria-label="Threshold of ${name}" value=${value}
        onInput=${({ target }) => setMoved(target.valueAsNumber)} onPointerDown=${begin} onKeyDown=${begin}
        ...${{ onChange, onPointerCancel }} />
      <small class="figure">${value.toFixed(2)}</small>
      ${own !== null && html`<${Button} kind="small" label="Default threshold for ${name}" onClick=${() => setThreshold(name, null)}>Default<//>`}
    </div>`;
}

const EXAMPLES_AT_ONCE = 12;
const EXAMPLES_IN_A_ROW = 2;

// Their room is kept from the start, so that no button moves under a finger when they arrive.
function Examples({ name, count, isFixed }) {
  const { content = [], error } = useAnswer("examples", { query: { name } }, state.libraryVersion);
  const [most, setMost] = useState(EXAMPLES_AT_ONCE);
  const rows = Math.ceil(Math.min(count, most) / EXAMPLES_IN_A_ROW);
  if (error) return html`<small class="bad">${error.message}</small>`;
  return html`
    <div class="examples" style=${{ "--rows": rows, "--columns": EXAMPLES_IN_A_ROW }}>${content.slice(0, most).map((example, index) => {
      const { id, title, boxes, not_this: rejected } = example;
      const photo = { path: "examples/picture", query: { name, id }, alt: title, marks: { taught: boxes, rejected } };
      const which = `example ${index + 1} of ${name}`;
      return html`
        <div key=${id}>
          <${Button} kind="thumbnail" label="Enlarge ${which}" onClick=${() => set({ enlarged: photo })}><${Photo} ...${photo} /><//>
          ${!isFixed && html`<${Button} kind="small" label="Delete ${which}" onClick=${once(() => deleteExample(name, id))}>Delete<//>`}
        </div>`;
    })}</div>
    ${count > most && html`<${Button} kind="small" onClick=${() => setMost(most + EXAMPLES_AT_ONCE)}>Show more<//>`}`;
}
