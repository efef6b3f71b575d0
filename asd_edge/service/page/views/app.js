// The page's frame: the header, the view in use, messages and dialogs.

import { undo } from "../actions/messages.js";
import { closeDraft, findMore, question } from "../actions/teaching.js";
import { signIn } from "../actions/token.js";
import { plain } from "../api.js";
import { Stage } from "../stage/stage.js";
import { camera, cameras, set, state, view } from "../state.js";
import { html, useLayoutEffect, useRef } from "../vendor/preact-htm.js";
import { Cameras, Status } from "./cameras.js";
import { Classes, TeachTools } from "./classes.js";
import { CountTools, Counts } from "./counts.js";
import { DraftForm, DraftTools } from "./drafting.js";
import { Button, Photo, submitting } from "./parts.js";

const VIEWS = { cameras: "Cameras", teach: "Teach", count: "Count" };
const CONNECTIONS = { connecting: "Connecting…", lost: "Not connected", locked: "Locked", over: "The run has ended" };

export function App() {
  const isOpen = state.run && state.connection !== "locked";
  const problems = isOpen ? [view() !== "cameras" && camera()?.problem, ...state.run.problems].filter(Boolean) : [];
  return html`
    <header>
      <h1>asd-edge</h1>
      ${isOpen && html`<${Navigation} />`}
      ${state.connection !== "connected" && html`<span class="status bad" role="status">${CONNECTIONS[state.connection]}</span>`}
      ${state.connection === "connected" && view() !== "cameras" && camera() && html`<${Status} camera=${camera()} />`}
    </header>
    <p class="problems bad" role="alert">${problems.map(plain).join(" ")}</p>
    <main>
      ${state.connection === "locked" && html`<${SignIn} />`}
      ${isOpen && (view() === "cameras" ? html`<${Cameras} />` : html`<${Workbench} />`)}
    </main>
    <div class="messages" role="status">${state.message && html`<${Message} ...${state.message} />`}</div>
    ${state.enlarged && html`<${Enlarged} photo=${state.enlarged} />`}`;
}

function Navigation() {
  const go = (changes) => {
    if (!state.draft?.shapes.length || confirm("Leave what you have drawn?")) {
      closeDraft();
      set(changes);
    } else set({});
  };
  return html`
    <nav>${Object.entries(VIEWS).map(([key, title]) => html`
      <${Button} aria-current=${view() === key ? "page" : undefined} onClick=${() => view() === key || go({ view: key })}>${title}<//>`)}
    </nav>
    ${cameras().length > 1 && view() !== "cameras" && html`
      <select aria-label="Camera" value=${camera().name} onChange=${({ target }) => go({ cameraName: target.value })}>
        ${cameras().map(({ name }) => html`<option key=${name} value=${name}>${name}</option>`)}
      </select>`}`;
}

function Workbench() {
  const { draft } = state;
  const isTeaching = view() === "teach";
  const onPick = isTeaching && !state.run.fixed_classes ? question : null;
  // The button that opens or closes a draft goes with it, so the keyboard needs a new place to go on from.
  const section = useRef();
  const isFirst = useRef(true);
  useLayoutEffect(() => {
    if (!isFirst.current) section.current.querySelector(draft ? ".stage" : ".tools button")?.focus();
    isFirst.current = false;
  }, [draft?.frame]);
  return html`
    <div class="workbench">
      <section ref=${section} aria-label="Picture">
        <${Stage} camera=${camera()} draft=${draft} onPick=${onPick} empty="No camera. Drop photos here to teach from." />
        ${draft ? html`<${DraftTools} draft=${draft} />` : html`<${isTeaching ? TeachTools : CountTools} />`}
      </section>
      <aside>
        ${draft && html`<${DraftForm} draft=${draft} />`}
        <${isTeaching ? Classes : Counts} />
      </aside>
    </div>`;
}

const SignIn = () => html`
  <form class="card sign-in" onSubmit=${submitting((form) => signIn(form.elements.token.value))}>
    <p>Enter this device's token. It is at the end of the link that the device gave when it started.</p>
    <div class="row">
      <input name="token" type="password" aria-label="Token" autocomplete="current-password" required />
      <button class="primary">Open</button>
    </div>
  </form>`;

const Message = ({ text, isError, undo: request, more }) => html`
  <div class="message ${isError ? "error" : ""}">
    <span>${text}</span>
    ${more && camera() && !state.draft && html`<${Button} kind="small" onClick=${() => findMore(more)}>Find more<//>`}
    ${request && html`<${Button} kind="small" onClick=${() => undo(request)}>Undo<//>`}
    <${Button} kind="small" label="Dismiss" onClick=${() => set({ message: null })}>×<//>
  </div>`;

function Enlarged({ photo }) {
  const dialog = useRef();
  useLayoutEffect(() => {
    dialog.current.addEventListener("close", () => set({ enlarged: null }));
    dialog.current.showModal();
  }, []);
  return html`
    <dialog ref=${dialog} aria-label=${photo.alt} onClick=${() => dialog.current.close()}>
      <${Photo} ...${photo} />
      <div class="row spread"><span>${photo.alt}</span><${Button}>Close<//></div>
    </dialog>`;
}
