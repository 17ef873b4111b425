// Building the page. Text only ever becomes text nodes and attribute values, never markup.

const SVG_TAGS = new Set(["svg", "polygon", "rect", "line", "circle", "image"]);

export function element(tag, attributes = {}, ...children) {
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.flat().filter(Boolean));
  return node;
}

export function link(view, values = {}) {
  const query = new URLSearchParams(Object.entries(values).filter(([, value]) => value != null)).toString();
  return `#/${view}${query && "?"}${query}`;
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function clock(seconds) {
  const two = (number) => String(Math.floor(number)).padStart(2, "0");
  const minutes = seconds < 3600 ? Math.floor(seconds / 60) : `${Math.floor(seconds / 3600)}:${two((seconds / 60) % 60)}`;
  return `${minutes}:${two(seconds % 60)}`;
}

const placeOf = ({ page, seconds }) => (page ? `, page ${page}` : seconds == null ? "" : `, at ${clock(seconds)}`);

export const nameOf = (picture) => picture.id.split(/[\\/]/).pop() + placeOf(picture);

export const sized = (picture, side) => (picture.url.startsWith("data:") ? picture.url : `${picture.url}&side=${side}`);

export const badge = (text, kind = "") => element("span", { class: `badge ${kind}` }, text);

export const loading = (text) =>
  element("div", { class: "state", role: "status" }, element("span", { class: "spinner" }), text);

export const notice = (title, ...text) =>
  element("div", { class: "state" }, element("h2", {}, title), element("p", {}, ...text));

export function failure(error) {
  const again = element("button", { type: "button", onclick: () => dispatchEvent(new Event("retry")) }, "Try again");
  const lines = [element("h2", {}, "That did not work"), element("p", {}, error.message), again];
  return element("div", { class: "state error", role: "alert" }, lines);
}

/** A picture with shapes over it in the pixels of its original. Both are fitted to the same box in the same way. */
export function framed(picture, side, ...shapes) {
  const frame = element("div", { class: "frame" });
  const onerror = () => frame.replaceChildren(element("span", { class: "missing" }, "Out of reach"));
  const box = { viewBox: `0 0 ${picture.width} ${picture.height}`, "aria-hidden": "true" };
  frame.append(element("img", { src: sized(picture, side), alt: "", loading: "lazy", onerror }));
  if (shapes.some(Boolean)) frame.append(element("svg", box, shapes));
  return frame;
}

export const outline = (points) => points && element("polygon", { class: "outline", points: points.join(" ") });

export const caption = (picture) => element("span", { class: "name", title: picture.id }, nameOf(picture));

export function pager(page, total, size, linkTo) {
  const last = Math.ceil(total / size);
  const step = (text, to) => element("a", { class: "button", href: to >= 1 && to <= last && linkTo(to) }, text);
  const steps = [step("Previous", Math.min(page - 1, last)), `Page ${page} of ${last}`, step("Next", page + 1)];
  return (last > 1 || page > 1) && element("nav", { class: "pager", "aria-label": "Pages" }, steps);
}

export const pageOf = (values) => Math.max(1, Math.floor(Number(values.page)) || 1);
