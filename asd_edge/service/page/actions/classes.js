// Changes to classes that need no drawing.

import { call } from "../api.js";
import { LEARNING_SECONDS, act, undo } from "./messages.js";

const listed = (changes) => changes.map(({ name }) => name).join(", ");
const percent = (share) => `${Math.round(100 * share)}%`;

export const newLesson = () => crypto.getRandomValues(new Uint32Array(2)).join("-");

export const undoOf = (lesson) => ({ path: "lessons/undo", query: { lesson }, done: "Undone." });

export function describeQuality(quality) {
  if (!quality) return "";
  const { precision, recall, uses_examples: usesExamples, confused_with: confusedWith } = quality;
  return [
    precision === null
      ? "Box it in two pictures of its scene to see how good it is."
      : `It finds about ${percent(recall)}, and ${percent(precision)} of its boxes are right.`,
    !usesExamples && "Its name alone does as well.",
    confusedWith && `It is most confused with ${confusedWith}.`,
  ].filter(Boolean).join(" ");
}

export const addNames = (name) => act("Adding…", async () => {
  const changes = await call("POST", "classes", { body: { name }, seconds: LEARNING_SECONDS });
  const [added, known] = [true, false].map((isNew) => changes.filter(({ changed }) => changed === isNew));
  const parts = [added.length && `Added ${listed(added)}.`, known.length && `Already there: ${listed(known)}.`];
  return [[...parts, ...added.map(({ hint }) => hint)].filter(Boolean).join(" ")];
});

export const setThreshold = (name, threshold) => act("Saving…", async () => {
  await call("PATCH", "classes", { query: { name }, body: { threshold } });
});

const restoring = (name) => ({ path: "classes/restore", query: { name }, done: `Restored ${name}.` });

export const restoreClass = (name) => undo(restoring(name), "Restoring…");

export const removeClass = (name) => act("Removing…", async () => {
  await call("DELETE", "classes", { query: { name } });
  return [`Removed ${name}.`, { undo: restoring(name) }];
});

export const deleteExample = (name, id) => act("Learning without it…", async () => {
  const lesson = newLesson();
  const change = await call("DELETE", "examples", { query: { name, id, lesson }, seconds: LEARNING_SECONDS });
  const outcome = change.removed ? `That was the last one, so ${name} is gone.` : describeQuality(change.quality);
  const byName = change.kind === "zero-shot" ? `${name} is now looked for by its name alone.` : "";
  return [`Deleted the example. ${byName || outcome}`, { undo: undoOf(lesson) }];
});
