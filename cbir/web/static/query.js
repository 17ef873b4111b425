// The query picture, on which a box is dragged or typed.

import { queryFields, request } from "./api.js";
import { element, framed } from "./dom.js";

const LEAST_DRAG = 6; // screen pixels
const FIELDS = ["x", "y", "width", "height"];
let lastUpload = {};

/** The form fields of a link's query, and its picture. */
export async function loadQuery(values, signal) {
  const fields = await queryFields(values);
  if (!fields.image) return { fields, picture: await request(`images/${encodeURIComponent(values.key)}`, signal) };
  if (lastUpload.id !== values.upload) {
    const picture = { ...(await request("preview", signal, fields)), id: fields.image.name };
    lastUpload = { id: values.upload, picture };
  }
  return { fields, picture: lastUpload.picture };
}

export function boxShape(region) {
  const box = element("rect", { class: "box" });
  if (region) place(box, region.split(",").map(Number));
  return box;
}

const place = (box, numbers) => FIELDS.forEach((name, at) => box.setAttribute(name, numbers[at] || 0));

export function boxPicker(picture, region, choose) {
  const box = boxShape(region);
  const frame = framed(picture, 1280, box);
  const surface = frame.querySelector("svg");
  frame.classList.add("picker");
  frame.style.aspectRatio = `${picture.width} / ${picture.height}`;

  const inPicture = (event) => {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(surface.getScreenCTM().inverse());
    return [Math.min(Math.max(x, 0), picture.width), Math.min(Math.max(y, 0), picture.height)].map(Math.round);
  };
  const between = ([x, y], [u, v]) => [Math.min(x, u), Math.min(y, v), Math.abs(x - u), Math.abs(y - v)];
  let start = null;
  const abandon = () => ((start = null), place(box, region?.split(",") ?? []));
  surface.addEventListener("pointerdown", (event) => {
    if (event.button) return;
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
  return [frame, boxForm(picture, region, choose)];
}

function boxForm(picture, region, choose) {
  const numbers = region?.split(",") ?? [0, 0, picture.width, picture.height];
  const inputs = FIELDS.map((name, at) =>
    element("input", { id: `box-${name}`, type: "number", min: +(at > 1), required: true, value: numbers[at] }),
  );
  const onsubmit = (event) => (event.preventDefault(), choose(inputs.map((input) => input.value).join()));
  return element(
    "form",
    { class: "numbers", "aria-label": "Box", onsubmit },
    inputs.map((input, at) => element("label", {}, FIELDS[at], input)),
    element("button", { id: "box-search" }, "Search this box"),
    element("button", { id: "box-clear", type: "button", disabled: !region, onclick: () => choose(null) }, "Whole picture"),
  );
}
