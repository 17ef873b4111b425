// A search's hits as cards, in their tiers.

import { action, bar, command, counted, element, failure, grid, hint, link, loading, withCommands } from "./dom.js";
import { STEP } from "./hits.js";
import { markButtons } from "./marks.js";
import { isNarrowed, WIDENED } from "./narrowing.js";
import { card, framed, outline } from "./pictures.js";
import { stretchLine } from "./video.js";

function headline(hits) {
  if (hits.fields.copies) return hits.total ? counted(hits.total, "copy", "copies") : "No copies";
  const marked = hits.best.slice(0, hits.sure).filter(hits.isExample).length;
  const sure = hits.sure - hits.named - marked;
  const counts = [
    sure && counted(sure, hits.byImage ? "verified hit" : "tagged image"),
    hits.named && `${counted(hits.named, "image")} with that name`,
    hits.likely && (sure || hits.named ? `${hits.likely.toLocaleString("en")} likely` : counted(hits.likely, "likely hit")),
    marked && `${marked} marked right`,
  ];
  return counts.filter(Boolean).join(", ") || (hits.picture_only ? "No match with these words" : "No match");
}

const semanticHint = () =>
  hint("This index finds the very same object, print or view. To find a pet or a toy in another pose or place, run ", command("cbir index --semantic"), ".");

/** What may help next, and why nothing was found if that is so. */
function advice(hits, values, { semantic }) {
  if (hits.notice) return hint(withCommands(hits.notice));
  if (hits.best.some((hit) => !hits.isQuery(hit) && !hits.isExample(hit))) {
    const onlyMarksArePictures = values.like.length > 0 && !values.key && !values.upload; // so most hits of the words have gone
    if (onlyMarksArePictures && !semantic) return semanticHint();
    return hits.total > hits.named && !values.copies && hint("Mark hits right or wrong, and the search runs again.");
  }
  if (hits.picture_only) return null;
  const none = values.copies ? "No other image is a copy of this very picture" : `No ${hits.total ? "other " : ""}image is likely to show this`;
  const wider = isNarrowed(values) && [" ", element("a", { href: link("search", { ...values, rest: null, ...WIDENED }) }, "Search everything")];
  return [hint(none, wider && " under these conditions", ".", wider), hits.byImage && !values.copies && !semantic && semanticHint()];
}

/** It loads more in place, and notes that in the address. */
function hitList(hits, values, { signal, folders, amend }, report, steer) {
  const hitCard = (hit) => {
    const href = hits.byImage ? link("match", { ...values, hit: hit.key }) : link("search", { key: hit.key });
    const frame = framed(hit, hit.thumbnail, hit.matched.map((points) => outline(points, hit)));
    const marking = hits.canMark(hit) && markButtons(hit, values, steer);
    return card(hit, { href, frame, base: folders.base }, stretchLine(hit, signal), hits.badges(hit), marking, report.tick(hit));
  };
  const [best, rest] = [element("div"), element("div")];
  const more = (name, loaded, isRest) => {
    const load = async () => {
      const before = loaded.length;
      await hits.load(before + STEP, isRest, signal);
      amend({ [name]: loaded.length });
      draw();
      if (loaded[before]) document.getElementById(`picture-${loaded[before].key}`).focus({ preventScroll: true });
    };
    return element("div", { class: "pager" }, action("Show more", load));
  };
  const tier = (name, title) => {
    const some = [...hits.best, ...hits.rest].filter((hit) => hits.tierOf(hit) === name);
    return some.length > 0 && element("section", { class: `${name}-hits` }, title && element("h3", {}, title), grid(some.map(hitCard)));
  };
  const fill = (place, ...nodes) => place.replaceChildren(...nodes.filter(Boolean));
  function draw() {
    fill(
      best,
      tier("sure"),
      tier("named", hits.sure > hits.named && "With that name"),
      tier("likely", hits.sure > 0 && (hits.byImage ? "Likely, though not verified" : "Likely to show it")),
      hits.best.length < hits.total && more("shown", hits.best, false),
      tier("picture", "These match the picture, but not the words"),
    );
    const others = tier("other");
    fill(rest, others, hits.exhausted ? !others && hint("There are no others.") : others && more("rest", hits.rest, true));
  }
  const ontoggle = async ({ target }) => {
    if (target.open === Boolean(values.rest)) return;
    try {
      if (target.open) rest.replaceChildren(loading("Searching…"));
      await hits.load(target.open ? hits.picture_only + STEP : 0, true, signal);
      amend({ rest: target.open && Math.max(hits.rest.length, 1) });
      draw();
    } catch (error) {
      rest.replaceChildren(failure(error));
    }
  };
  draw();
  const others = values.copies ? "The nearest pictures that are not copies" : "The nearest other pictures, probably unrelated";
  const hasOthers = hits.byImage || hits.total > hits.named || (!hits.named && !hits.notice);
  return [best, hasOthers && element("details", { class: "rest", open: Boolean(values.rest), ontoggle }, element("summary", {}, others), rest)];
}

/** `steer` takes the changes to the address that a mark makes. */
export function results(hits, values, view, report, steer) {
  const [opener, form] = report.form(hits);
  const saving = [hits.total > 0 && action("Save as CSV", hits.save), hits.total + hits.picture_only > 0 && opener];
  const title = bar(element("div", { role: "status" }, element("h2", {}, headline(hits))), saving);
  return [title, form, advice(hits, values, view.info), hitList(hits, values, view, report, steer)].flat().filter(Boolean);
}
