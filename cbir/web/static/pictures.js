// Showing one picture: its name, its frame and the shapes on it.

import { action, badge, element, link } from "./dom.js";

/** To the next tenth of a second, as a frame just after a cut would otherwise be given a time in the shot before. */
export function clock(seconds) {
  const tenths = Math.ceil(Math.round(1000 * seconds) / 100);
  const minutes = Math.floor(tenths / 600);
  const start = minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}`;
  return `${start}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

const placeOf = ({ page, seconds }) => (page ? `page ${page}` : seconds == null ? "" : `at ${clock(seconds)}`);

export const nameOf = (picture) => [picture.name, placeOf(picture)].filter(Boolean).join(", ");

const pathOf = ({ folder, name }) => (folder ? [folder, name].join(folder.startsWith("/") ? "/" : "\\") : name);

/** The address of a larger picture than the thumbnail, if there is one. */
export function sized(picture, side) {
  if (picture.missing || picture.problem) return picture.thumbnail;
  return picture.url.startsWith("data:") ? picture.url : `${picture.url}&side=${side}`;
}

export const cropped = (picture, box, side) => `${picture.url}&side=${side}&region=${box.join()}`;

/** A picture with shapes over it in the pixels of its original. Both are fitted to the same box in the same way. */
export function framed(picture, src, ...shapes) {
  const onerror = async ({ target }) => {
    const { detail = "the server does not answer" } = await fetch(src).then((answer) => answer.json()).catch(() => ({}));
    target.replaceWith(element("span", { class: "unshown" }, `Cannot be shown: ${detail.split(": ").pop()}`));
  };
  const box = { viewBox: `0 0 ${picture.width} ${picture.height}`, "aria-hidden": "true" };
  const image = element("img", { src, alt: "", loading: "lazy", onerror });
  return element("div", { class: "frame" }, image, shapes.flat().some(Boolean) && element("svg", box, shapes));
}

/** The part of a polygon on one side of a line along an axis. */
function cut(points, axis, limit, side) {
  const depth = (point) => side * (point[axis] - limit);
  return points.flatMap((from, at) => {
    const to = points[(at + 1) % points.length];
    const share = depth(from) / (depth(from) - depth(to));
    const crossing = from.map((value, each) => value + share * (to[each] - value));
    return [depth(from) >= 0 && from, depth(from) * depth(to) < 0 && crossing].filter(Boolean);
  });
}

/** Where it runs outside the picture, as when the hit is a crop of the query, it follows the picture's edge. */
export function outline(points, { width, height, verified = true }) {
  const inset = 0.008 * Math.max(width, height);
  const edges = [[0, inset, 1], [1, inset, 1], [0, width - inset, -1], [1, height - inset, -1]];
  return element("polygon", { class: verified ? "outline" : "outline unverified", points: edges.reduce((kept, edge) => cut(kept, ...edge), points).join(" ") });
}

/** `base` is a folder that goes without saying. */
export function caption(picture, base = "") {
  const below = base && picture.folder.startsWith(base) && /^[\\/]|^$/.test(picture.folder.slice(base.length));
  const folder = below ? picture.folder.slice(base.length + 1) : picture.folder;
  return element(
    "div",
    { class: "caption" },
    element("span", { class: "name" }, nameOf(picture)),
    folder && element("span", { class: "path", title: picture.folder }, folder),
  );
}

/** Only the picture is a link, so that the text under it can be selected. */
export function card(picture, { href, id = picture.key, base, frame = framed(picture, picture.thumbnail) }, ...facts) {
  const all = [picture.missing && badge("File out of reach", "warm"), facts].flat(Infinity).filter(Boolean);
  return element(
    "article",
    { class: "card" },
    element("a", { href, id: `picture-${id}`, "aria-label": nameOf(picture) }, frame),
    caption(picture, base),
    all.length > 0 && element("div", { class: "facts" }, all),
  );
}

/** Its whole path, its size, its capture time, its tags and its metadata. */
export function details(picture) {
  const path = element("span", { class: "whole-path" }, pathOf(picture));
  const copy = async (button) => {
    getSelection().selectAllChildren(path);
    await navigator.clipboard?.writeText(path.textContent); // it is there only on loopback or with TLS
    button.textContent = navigator.clipboard ? "Copied" : "Selected";
  };
  const rows = [
    [picture.folder ? "Path" : "Id", [path, " ", action("Copy", copy, { class: "small" })]],
    ["Size", `${picture.width} × ${picture.height}`],
    picture.taken && ["Taken", picture.taken.replace("T", " ")],
    picture.tags.length > 0 && ["Tags", picture.tags.map((q) => [element("a", { class: "chip", href: link("search", { q }) }, q), " "])],
    ...Object.entries(picture.metadata).map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value)]),
  ];
  return element("dl", {}, rows.filter(Boolean).map(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
}
