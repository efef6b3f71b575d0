// The page's controls. Text from the server only ever becomes text nodes, never markup.

import { Refused, call, keepToken, request } from "./api.js";
import { Stage } from "./stage.js";

const $ = (id) => document.getElementById(id);
const sleep = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));
const FRAME_MILLISECONDS = 50;

const MODES = {
  teach: { confirm: "Teach", name: "What is it?", least: 1, hint: "Drag a box around each example, then name it." },
  line: { confirm: "Count here", name: "Name (optional)", least: 1, hint: "Drag across the way that objects take." },
  zone: { confirm: "Count here", name: "Name (optional)", least: 3, hint: "Tap each corner of the zone." },
  wrong: { confirm: "Not this", least: 0, hint: "The class will learn to leave boxes like this one alone." },
};

const stage = new Stage(showMode, (detection) => stage.setMode("wrong", detection));
const opened = new Set(); // classes whose examples are on show
let state = null;

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const row = (...children) => element("div", { className: "row" }, ...children);
const button = (text, onclick) => element("button", { type: "button", className: "small", onclick }, text);
const source = () => ({ source: $("source").value || 0 });

function say(text, className = "", ...extras) {
  $("message").className = className;
  $("message").replaceChildren(text, ...extras);
}

// Runs a change and reports how it went. `work` may return a message of its own.
async function act(doing, work) {
  say(doing);
  try {
    const [text, ...extras] = (await work()) ?? [""];
    say(text, "", ...extras);
    await Promise.all([showState(), showClasses()]);
  } catch (error) {
    say(error.message, "error");
  }
}

function showMode() {
  const mode = MODES[stage.mode];
  const name = $("action").elements.name;
  $("tools").hidden = Boolean(mode);
  $("action").hidden = !mode;
  $("hint").textContent = mode?.hint ?? "Click a wrong box to correct it.";
  if (!mode) return;
  Object.assign(name, { hidden: !mode.name, placeholder: mode.name ?? "", required: stage.mode === "teach" });
  $("undo-shape").hidden = !mode.least;
  $("confirm").textContent = stage.chosen ? `${mode.confirm}: ${stage.chosen.name}` : mode.confirm;
  $("confirm").disabled = stage.marks.length < mode.least;
}

async function teach(name, marks) {
  const scaled = Object.entries(marks).map(([key, boxes]) => [key, boxes.map((box) => stage.toPicture(box))]);
  const crop = stage.crop && stage.toPicture(stage.crop).map(Math.round);
  const example = { image: stage.frame.image, crop, ...Object.fromEntries(scaled) };
  const [change] = await call("POST", "classes", {}, { name, examples: [example] });
  return [[`Learnt ${change.name}.`, ...change.unmatched].join(" ")];
}

$("action").onsubmit = (event) => {
  event.preventDefault();
  const { mode, chosen, marks } = stage;
  const name = event.target.elements.name.value.trim();
  $("confirm").disabled = true;
  act(mode === "teach" || chosen ? "Learning…" : "Saving…", async () => {
    let report;
    if (mode === "teach") report = await teach(name, { boxes: stage.boxes });
    else if (chosen) report = await teach(chosen.name, { not_this: [chosen.box] });
    else await call("POST", "counters", source(), { kind: mode, points: marks.flat(), name: name || null });
    event.target.reset();
    stage.setMode(null);
    return report;
  }).then(showMode);
};

for (const mode of ["line", "zone"]) $(mode).onclick = () => stage.frame && stage.setMode(mode);
$("teach").onclick = async () => {
  if (!stage.frame) return;
  // The live picture of a large camera is scaled down, and a small object needs all of its pixels to teach.
  const isScaledDown = $("picture").naturalWidth < stage.frame.width;
  const full = isScaledDown && (await call("GET", "frame", { ...source(), full: true }).catch(() => null));
  if (full) await stage.show(full);
  stage.setMode("teach");
};
$("show-tiles").onchange = () => showState().then(() => stage.draw());
$("undo-shape").onclick = () => stage.undo();
$("cancel").onclick = $("source").onchange = () => stage.setMode(null);
addEventListener("keydown", ({ key }) => key === "Escape" && stage.setMode(null));

$("add").onsubmit = (event) => {
  event.preventDefault();
  act("Adding…", async () => {
    await call("POST", "classes", {}, { name: event.target.elements.name.value });
    event.target.reset();
  });
};

$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  keepToken(event.target.elements.token.value.trim());
};

function classItem({ name, kind, threshold, pictures, built_in: builtIn, problem }) {
  const value = threshold ?? state.threshold;
  const setThreshold = (next) => act("Saving…", () => call("PATCH", "classes", { name }, { threshold: next }).then(() => null));
  const output = element("output", {}, value.toFixed(2));
  const slider = element("input", { type: "range", min: 0.01, max: 0.99, step: 0.01, ariaLabel: `Threshold of ${name}` });
  Object.assign(slider, {
    value,
    oninput: () => (output.value = slider.valueAsNumber.toFixed(2)),
    onchange: () => setThreshold(slider.valueAsNumber),
  });
  const restore = () => act("Restoring…", () => call("POST", "classes/restore", { name }).catch(addAgain).then(() => null));
  const addAgain = () => call("POST", "classes", {}, { name });
  const remove = () => act("Removing…", async () => {
    await call("DELETE", "classes", { name });
    return [`Removed ${name}.`, button("Undo", restore)];
  });

  const item = element("li", { className: kind ?? "unavailable" });
  item.append(row(element("strong", {}, name), element("small", {}, kind ?? "unavailable"), builtIn && !pictures ? "" : button("Remove", remove)));
  if (problem) item.append(element("small", {}, problem));
  else item.append(row(slider, output, threshold === null ? "" : button("Default", () => setThreshold(null))));
  if (pictures) {
    const figures = element("div");
    const details = element("details", { open: opened.has(name) }, element("summary", {}, `Examples (${pictures})`), figures);
    details.ontoggle = () => {
      opened[details.open ? "add" : "delete"](name);
      if (details.open) showExamples(name, figures).catch((error) => say(error.message, "error"));
    };
    item.append(details);
  }
  return item;
}

async function showExamples(name, parent) {
  parent.replaceChildren();
  for (const { id, title, boxes, not_this: notThis } of await call("GET", "examples", { name })) {
    const image = await createImageBitmap(await (await request("GET", "examples/picture", { name, id })).blob());
    const canvas = element("canvas", { title, width: 300, height: Math.round((300 * image.height) / image.width) });
    const { width, height } = canvas;
    const pen = Object.assign(canvas.getContext("2d"), { lineWidth: 4 });
    pen.drawImage(image, 0, 0, width, height);
    for (const [colour, group] of [["#5abeff", boxes], ["#f44", notThis]]) {
      pen.strokeStyle = colour;
      for (const [left, top, right, bottom] of group) pen.strokeRect(left * width, top * height, (right - left) * width, (bottom - top) * height);
    }
    const remove = () => confirm("Delete this example for good?") && act("Learning…", () => call("DELETE", "examples", { name, id }).then(() => null));
    parent.append(element("figure", {}, canvas, button("Delete", remove)));
  }
}

async function showClasses() {
  const classes = await call("GET", "classes");
  $("classes").replaceChildren(...classes.map(classItem));
  $("names").replaceChildren(...classes.map(({ name }) => new Option(name)));
}

function showCounters({ name: sourceName, counters, inside = {} }) {
  const totals = state.totals.filter((total) => total.source === sourceName);
  const content = JSON.stringify([counters, totals, Object.values(inside).map((tracks) => tracks.length)]);
  if ($("counters").dataset.content === content) return;
  $("counters").dataset.content = content;
  $("counters-title").hidden = !counters.length;
  $("counters").replaceChildren(...counters.map(({ name, fixed }) => {
    const remove = () => act("Removing…", () => call("DELETE", "counters", { ...source(), name }).then(() => null));
    const lines = totals.filter(({ counter }) => counter === name).map((t) => element("div", {}, `${t.total} ${t.name} ${t.direction}`));
    if (Object.hasOwn(inside, name)) lines.push(element("div", {}, `${inside[name].length} inside`));
    const reset = () => confirm(`Start ${name} from zero? Its totals so far are kept as history.`)
      && act("Resetting…", () => call("POST", "counters/reset", { ...source(), name }).then(() => null));
    return element("li", {}, row(element("strong", {}, name), button("Reset", reset), fixed ? "" : button("Remove", remove)), ...lines);
  }));
}

async function showState() {
  const library = state?.library;
  state = await call("GET", "state");
  $("sign-in").hidden = true;
  if ($("source").length !== state.sources.length) $("source").replaceChildren(...state.sources.map(({ name }, index) => new Option(name, index)));
  $("source").hidden = state.sources.length < 2;
  const current = state.sources[source().source] ?? { counters: [] };
  $("pace").textContent = `${current.flowing ? `${current.fps} fps · ${current.latency_ms} ms` : "No frames"} · ${state.backend}`;
  Object.assign(stage, { counters: current.counters, crop: current.crop, tiles: $("show-tiles").checked ? (current.tiles ?? []) : [] });
  $("tiles-switch").hidden = !current.tiles?.length;
  stage.setStopped(!current.flowing);
  $("problems").textContent = [current.problem, ...state.problems].filter(Boolean).join(" ");
  showCounters(current);
  if (state.library !== library) await showClasses();
}

async function showFrame() {
  if (stage.mode || document.hidden || !state?.sources.length) return;
  const frame = await call("GET", "frame", { ...source(), after: stage.frame?.frame ?? -1 });
  if (frame) await stage.show(frame);
}

async function repeat(step, milliseconds) {
  for (;;) {
    const pause = sleep(milliseconds);
    try {
      await step();
    } catch (error) {
      $("sign-in").hidden = !(error instanceof Refused);
      $("pace").textContent = error instanceof Refused ? "Enter the token" : "Not connected";
      stage.setStopped(true);
      await sleep(1000);
    }
    await pause;
  }
}

showMode();
repeat(showState, 1000);
repeat(showFrame, FRAME_MILLISECONDS);
