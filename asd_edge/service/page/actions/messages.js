// Telling the user how a change went, and undoing it.

import { call } from "../api.js";
import { refresh } from "../polling.js";
import { set, state } from "../state.js";

const SHOWN_SECONDS = 6;
const DOUBLE_CLICK_SECONDS = 0.6;
export const LEARNING_SECONDS = 600;

// `undo` is a request, as { path, query, done }, so that it outlasts a reload. `more` names a class to find more of.
export function say(text, { isError = false, isBusy = false, undo = null, more = null } = {}) {
  const message = { text, isError, isBusy, undo, more };
  set({ message });
  if (isError || isBusy || undo) return;
  setTimeout(() => state.message === message && set({ message: null }), 1000 * SHOWN_SECONDS);
}

// `work` returns the arguments of `say`, if it has anything to say. Returns whether it went well.
export async function act(doing, work, undoOnFailure = null) {
  say(doing, { isBusy: true });
  const busy = state.message;
  try {
    const outcome = await work();
    await refresh(true);
    if (outcome) say(...outcome);
    else if (state.message === busy) set({ message: null });
    return true;
  } catch (error) {
    say(error.message, { isError: true, undo: undoOnFailure });
    return false;
  }
}

export function undo(request, doing = "Undoing…") {
  const work = () => call("POST", request.path, { query: request.query, seconds: LEARNING_SECONDS });
  return act(doing, () => work().then(() => [request.done]), request);
}

let clickedAt = -Infinity;

// For a button that goes when it is clicked. The second half of a double click would hit the one that takes its place.
export const once = (action) => (event) => {
  const isSecond = event.detail > 0 && event.timeStamp - clickedAt < 1000 * DOUBLE_CLICK_SECONDS;
  clickedAt = event.timeStamp;
  if (!isSecond && event.detail < 2) action();
};

// The page may also have moved by then, and put any other button under the pointer.
export function ignoreSecondClick(event) {
  if (event.detail > 1 && event.timeStamp - clickedAt < 1000 * DOUBLE_CLICK_SECONDS) event.stopPropagation();
}
