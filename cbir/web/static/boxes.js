// A picture on which a box is dragged or typed.

import { bar, element, isNarrowScreen, onSubmit, warning } from "./dom.js";
import { layer } from "./layers.js";
import { boxAround, corners, wholeOf } from "./transforms.js";
import { Zoom } from "./zoom.js";

const LEAST_DRAG = 6; // screen pixels
const FIELDS = ["x", "y", "width", "height"];

const numbersOf = (region) => region.split(",").map((text) => (text.trim() ? Number(text) : NaN));

/** The pixels that a search takes for a region, or the whole picture without one. */
export const boxOf = (region, picture) => (region && boxAround(corners(numbersOf(region)), wholeOf(picture))) || wholeOf(picture);

/** What is wrong with a box, if anything. */
export function faultOf(region, picture) {
  const numbers = numbersOf(region);
  const [x, y, width, height] = numbers;
  if (numbers.length !== 4 || !numbers.every(Number.isFinite)) return "A box needs four numbers: x, y, width and height.";
  if (width < 1 || height < 1) return "A box must be at least one pixel wide and high.";
  const outside = x >= picture.width || y >= picture.height || x + width <= 0 || y + height <= 0;
  return outside ? `That box is outside the picture, which is ${picture.width} × ${picture.height}.` : null;
}

/** `choose` gets the region, or null for the whole picture. `verb` says what that does, as in "Search". */
export function boxPicker(picture, region, verb, choose) {
  const box = element("rect", { class: "box" });
  const draw = (text) => FIELDS.forEach((name, at) => box.setAttribute(name, text && !faultOf(text, picture) ? numbersOf(text)[at] : 0));
  const zoom = new Zoom(wholeOf(picture));

  // A drag scrolls the page or moves the zoomed picture, unless this was pressed first. A mouse has no page to scroll.
  const arm = (on) => (armer.ariaPressed = pane.classList.toggle("armed", on));
  const armer = element("button", { id: "draw", type: "button", "aria-pressed": "false", onclick: () => arm() }, "Draw a box");
  const draws = (event) => pane.matches(event.pointerType === "mouse" ? ".armed, :not(.zoomed)" : ".armed");
  const pane = zoom.pane(picture.name, [layer(picture, { shapes: [box] })], draws);
  pane.classList.add("picker");

  const inputs = FIELDS.map((name) => element("input", { id: `box-${name}`, inputmode: "numeric", oninput: () => draw(typed()) }));
  const typed = () => inputs.map((input) => input.value).join();
  const whole = element("button", { id: "box-clear", type: "button", onclick: () => chosen(null) }, "Whole picture");
  const show = (text) => {
    draw((region = text));
    inputs.forEach((input, at) => (input.value = (text?.split(",") ?? wholeOf(picture))[at] ?? ""));
    whole.hidden = !text;
    arm(false);
  };
  const chosen = (text) => (show(text), choose(text));
  show(region);

  let start = null;
  const dragged = (event) => boxAround([start, zoom.pointAt(pane, event)].map((point) => point.map(Math.round)), wholeOf(picture));
  pane.addEventListener("pointerdown", (event) => {
    if (event.button || !draws(event)) return;
    pane.setPointerCapture(event.pointerId);
    start = zoom.pointAt(pane, event);
  });
  pane.addEventListener("pointermove", (event) => start && draw(dragged(event)?.join()));
  pane.addEventListener("pointercancel", () => ((start = null), draw(region)));
  pane.addEventListener("pointerup", (event) => {
    const numbers = start && dragged(event);
    if (numbers && Math.min(numbers[2], numbers[3]) * zoom.scale >= LEAST_DRAG) chosen(numbers.join());
    else if (start) draw(region);
    start = null;
  });

  const submit = (form) => {
    const fault = faultOf(typed(), picture);
    form.querySelector(".warning")?.remove();
    if (fault) form.append(warning(fault));
    else chosen(typed());
  };
  const form = element(
    "form",
    { class: "numbers", "aria-label": "Box", onsubmit: onSubmit(submit) },
    inputs.map((input, at) => element("label", {}, FIELDS[at], input)),
    element("button", { id: "box-search" }, `${verb} this box`),
  );
  const numbers = element("details", { open: Boolean(region) && !isNarrowScreen() }, element("summary", {}, "The box in numbers"), form);
  return element("div", { class: "boxes" }, pane, bar(zoom.controls(), armer, whole), numbers);
}
