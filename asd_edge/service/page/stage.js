// The video, and what is drawn on it. Coordinates are the source's pixels, however the picture is scaled.

const stage = document.getElementById("stage");
const picture = document.getElementById("picture");
const overlay = document.getElementById("overlay");

function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

function rectangle([left, top, right, bottom], className) {
  return shape("rect", { x: left, y: top, width: right - left, height: bottom - top, class: className });
}

function boxOf([[x1, y1], [x2, y2]]) {
  return [Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)];
}

export class Stage {
  frame = null;
  counters = [];
  crop = null;
  tiles = []; // those to outline
  mode = null; // null while live; else "teach", "line", "zone" or "wrong"
  chosen = null; // the detection that is said to be wrong
  marks = []; // a pair of points per drag, or a point per tap for a zone
  #dragging = false;

  constructor(onChange, onPick) {
    this.onChange = onChange;
    overlay.addEventListener("pointerdown", (event) => {
      if (!this.mode && event.target.detection) onPick(event.target.detection);
      else this.#press(event);
    });
    overlay.addEventListener("pointermove", (event) => this.#drag(event));
    for (const type of ["pointerup", "pointercancel"]) overlay.addEventListener(type, () => this.#release());
    addEventListener("resize", () => this.draw());
  }

  get boxes() {
    return this.marks.map(boxOf);
  }

  // The uploaded picture may be smaller than the source.
  toPicture(numbers) {
    return numbers.map((number) => (number * picture.naturalWidth) / this.frame.width);
  }

  async show(frame) {
    const next = new Image();
    next.src = `data:image/jpeg;base64,${frame.image}`;
    await next.decode();
    if (this.mode) return;
    this.frame = frame;
    picture.src = next.src;
    stage.style.setProperty("--aspect", frame.width / frame.height);
    overlay.setAttribute("viewBox", `0 0 ${frame.width} ${frame.height}`);
    this.draw();
  }

  setMode(mode, chosen = null) {
    Object.assign(this, { mode, chosen, marks: [] });
    this.#dragging = false;
    stage.classList.toggle("drawing", Boolean(mode) && mode !== "wrong");
    this.#changed();
  }

  setStopped(stopped) {
    stage.classList.toggle("stopped", stopped);
  }

  undo() {
    this.marks.pop();
    this.#changed();
  }

  draw() {
    if (!this.frame) return;
    const size = (13 * this.frame.width) / overlay.clientWidth;
    const label = ([x, y], text) => {
      const place = { x: Math.max(0, Math.min(x, this.frame.width - 0.6 * size * text.length)), y: Math.max(y - size / 3, size) };
      return shape("text", { ...place, "font-size": size }, text);
    };
    const outline = (kind, points) => shape(kind === "zone" ? "polygon" : "polyline", { points: points.join(" "), class: "guide" });
    const area = ({ box }) => (box[2] - box[0]) * (box[3] - box[1]);

    // Small boxes go on top, so that they can be clicked.
    const nodes = [...this.frame.detections].sort((a, b) => area(b) - area(a)).map((detection) => {
      const group = shape("g", { class: detection.kind });
      const box = Object.assign(rectangle(detection.box, detection === this.chosen ? "chosen" : ""), { detection });
      group.append(box, label(detection.box, `${detection.name} ${detection.score.toFixed(2)}`));
      return group;
    });
    for (const { kind, points, name } of this.counters) nodes.push(outline(kind, points), label(points[0], name));
    const frameOf = ([x, y, width, height], className) => rectangle([x, y, x + width, y + height], className);
    if (this.crop) nodes.push(frameOf(this.crop, "guide"));
    nodes.push(...this.tiles.map((tile) => frameOf(tile, "guide tile")));
    if (this.mode === "teach") nodes.push(...this.boxes.map((box) => rectangle(box, "guide")));
    else if (this.marks.length) {
      nodes.push(outline(this.mode, this.marks.flat()));
      nodes.push(...this.marks.flat().map(([cx, cy]) => shape("circle", { cx, cy, r: size / 3, class: "guide" })));
    }
    overlay.replaceChildren(...nodes);
  }

  #point({ clientX, clientY }) {
    const { left, top, width, height } = overlay.getBoundingClientRect();
    const share = (value) => Math.min(1, Math.max(0, value));
    return [share((clientX - left) / width) * this.frame.width, share((clientY - top) / height) * this.frame.height].map(Math.round);
  }

  #press(event) {
    if (!this.mode || this.mode === "wrong") return;
    const point = this.#point(event);
    if (this.mode === "line") this.marks = [];
    this.#dragging = this.mode !== "zone";
    this.marks.push(this.#dragging ? [point, point] : [point]);
    overlay.setPointerCapture(event.pointerId);
    this.#changed();
  }

  #drag(event) {
    if (!this.#dragging) return;
    this.marks.at(-1)[1] = this.#point(event);
    this.draw();
  }

  #release() {
    if (!this.#dragging) return;
    this.#dragging = false;
    const [left, top, right, bottom] = this.boxes.at(-1);
    const extent = (this.mode === "line" ? Math.max : Math.min)(right - left, bottom - top);
    if (extent < 3) this.marks.pop();
    this.#changed();
  }

  #changed() {
    this.draw();
    this.onChange();
  }
}
