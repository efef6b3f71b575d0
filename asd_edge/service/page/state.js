// The page's one source of state. Actions change it with `set`, and the views are drawn from it again.

const remembered = (key) => JSON.parse(sessionStorage.getItem(key));
const REMEMBERED = ["view", "cameraName", "message"]; // These outlast a reload.

export const state = {
  connection: "connecting", // or "connected", "lost", "locked" or "over"
  run: null, // as the server describes it
  classes: [],
  removed: [],
  frames: new Map(), // each camera's newest, by its name
  view: remembered("view"), // "cameras", "teach" or "count"
  cameraName: remembered("cameraName"),
  draft: null, // what is being drawn on a frozen picture
  showsTiles: false,
  enlarged: null, // an example or a snapshot
  message: remembered("message")?.undo ? remembered("message") : null,
};

let draw = () => {};

export function onChange(listener) {
  draw = listener;
  draw();
}

export function set(changes) {
  Object.assign(state, changes);
  for (const key of REMEMBERED) if (key in changes) sessionStorage.setItem(key, JSON.stringify(state[key]));
  draw();
}

export const setDraft = (changes) => state.draft && set({ draft: { ...state.draft, ...changes } });

export const cameras = () => state.run?.sources ?? [];

export const camera = () => cameras().find(({ name }) => name === state.cameraName) ?? cameras()[0];

export const view = () => state.view ?? (cameras().length > 1 ? "cameras" : "teach");

export function statusOf({ flowing, ended, problem, fps }) {
  if (state.connection === "lost") return { isGood: false, text: "Not connected" };
  if (ended) return { isGood: false, text: "The video has ended" };
  if (state.connection === "over") return { isGood: false, text: "Stopped" };
  return flowing && !problem ? { isGood: true, text: fps ? `${fps} fps` : "Starting" } : { isGood: false, text: "No picture" };
}
