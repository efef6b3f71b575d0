// Where the page starts. `state.js` holds what it knows, `actions/` change that, and `views/` and `stage/` show it.

import { ignoreSecondClick } from "./actions/messages.js";
import { answer, closeDraft, openPhotos } from "./actions/teaching.js";
import { signInFromLink } from "./actions/token.js";
import { startPolling } from "./polling.js";
import { abandonDrag } from "./stage/gestures.js";
import { onChange, state } from "./state.js";
import { html, render } from "./vendor/preact-htm.js";
import { App } from "./views/app.js";

addEventListener("keydown", ({ key, target }) => {
  if (!state.draft || state.enlarged) return;
  if (key === "Escape" && !abandonDrag()) closeDraft();
  const isAsked = state.draft?.suggestions?.length && !state.draft.lesson && target.tagName !== "INPUT";
  if (isAsked && ["y", "n"].includes(key)) answer(key === "y");
});

addEventListener("click", ignoreSecondClick, { capture: true });
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  const { files } = event.dataTransfer;
  const isFree = !state.draft?.shapes.length || confirm("Leave what you have drawn?");
  if (files.length && state.run && isFree) openPhotos([...files], state.draft?.kind === "teach" ? state.draft.name : "");
});

addEventListener("hashchange", signInFromLink);
onChange(() => render(html`<${App} />`, document.body));
signInFromLink().then(startPolling);
