// Zooming and panning a picture by mouse, touch and keys, in one pane or in several that move together.

import { action, element } from "./dom.js";

const MOST_SCALE = 24; // screen pixels for each of the picture's
const LEAST_DRAG = 6; // screen pixels; less is a click
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const FACTORS = { "+": 2, "=": 2, "-": 0.5 };

export class Zoom {
  #panes = new Map(); // each one's layers
  #resizes = new ResizeObserver(() => this.look(this.box, this.box !== this.home && this.scale));
  #level = element("output", { "aria-label": "Magnification" });

  /** `bounds` is the box that it can be moved within, and `home` the one that it shows at first. */
  constructor(bounds, home = bounds) {
    Object.assign(this, { bounds, home, box: home });
  }

  /** A pane that shows these layers. Its pointer events are left alone while `isTaken` says so of them. */
  pane(label, layers, isTaken = () => false) {
    const pane = element("div", { class: "pane", role: "img", "aria-label": label, tabindex: 0 }, layers.map(({ node }) => node));
    pane.style.aspectRatio = `${this.home[2]} / ${this.home[3]}`;
    this.#panes.set(pane, layers);
    this.#resizes.observe(pane);
    this.#followPointers(pane, isTaken);
    pane.addEventListener("keydown", (event) => this.#followKey(event));
    pane.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && document.activeElement !== pane) return; // the page scrolls
      event.preventDefault();
      this.by(2 ** Math.max(-0.5, Math.min(-event.deltaY / 100, 0.5)), this.pointAt(pane, event));
    });
    return pane;
  }

  controls() {
    const button = (text, label, work) => action(text, work, { "aria-label": label, title: label });
    const buttons = [button("−", "Zoom out", () => this.by(0.5)), this.#level, button("+", "Zoom in", () => this.by(2))];
    return element("div", { class: "zoom" }, buttons, action("Fit", () => this.look(this.home)));
  }

  /** Shows a box, or the nearest window that stays in bounds. With `wanted`, only its middle counts, at that scale. */
  look(box, wanted) {
    for (const pane of this.#panes.keys()) if (!pane.isConnected) this.#panes.delete(pane), this.#resizes.unobserve(pane);
    const size = [...this.#panes.keys()][0]?.getBoundingClientRect();
    if (!size?.width) return;
    const scaleOf = ([, , width, height]) => Math.min(size.width / width, size.height / height);
    const scale = (this.scale = Math.max(scaleOf(this.bounds), Math.min(wanted || scaleOf(box), MOST_SCALE)));
    const lengths = [size.width / scale, size.height / scale];
    const starts = lengths.map((length, axis) => {
      const [low, room] = [this.bounds[axis], this.bounds[axis + 2] - length];
      return room < 0 ? low + room / 2 : Math.min(Math.max(box[axis] + (box[axis + 2] - length) / 2, low), low + room);
    });
    this.window = [...starts, ...lengths];
    this.box = box === this.home ? box : this.window;
    this.#level.textContent = `${Number((scale / scaleOf(this.home)).toPrecision(2))}×`;
    for (const [pane, layers] of this.#panes) {
      pane.classList.toggle("zoomed", scale > 1.01 * scaleOf(this.home));
      for (const { show } of layers) show(this.window, scale);
    }
  }

  /** Magnifies about a point of the picture, which stays in its place. */
  by(factor, point) {
    const [x, y, width, height] = this.window;
    const [u, v] = point ?? [x + width / 2, y + height / 2];
    factor = Math.min(factor, Math.max(MOST_SCALE / this.scale, 1));
    this.look([u - (u - x) / factor, v - (v - y) / factor, width / factor, height / factor]);
  }

  pointAt(pane, { clientX, clientY }) {
    const { left, top } = pane.getBoundingClientRect();
    return [this.window[0] + (clientX - left) / this.scale, this.window[1] + (clientY - top) / this.scale];
  }

  #shift(across, down) {
    const [x, y, ...size] = this.window;
    this.look([x + across, y + down, ...size]);
  }

  #followKey(event) {
    const [arrow, factor] = [ARROWS[event.key], FACTORS[event.key]];
    if (!(arrow || factor) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    if (arrow) this.#shift((arrow[0] * this.window[2]) / 4, (arrow[1] * this.window[3]) / 4);
    else this.by(factor);
  }

  /** One pointer pans, two pinch, and a click magnifies its spot. */
  #followPointers(pane, isTaken) {
    const latest = new Map(); // each pointer's last event
    const apart = (first, second) => Math.hypot(first.clientX - second.clientX, first.clientY - second.clientY);
    let travelled = 0;
    pane.addEventListener("pointerdown", (event) => {
      if (event.button || isTaken(event)) return;
      pane.setPointerCapture(event.pointerId);
      latest.set(event.pointerId, event);
      travelled = latest.size > 1 ? Infinity : 0;
    });
    pane.addEventListener("pointermove", (event) => {
      const before = latest.get(event.pointerId);
      if (!before) return;
      const other = [...latest.values()].find((each) => each !== before);
      latest.set(event.pointerId, event);
      travelled += apart(event, before);
      if (other) this.by(apart(event, other) / apart(before, other) || 1, this.pointAt(pane, other));
      else this.#shift((before.clientX - event.clientX) / this.scale, (before.clientY - event.clientY) / this.scale);
    });
    pane.addEventListener("pointerup", (event) => latest.delete(event.pointerId) && travelled < LEAST_DRAG && this.by(2, this.pointAt(pane, event)));
    pane.addEventListener("pointercancel", (event) => latest.delete(event.pointerId));
  }
}
