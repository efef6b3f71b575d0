// Keeping the state in step with the server, and noticing when it no longer answers.

import { Locked, abandonPending, call, withPicture } from "./api.js";
import { camera, cameras, set, state, view } from "./state.js";

const STATE_SECONDS = 1;
const SILENT_SECONDS = 3; // No answer for this long means that the connection is lost,
const ABANDON_SECONDS = 15; // and after this long nothing is waited for any more.
const FRAME_SECONDS = 1 / 25;
const THUMBNAIL_SECONDS = 0.5;

const sleep = (seconds) => new Promise((done) => setTimeout(done, 1000 * seconds));
const seconds = () => performance.now() / 1000;
let [asked, answered, heardAt, shownLibrary] = [0, 0, seconds(), null];

// With `everything`, the classes are read even if the server has not yet noticed a change.
export async function refresh(everything = false) {
  const turn = ++asked;
  try {
    const run = await call("GET", "state", { seconds: SILENT_SECONDS });
    heardAt = seconds();
    if (turn < answered) return;
    answered = turn;
    const frames = run.run === state.run?.run ? state.frames : new Map();
    set({ run, frames, connection: run.over ? "over" : "connected" });
  } catch (error) {
    if (turn < answered || state.connection === "over") return;
    if (seconds() - heardAt > ABANDON_SECONDS) abandonPending();
    set({ connection: error instanceof Locked ? "locked" : "lost" });
    return;
  }
  if (everything || libraryVersion() !== shownLibrary) {
    const reading = refreshClasses().catch(() => (shownLibrary = null));
    if (everything) await reading;
  }
}

const libraryVersion = () => `${state.run.run} ${state.run.library}`;

async function refreshClasses() {
  const version = (shownLibrary = libraryVersion());
  const [classes, removed] = await Promise.all([call("GET", "classes"), call("GET", "classes/removed")]);
  if (version === shownLibrary) set({ classes, removed, libraryVersion: version });
}

async function fetchFrame(name, query) {
  const frame = await call("GET", "frame", { query: { camera: name, ...query } });
  if (frame) set({ frames: new Map(state.frames).set(name, await withPicture(frame)) });
}

// Returns the seconds from this turn's start to the next one's.
async function fetchFrames() {
  if (document.hidden || state.connection !== "connected" || state.draft || !camera()) return 0.1;
  if (view() !== "cameras") {
    const side = Math.round(Math.min(devicePixelRatio, 2) * Math.min(innerWidth, 960));
    await fetchFrame(camera().name, { side, after: state.frames.get(camera().name)?.frame ?? -1 });
    return FRAME_SECONDS;
  }
  for (const { name } of cameras().filter(({ flowing, ended }) => flowing || ended)) {
    if (view() === "cameras") await fetchFrame(name, { side: 360 });
  }
  return view() === "cameras" ? THUMBNAIL_SECONDS : 0;
}

async function repeat(step) {
  for (let due = seconds(); ; ) {
    const interval = await step().catch(() => sleep(0.5).then(() => 0));
    due = Math.max(due + interval, seconds() - interval); // A late turn is made up for by the next.
    await sleep(due - seconds());
  }
}

export function startPolling() {
  repeat(() => refresh().then(() => STATE_SECONDS));
  repeat(fetchFrames);
}
