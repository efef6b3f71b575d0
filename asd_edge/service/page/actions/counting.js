// Changes to lines and zones. Each is for the camera whose picture it was drawn on.

import { call } from "../api.js";
import { camera, set, setDraft, state } from "../state.js";
import { act } from "./messages.js";

export function drawCounter(kind, earlier = null) {
  const { name: cameraName } = camera();
  const shapes = earlier ? [earlier.points] : [];
  const name = earlier?.name ?? freeName(kind);
  set({ draft: { kind, cameraName, frame: state.frames.get(cameraName), shapes, name, replaces: earlier?.name } });
}

function freeName(kind) {
  const taken = camera().counters.map(({ name }) => name);
  let number = 1;
  while (taken.includes(`${kind} ${number}`)) number += 1;
  return `${kind} ${number}`;
}

export async function saveCounter() {
  const { kind, cameraName, shapes: [points], replaces, frame } = state.draft;
  const name = state.draft.name.trim() || replaces || freeName(kind);
  const isStillOpen = () => state.draft?.frame === frame && state.draft.isSaving;
  setDraft({ isSaving: true });
  await act("Saving…", async () => {
    if (replaces) await call("PATCH", "counters", { query: { camera: cameraName, name: replaces }, body: { points, name } });
    else await call("POST", "counters", { query: { camera: cameraName }, body: { kind, points, name } });
    if (isStillOpen()) set({ draft: null });
    return [`Counting at ${name}.`];
  });
  if (isStillOpen()) setDraft({ isSaving: false });
}

export const removeCounter = (name) => act("Removing…", async () => {
  const query = { camera: camera().name, name };
  await call("DELETE", "counters", { query });
  return [`Removed ${name}.`, { undo: { path: "counters/restore", query, done: `Restored ${name}.` } }];
});

export const resetCounter = (name) => act("Resetting…", async () => {
  await call("POST", "counters/reset", { query: { camera: camera().name, name } });
  return [`${name} starts from zero. The chart keeps what it had counted.`];
});

export const downloadCsv = (query) => act("Making the table…", async () => {
  const table = await call("GET", "report", { query: { ...query, format: "csv" }, as: "blob", seconds: 60 });
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(table) });
  link.download = query.occupancy ? "occupancy.csv" : "counts.csv";
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
});
