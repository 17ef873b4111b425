// The query picture, on which a box is dragged or typed.

import { request } from "./api.js";
import { element, onSubmit, warning } from "./dom.js";
import { framed, sized } from "./pictures.js";
import { keptUpload } from "./uploads.js";

const LEAST_DRAG = 6; // screen pixels
const FIELDS = ["x", "y", "width", "height"];
let lastUpload = {};

/** The form fields of a link's query, and its picture if it has one. */
export async function loadQuery({ key, upload, leaf, seconds }, signal) {
  if (!upload) return { fields: { key }, picture: key && (await request(`images/${Number(key) || 0}`, { signal })) };
  const fields = { image: await keptUpload(upload), page: leaf, seconds };
  const id = [upload, leaf, seconds].join();
  if (lastUpload.id !== id) {
    const picture = await request("preview", { fields, signal });
    const place = { page: picture.pages > 1 ? Number(leaf ?? 1) : null, seconds: picture.pages ? null : Number(seconds ?? 0) };
    lastUpload = { id, picture: { ...picture, ...place, name: fields.image.name } };
  }
  return { fields, picture: lastUpload.picture };
}

const numbersOf = (region) => region.split(",").map((text) => (text.trim() ? Number(text) : NaN));

/** What is wrong with a box, if anything. */
export function faultOf(region, picture) {
  const numbers = numbersOf(region);
  const [x, y, width, height] = numbers;
  if (numbers.length !== 4 || !numbers.every(Number.isFinite)) return "A box needs four numbers: x, y, width and height.";
  if (width < 1 || height < 1) return "A box must be at least one pixel wide and high.";
  const outside = x >= picture.width || y >= picture.height || x + width <= 0 || y + height <= 0;
  return outside ? `That box is outside the picture, which is ${picture.width} × ${picture.height}.` : null;
}

const place = (box, numbers) => FIELDS.forEach((name, at) => box.setAttribute(name, Math.max(numbers[at], at < 2 ? -1e9 : 0) || 0));

export function boxShape(region) {
  const box = element("rect", { class: "box" });
  place(box, region ? numbersOf(region) : []);
  return box;
}

export function boxPicker(picture, region, choose) {
  const box = boxShape(region);
  const frame = framed(picture, sized(picture, 1280), box);
  const surface = frame.querySelector("svg");
  frame.classList.add("picker");
  frame.style.aspectRatio = `${picture.width} / ${picture.height}`;

  // A finger scrolls the page, unless this was pressed first.
  const arm = () => (armer.ariaPressed = frame.classList.toggle("armed"));
  const armer = element("button", { id: "draw", type: "button", "aria-pressed": "false", onclick: arm }, "Draw a box");
  const inPicture = (event) => {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(surface.getScreenCTM().inverse());
    return [Math.min(Math.max(x, 0), picture.width), Math.min(Math.max(y, 0), picture.height)].map(Math.round);
  };
  const between = ([x, y], [u, v]) => [Math.min(x, u), Math.min(y, v), Math.abs(x - u), Math.abs(y - v)];
  let start = null;
  const abandon = () => ((start = null), place(box, region ? numbersOf(region) : []));
  surface.addEventListener("pointerdown", (event) => {
    if (event.button || (event.pointerType !== "mouse" && !frame.classList.contains("armed"))) return;
    surface.setPointerCapture(event.pointerId);
    start = inPicture(event);
  });
  surface.addEventListener("pointermove", (event) => start && place(box, between(start, inPicture(event))));
  surface.addEventListener("pointercancel", abandon);
  surface.addEventListener("pointerup", (event) => {
    if (!start) return;
    const numbers = between(start, inPicture(event));
    if (Math.min(numbers[2], numbers[3]) * surface.getScreenCTM().a < LEAST_DRAG) return abandon();
    start = null;
    choose(numbers.join());
  });
  return [armer, frame, boxForm(picture, region, choose)];
}

function boxForm(picture, region, choose) {
  const numbers = region?.split(",") ?? [0, 0, picture.width, picture.height];
  const inputs = FIELDS.map((name, at) => element("input", { id: `box-${name}`, inputmode: "numeric", value: numbers[at] }));
  const search = (form) => {
    const typed = inputs.map((input) => input.value).join();
    form.querySelector(".warning")?.remove();
    if (faultOf(typed, picture)) form.append(warning(faultOf(typed, picture)));
    else choose(typed);
  };
  return element(
    "form",
    { class: "numbers", "aria-label": "Box", onsubmit: onSubmit(search) },
    inputs.map((input, at) => element("label", {}, FIELDS[at], input)),
    element("button", { id: "box-search" }, "Search this box"),
    element("button", { id: "box-clear", type: "button", disabled: !region, onclick: () => choose(null) }, "Whole picture"),
  );
}

/** For an uploaded document or video. */
export function placePicker({ page, pages, seconds }, choose) {
  if (!page && seconds == null) return null;
  const limits = page ? { min: 1, max: pages, value: page } : { min: 0, step: "any", value: seconds };
  const number = element("input", { id: "place", type: "number", required: true, ...limits });
  const onsubmit = onSubmit(() => choose(page ? { leaf: number.value } : { seconds: number.value }));
  const label = element("label", {}, page ? "Page " : "Second ", number, page && ` of ${pages}`);
  return element("form", { class: "bar", onsubmit }, label, element("button", {}, "Show"));
}
