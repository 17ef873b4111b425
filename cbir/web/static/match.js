// A query and one hit side by side, joined by their matches.

import { request } from "./api.js";
import { caption, counted, element, link, nameOf, outline, sized } from "./dom.js";
import { boxShape, loadQuery } from "./query.js";
import { badges } from "./search.js";

const HEIGHT = 600;
const GAP = 24;
const MOST_LINES = 60;

export async function match(values, put, signal) {
  const { key, upload, region } = values;
  const { fields, picture } = await loadQuery(values, signal);
  const [hit, found] = await Promise.all([
    request(`images/${encodeURIComponent(values.hit)}`, signal),
    request("match", signal, { ...fields, region, hit: values.hit }),
  ]);
  const [own, other] = [picture, hit].map(({ height }) => HEIGHT / height);
  const offset = picture.width * own + GAP;
  const pane = (shown, x, scale, shape) =>
    element(
      "svg",
      { x, width: shown.width * scale, height: HEIGHT, viewBox: `0 0 ${shown.width} ${shown.height}` },
      element("image", { href: sized(shown, 1280), width: shown.width, height: shown.height }),
      shape,
    );
  const every = Math.ceil(found.inliers / MOST_LINES);
  const lines = found.points_a.flatMap(([x, y], at) => {
    const ends = { x1: x * own, y1: y * own, x2: offset + found.points_b[at][0] * other, y2: found.points_b[at][1] * other };
    const dots = [[ends.x1, ends.y1], [ends.x2, ends.y2]].map(([cx, cy]) => element("circle", { cx, cy, r: 3 }));
    return at % every ? [] : [element("line", ends), ...dots];
  });
  const drawing = element(
    "svg",
    { class: "pair", viewBox: `0 0 ${offset + hit.width * other} ${HEIGHT}`, role: "img", "aria-label": "The query and the hit" },
    pane(picture, 0, own, boxShape(region)),
    pane(hit, offset, other, outline(found.outline)),
    lines,
  );
  const onchange = (event) => drawing.classList.toggle("plain", !event.target.checked);
  const toggle = element("input", { type: "checkbox", checked: true, onchange });
  put(
    nameOf(hit),
    element(
      "div",
      { class: "bar" },
      element("a", { class: "button", href: link("search", { key, upload, region }) }, "← Hits"),
      element("h1", {}, found.verified ? counted(found.inliers, "matching point") : "The geometry does not agree"),
      badges(found),
      found.verified && element("label", { class: "choice" }, toggle, "Lines"),
      element("a", { class: "button primary", href: link("search", { key: hit.key }) }, "Search with this hit"),
    ),
    drawing,
    element("div", { class: "bar ends" }, caption(picture), element("span", { class: "path" }, hit.id)),
  );
}
