// A query and one hit side by side. The verdict and the outlines are those of the list; only the lines are sought anew.

import { request } from "./api.js";
import { bar, element, hint, link, linkButton, warning } from "./dom.js";
import { hitsOf } from "./hits.js";
import { details, nameOf, outline, sized } from "./pictures.js";
import { boxShape, loadQuery } from "./query.js";

const HEIGHT = 600;
const GAP = 24;
const MOST_LINES = 60;

function pair(picture, region, hit, found) {
  const [own, other] = [picture, hit].map(({ height }) => HEIGHT / height);
  const offset = picture.width * own + GAP;
  const pane = (shown, x, scale, shapes) =>
    element(
      "svg",
      { x, width: shown.width * scale, height: HEIGHT, viewBox: `0 0 ${shown.width} ${shown.height}` },
      [shown.thumbnail, sized(shown, 1280)].map((href) => href && element("image", { href, width: shown.width, height: shown.height, preserveAspectRatio: "none" })),
      shapes,
    );
  const every = Math.ceil(found.points_a.length / MOST_LINES);
  const lines = found.points_a.flatMap(([x, y], at) => {
    const ends = { x1: x * own, y1: y * own, x2: offset + found.points_b[at][0] * other, y2: found.points_b[at][1] * other };
    const dots = [[ends.x1, ends.y1], [ends.x2, ends.y2]].map(([cx, cy]) => element("circle", { cx, cy, r: 2 }));
    return at % every ? [] : [element("line", ends), ...dots];
  });
  return element(
    "svg",
    { class: "pair", viewBox: `0 0 ${offset + hit.width * other} ${HEIGHT}`, role: "img", "aria-label": "The query and the hit" },
    pane(picture, 0, own, boxShape(region)),
    pane(hit, offset, other, hit.outlines.map((points) => outline(points, hit))),
    element("g", { class: "lines" }, lines),
  );
}

export async function match(values, { put, signal }) {
  const { fields, picture } = await loadQuery(values, signal);
  const hits = await hitsOf(values, fields, { signal, returning: true });
  const all = [...hits.best, ...hits.rest];
  const at = all.findIndex(({ key }) => key === Number(values.hit));
  const back = linkButton("← Hits", link("search", { ...values, hit: null }), { "data-back": true });
  if (at < 0) return put("Match", bar(back, element("h1", {}, "Match")), warning("This picture is no longer among the hits."));
  const hit = all[at];
  const found = hit.verified && (await request("match", { fields: { ...fields, region: values.region, hit: hit.key }, signal }));
  const agrees = found.verified && found.mirrored === hit.mirrored;
  const drawing = pair(picture, values.region, hit, agrees ? found : { points_a: [] });
  const onchange = (event) => drawing.classList.toggle("plain", !event.target.checked);
  const beside = (text, other) => linkButton(text, other && link("match", { ...values, hit: other.key }), { id: text });
  put(
    nameOf(hit),
    bar(
      back,
      element("h1", {}, nameOf(hit)),
      hits.badges(hit),
      agrees && element("label", { class: "choice" }, element("input", { type: "checkbox", checked: true, onchange }), "Matching points"),
    ),
    drawing,
    !hit.verified && hint("The two have no geometry in common that is beyond chance."),
    hit.missing && warning("Its file is out of reach, so this is its thumbnail."),
    bar(
      beside("Previous", all[at - 1]),
      beside("Next", all[at + 1]),
      linkButton("Search with this hit", link("search", { key: hit.key }), { class: "button primary" }),
    ),
    details(hit),
  );
}
