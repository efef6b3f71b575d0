// Teaching from a frozen frame or a photo: opening it, suggestions, and the lesson itself.

import { call, withPicture } from "../api.js";
import { boxOf, overlap } from "../stage/geometry.js";
import { camera, set, setDraft, state } from "../state.js";
import { describeQuality, newLesson, undoOf } from "./classes.js";
import { LEARNING_SECONDS, act, say, undo } from "./messages.js";

const MOST_SUGGESTIONS = 8;
const SAME_OBJECT = 0.5; // overlap

const teachingDraft = (frame, more) => ({ kind: "teach", frame, shapes: [], rejected: [], suggestions: [], ...more });
const freshFrame = ({ name }) => call("GET", "frame", { query: { camera: name, full: true }, seconds: 30 });

// The live picture is scaled down, and a small object needs all of its pixels to teach.
export const freeze = (name = "") => act("Freezing…", async () => {
  const chosen = camera();
  const frame = await withPicture((await freshFrame(chosen)) ?? Promise.reject(new Error("There is no picture yet.")));
  if (camera().name === chosen.name) set({ view: "teach", draft: teachingDraft(frame, { name, crop: chosen.crop }) });
});

export async function openPhotos([file, ...queue], name = "") {
  const isOpen = await act(`Opening ${file.name}…`, async () => {
    const frame = await withPicture(await call("POST", "photo", { body: file, seconds: LEARNING_SECONDS }));
    set({ view: "teach", draft: teachingDraft(frame, { name, queue, title: file.name }) });
  });
  if (isOpen || !queue.length) return;
  const { message } = state;
  await openPhotos(queue, name);
  set({ message: { ...message, text: `${file.name} was left out. ${message.text}` } });
}

export const skipPhoto = () => openPhotos(state.draft.queue, state.draft.name);

// `choices` are the detections at the place that was clicked.
export function question(frame, choices) {
  if (!choices.length) say("There is no box in the picture at the moment.");
  else set({ draft: { kind: "wrong", frame, shapes: [], choices, chosen: choices[0], crop: camera().crop } });
}

export async function findMore(name) {
  if (await freeze(name)) await suggest();
}

export const suggest = () => act("Looking…", async () => {
  const { frame, name, crop } = state.draft;
  const body = new Blob([Uint8Array.from(atob(frame.image), (letter) => letter.charCodeAt(0))]);
  const found = await call("POST", "suggest", { query: { name }, body, seconds: LEARNING_SECONDS });
  if (state.draft?.frame !== frame) return null;

  const known = [...state.draft.shapes.map(boxOf), ...state.draft.rejected];
  const suggestions = [];
  for (const box of found.map(({ box }) => scaled(box, frame.width / frame.picture.naturalWidth))) {
    const isNew = [...known, ...suggestions].every((other) => overlap(box, other) < SAME_OBJECT);
    if (isNew && (!crop || overlap(box, [crop[0], crop[1], crop[0] + crop[2], crop[1] + crop[3]]))) suggestions.push(box);
  }
  setDraft({ suggestions: suggestions.slice(0, MOST_SUGGESTIONS) });
  return suggestions.length ? null : [`Nothing else here looks like ${name}. Draw a box around one.`];
});

// true for yes, false for no, and null for neither
export function answer(isOne) {
  const { shapes, rejected, suggestions: [box, ...suggestions] } = state.draft;
  if (isOne) setDraft({ suggestions, shapes: [...shapes, [box.slice(0, 2), box.slice(2)]] });
  else setDraft({ suggestions, rejected: isOne === false ? [...rejected, box] : rejected });
}

export async function teach() {
  const { draft } = state;
  const lesson = newLesson();
  const isCancelled = () => state.draft?.lesson !== lesson;
  setDraft({ lesson });
  await act("Learning…", async () => {
    const options = { query: { lesson }, body: lessonOf(draft), seconds: LEARNING_SECONDS };
    const changes = await call("POST", "classes", options).catch((error) => isCancelled() || Promise.reject(error));
    if (isCancelled()) return null;
    set({ draft: null });
    const [{ name, quality, unmatched }] = changes;
    if (draft.queue?.length) await openPhotos(draft.queue, name);
    const text = [`Learnt ${name}.`, describeQuality(quality), ...unmatched].join(" ");
    return [text, { undo: undoOf(lesson), more: draft.title ? null : name }];
  });
  if (!isCancelled()) setDraft({ lesson: null });
}

export function closeDraft() {
  const lesson = state.draft?.lesson;
  set({ draft: null });
  if (lesson) undo({ path: "lessons/cancel", query: { lesson }, done: "Cancelled. Nothing was stored." }, "Cancelling…");
}

const scaled = (numbers, factor) => numbers.map((number) => number * factor);

function lessonOf({ kind, frame, crop, name, shapes, rejected, chosen }) {
  const inPicture = (numbers) => scaled(numbers, frame.picture.naturalWidth / frame.width);
  const example = {
    image: frame.image,
    crop: crop ? inPicture(crop).map(Math.round) : null,
    boxes: shapes.map(boxOf).map(inPicture),
    not_this: (kind === "wrong" ? [chosen.box] : rejected).map(inPicture),
  };
  return { name: chosen?.name ?? name.trim(), examples: [example], must_exist: kind === "wrong" };
}
