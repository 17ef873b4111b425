// A query and one hit: aligned in the viewer, and whole with the matching points between them.

import { request } from "./api.js";
import { boxOf } from "./boxes.js";
import { badge, bar, element, hint, link, linkButton, warning } from "./dom.js";
import { hitsOf, STEP } from "./hits.js";
import { markButtons, marksOf } from "./marks.js";
import { details, nameOf, outline, sized } from "./pictures.js";
import { loadQuery, pictureOf } from "./query.js";
import { Report } from "./report.js";
import { boxAround, corners, fitted, homography, project, wholeOf, widened } from "./transforms.js";
import { playButton, stretchLine } from "./video.js";
import { viewer } from "./viewer.js";

const HEIGHT = 600;
const GAP = 24;
const MOST_LINES = 60;
const MARGIN = 0.06; // around the part that matches, as a share of it

/** The two whole pictures. The lines between them are drawn when the promise `found` gives them. */
function pair({ picture, region }, hit, found) {
  const [own, other] = [picture, hit].map(({ height }) => HEIGHT / height);
  const offset = picture.width * own + GAP;
  const pane = (shown, x, scale, shapes) =>
    element(
      "svg",
      { x, width: shown.width * scale, height: HEIGHT, viewBox: wholeOf(shown).join(" ") },
      [shown.thumbnail, sized(shown, 1280)].map((href) => href && element("image", { href, width: shown.width, height: shown.height, preserveAspectRatio: "none" })),
      shapes,
    );
  const lines = element("g", { class: "lines" });
  found.then(({ points_a = [], points_b, mirrored }) => {
    const every = Math.ceil(points_a.length / MOST_LINES);
    for (let at = 0; at < points_a.length && mirrored === hit.mirrored; at += every) {
      const [[x1, y1], [x2, y2]] = [points_a[at].map((value) => value * own), [offset + points_b[at][0] * other, points_b[at][1] * other]];
      lines.append(element("line", { x1, y1, x2, y2 }), element("circle", { cx: x1, cy: y1, r: 2 }), element("circle", { cx: x2, cy: y2, r: 2 }));
    }
  });
  return element(
    "svg",
    { class: "pair", viewBox: `0 0 ${offset + hit.width * other} ${HEIGHT}`, role: "img", "aria-label": "The query and the hit" },
    pane(picture, 0, own, region && element("polygon", { class: "box", points: corners(boxOf(region, picture)).join(" ") })),
    pane(hit, offset, other, hit.matched.map((points) => outline(points, hit))),
    lines,
  );
}

/** The viewer, on one of the places where the hit shows the query. Without geometry, the two are only scaled alike. */
function closely({ picture, region, label }, hit, place) {
  const box = boxOf(region, picture);
  const [whole, part] = [hit.outlines[place], hit.matched[place]];
  const matrix = hit.verified ? homography(whole, corners(box)) : fitted((part && boxAround(part, wholeOf(hit))) ?? wholeOf(hit), box);
  const home = (hit.verified && boxAround(project(matrix, part), box)) || box;
  return viewer({ picture, label }, { picture: hit, label: "Hit" }, matrix, boxAround(corners(widened(home, MARGIN)), wholeOf(picture)));
}

/** The hit with this key and those beside it in the list, of which more are loaded if it is the last so far. */
async function around(key, hits, values, signal) {
  const isIt = (hit) => hit?.key === key;
  if (![...hits.best, ...hits.rest].some(isIt)) await hits.load(hits.total, false, signal);
  if (isIt(hits.best.at(-1))) await hits.load(hits.best.length + STEP, false, signal);
  if (isIt(hits.rest.at(-1)) && values.rest) await hits.load(hits.rest.length + STEP, true, signal);
  const all = [...hits.best, ...hits.rest];
  const at = all.findIndex(isIt);
  return at < 0 ? [] : [all[at - 1], all[at], all[at + 1]];
}

/** The query's picture or, among several examples, the one with this number. */
async function exampleOf(number, query, values, signal) {
  const mark = marksOf(values).filter(({ kind }) => kind === "like")[number - Boolean(query.picture)];
  if (!mark) return { ...query, region: values.region, label: "Query" };
  return { fields: { key: mark.key }, picture: await pictureOf(mark.key, signal), region: mark.region, label: "Marked right" };
}

export async function match(values, { put, signal, folders }) {
  const [query, about] = await Promise.all([loadQuery(values, signal), pictureOf(values.hit, signal)]);
  const hits = await hitsOf(values, query.fields, { signal, returning: true });
  const [previous, listed, next] = await around(about.key, hits, values, signal);
  const hasGeometry = listed && !hits.isExample(listed);
  const example = await exampleOf(hasGeometry ? listed.example : 0, query, values, signal);
  const fields = { ...example.fields, region: example.region, hit: about.key };
  const found = hasGeometry && !listed.verified ? Promise.resolve({}) : request("match", { fields, signal }).catch(() => ({}));
  let hit = { ...listed, ...about };
  if (!hasGeometry) {
    const { verified, mirrored, outline } = await found;
    hit = { ...hit, verified, mirrored, outlines: verified ? [outline] : [], matched: verified ? [outline] : [] };
  }

  const loaded = { shown: hits.best.length > STEP && hits.best.length, rest: values.rest && hits.rest.length };
  const to = (view, changes) => link(view, { ...values, ...loaded, place: null, ...changes });
  const beside = (text, other) => linkButton(text, other && to("match", { hit: other.key }), { id: text });
  const place = hit.outlines[Number(values.place) - 1] ? values.place - 1 : 0;
  const places = hit.outlines.map((_, at) => linkButton(`Place ${at + 1}`, to("match", { place: at + 1 }), { id: `place-${at}`, "aria-current": at === place && "true" }));
  const steer = (changes) => (location.hash = link("search", { ...values, hit: null, place: null, ...changes }));
  const marking = hits.canMark(listed ?? hit) && [markButtons(hit, values, steer), linkButton("Mark a part", to("mark"))];
  const drawing = hit.outlines.length > 0 && pair(example, hit, found);
  const onchange = (event) => drawing.classList.toggle("plain", !event.target.checked);
  const points = hit.verified && element("label", { class: "choice" }, element("input", { type: "checkbox", checked: true, onchange }), "Matching points");
  put(
    nameOf(hit),
    bar(
      linkButton("← Hits", to("search", { hit: null }), { "data-back": true }),
      element("h1", {}, nameOf(hit)),
      listed ? hits.badges(listed) : badge("Not among the hits"),
      element("div", { class: "bar onward" }, beside("Previous", previous), beside("Next", next)),
    ),
    hit.missing && warning("Its file is out of reach, so this is its thumbnail."),
    !hit.verified && hint("No exact detail is the same in both, so they are not aligned."),
    places.length > 1 && bar(places),
    closely(example, hit, place),
    stretchLine(hit, signal),
    bar(playButton(hit, signal), marking, linkButton("Search with this hit", link("search", { key: hit.key }))),
    element(
      "div",
      { class: "context" },
      element("div", {}, new Report(values, query.picture, folders).tick(hit), details(hit)),
      drawing && element("div", {}, bar(element("h2", {}, "Where it lies"), points), drawing),
    ),
  );
}
