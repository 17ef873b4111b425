// A query beside its hits.

import { action, bar, command, counted, element, failure, grid, hint, link, linkButton, loading, notice, warning } from "./dom.js";
import { hitsOf, STEP } from "./hits.js";
import { isNarrowed, narrower, WIDENED } from "./narrowing.js";
import { card, details, framed, nameOf, outline } from "./pictures.js";
import { boxPicker, faultOf, loadQuery, placePicker } from "./query.js";

const NARROW = 690; // pixels: the hits then lie below the query

const changed = (values, changes) => link("search", { ...values, shown: null, rest: null, ...changes });

function queryPanel(values, picture) {
  const go = (changes) => (location.hash = changed(values, changes));
  const onchange = (event) => go({ copies: event.target.checked, q: null });
  const copies = element("input", { id: "copies", type: "checkbox", checked: Boolean(values.copies), onchange });
  const beside = (text, key) => linkButton(text, key && changed(values, { key, region: null }), { id: text });
  return element(
    "section",
    { class: "query", "aria-label": "Query" },
    element("h1", {}, nameOf(picture)),
    element("p", { class: "hint by-mouse" }, "Drag a box to search for part of the picture."),
    values.upload && placePicker(picture, (place) => go({ ...place, region: null })),
    boxPicker(picture, values.region, (region) => go({ region })),
    element("label", { class: "choice" }, copies, "Only copies of this very picture"),
    bar(
      values.key && [beside("Previous", picture.previous), beside("Next", picture.next)],
      (picture.page || picture.seconds != null) && picture.path && linkButton("Whole file", link("", { within: picture.path })),
      values.q && linkButton("Only the words", changed(values, { key: null, upload: null, region: null, leaf: null, seconds: null })),
    ),
    values.key && element("details", { open: innerWidth > NARROW }, element("summary", {}, "About this picture"), details(picture)),
  );
}

function headline(hits) {
  if (hits.fields.copies) return hits.total ? counted(hits.total, "copy", "copies") : "No copies";
  const sure = hits.sure && counted(hits.sure, hits.byImage ? "verified hit" : "tagged image");
  const likely = hits.likely && (sure ? `${hits.likely.toLocaleString("en")} likely` : counted(hits.likely, "likely hit"));
  return [sure, likely].filter(Boolean).join(", ") || "No match";
}

/** It loads more in place, and notes that in the address. */
function hitList(hits, values, { signal, folders, amend }) {
  const hitCard = (hit) => {
    const href = hits.byImage ? link("match", { ...values, hit: hit.key }) : link("search", { key: hit.key });
    const frame = framed(hit, hit.thumbnail, hit.outlines.map((points) => outline(points, hit)));
    return card(hit, { href, frame, base: folders.base }, hits.badges(hit));
  };
  const [best, rest] = [element("div"), element("div")];
  const more = (place, name, loaded, isRest) => {
    const load = async () => {
      const before = loaded.length;
      await hits.load(before + STEP, isRest, signal);
      amend({ [name]: loaded.length });
      draw();
      place.querySelectorAll(".card > a")[before]?.focus({ preventScroll: true });
    };
    return element("div", { class: "pager" }, action("Show more", load));
  };
  const tier = (title, name, some) => some.length > 0 && element("section", { class: name }, title && element("h3", {}, title), grid(some.map(hitCard)));
  const fill = (place, ...nodes) => place.replaceChildren(...nodes.filter(Boolean));
  function draw() {
    const likelyTitle = hits.sure > 0 && (hits.byImage ? "Likely, though not verified" : "Likely, though not tagged");
    const tiers = [tier(null, "sure-hits", hits.best.slice(0, hits.sure)), tier(likelyTitle, "likely-hits", hits.best.slice(hits.sure))];
    fill(best, ...tiers, hits.best.length < hits.total && more(best, "shown", hits.best, false));
    const none = hits.exhausted && !hits.rest.length && hint("There are no others.");
    fill(rest, tier(null, "other-hits", hits.rest), none, !hits.exhausted && hits.rest.length > 0 && more(rest, "rest", hits.rest, true));
  }
  const ontoggle = async ({ target }) => {
    if (target.open === Boolean(values.rest)) return;
    try {
      if (target.open) rest.replaceChildren(loading("Searching…"));
      await hits.load(target.open ? STEP : 0, true, signal);
      amend({ rest: target.open && Math.max(hits.rest.length, 1) });
      draw();
    } catch (error) {
      rest.replaceChildren(failure(error));
    }
  };
  draw();
  const others = values.copies ? "The nearest pictures that are not copies" : "The nearest other pictures, probably unrelated";
  return [best, element("details", { class: "rest", open: Boolean(values.rest), ontoggle }, element("summary", {}, others), rest)];
}

async function resultsOf(values, fields, picture, view) {
  if (picture?.problem) {
    const cure = ["Bring it back, or run ", command("cbir index"), " if it has moved or changed."];
    return [notice("This picture cannot be searched with", `Only its thumbnail is here, as ${picture.problem}. `, cure)];
  }
  if (picture && values.region && faultOf(values.region, picture)) return [warning(faultOf(values.region, picture))];
  const hits = await hitsOf(values, fields, view);
  const none = values.copies ? "No other image is a copy of this very picture" : "No image is likely to show this";
  const wider = isNarrowed(values) && [" ", element("a", { href: changed(values, WIDENED) }, "Search everything")];
  return [
    bar(element("div", { role: "status" }, element("h2", {}, headline(hits))), hits.total > 0 && action("Save as CSV", hits.save)),
    hits.notice ? hint(hits.notice) : !hits.total && hint(none, wider && " under these conditions", ".", wider),
    ...(hits.notice && !hits.total ? [] : hitList(hits, values, view)),
  ].filter(Boolean);
}

export async function search(values, view) {
  const { fields, picture } = await loadQuery(values, view.signal);
  const title = picture ? nameOf(picture) : values.q ?? "Search";
  const results = element("section", { "aria-label": "Hits" }, loading("Searching…"));
  const side = element("div", {}, narrower("search", values, view), results);
  view.put(title, picture ? element("div", { class: "search" }, queryPanel(values, picture), side) : [element("h1", {}, title), side]);
  results.replaceChildren(...(await resultsOf(values, fields, picture, view).catch((error) => [failure(error)])));
}
