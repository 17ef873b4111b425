// A query beside its hits.

import { boxPicker, faultOf } from "./boxes.js";
import { action, bar, command, element, failure, isNarrowScreen, link, linkButton, loading, notice, onSubmit, warning } from "./dom.js";
import { hitsOf } from "./hits.js";
import { markList, UNMARKED } from "./marks.js";
import { narrower } from "./narrowing.js";
import { details, nameOf } from "./pictures.js";
import { loadQuery, placePicker } from "./query.js";
import { Report } from "./report.js";
import { results } from "./results.js";
import { playButton } from "./video.js";

const PAUSE = 500; // milliseconds after a mark, in which the next may follow before the hits move

function queryPanel(values, picture, { info, words, signal }, jump) {
  const changed = (changes) => link("search", { ...values, shown: null, rest: null, ...changes });
  const go = (changes) => (location.hash = changed(changes));
  const onchange = (event) => go({ copies: event.target.checked, q: null, ...UNMARKED });
  const copies = element("input", { id: "copies", type: "checkbox", checked: Boolean(values.copies), onchange });
  const beside = (text, key) => linkButton(text, key && changed({ key, region: null, ...UNMARKED }), { id: text });
  const typed = element("input", { id: "also", type: "search", list: "known", maxlength: 500, value: values.q, placeholder: "Words that hits must also fit", "aria-label": "Words that hits must also fit" });
  const adding = element("form", { class: "adding", onsubmit: onSubmit(() => go({ q: typed.value.trim(), copies: null })) }, typed, element("button", {}, "Add"));
  return element(
    "section",
    { class: "query", "aria-label": "Query" },
    element("h1", {}, nameOf(picture)),
    jump,
    element("p", { class: "hint by-mouse" }, "Drag a box to search for part of the picture."),
    values.upload && placePicker(picture, (place) => go({ ...place, region: null, ...UNMARKED })),
    boxPicker(picture, values.region, "Search", (region) => go({ region, ...UNMARKED })),
    (info.text || words.length > 0) && adding,
    element("label", { class: "choice" }, copies, "Only copies of this very picture"),
    bar(
      values.key && [beside("Previous", picture.previous), beside("Next", picture.next), playButton(picture, signal)],
      values.upload && linkButton("Identify what it shows", link("identify", { upload: values.upload, leaf: values.leaf, seconds: values.seconds })),
      (picture.page || picture.seconds != null) && picture.path && linkButton("Whole file", link("", { within: picture.path })),
    ),
    values.key && element("details", { open: !isNarrowScreen() }, element("summary", {}, "About this picture"), details(picture)),
  );
}

export async function search(values, view) {
  const { fields, picture } = await loadQuery(values, view.signal);
  const title = picture ? nameOf(picture) : values.q ?? "Search";
  const report = new Report(values, picture, view.folders);
  const [conditions, list] = [element("div"), element("section", { "aria-label": "Hits", tabindex: -1 }, loading("Searching…"))];
  const side = element("div", { class: "answer" }, conditions, list);
  const jump = action("Searching… ↓", () => side.scrollIntoView(), { class: "jump" }); // where the hits lie below the query
  let running, steered; // the search under way, and a token for the latest mark

  async function content(returning) {
    if (picture?.problem) {
      const cure = ["Bring it back, or run ", command("cbir index"), " if it has moved or changed."];
      return [notice("This picture cannot be searched with", `Only its thumbnail is here, as ${picture.problem}. `, cure)];
    }
    if (picture && values.region && faultOf(values.region, picture)) return [warning(faultOf(values.region, picture))];
    return results(await hitsOf(values, fields, { ...view, returning }), values, view, report, steer);
  }

  async function find(returning) {
    const own = steered;
    conditions.replaceChildren(narrower("search", values, view), markList(values, steer, view.signal) || "");
    const nodes = await content(returning).catch((error) => [failure(error)]);
    if (own !== steered) return;
    const focused = document.activeElement.id;
    list.replaceChildren(...nodes);
    list.ariaBusy = null;
    jump.textContent = `${list.querySelector("h2")?.textContent ?? "That did not work"} ↓`;
    if (focused && document.activeElement === document.body) (document.getElementById(focused) ?? list).focus({ preventScroll: true });
  }

  // The hits stay on screen, so that more can be marked. Those marks wait for the search under way, and share the next.
  async function steer(changes) {
    view.advance(changes);
    const own = (steered = {});
    list.ariaBusy = true;
    await Promise.all([running, new Promise((resolve) => setTimeout(resolve, PAUSE))]);
    if (own === steered && !view.signal.aborted) running = find(false);
  }

  view.put(title, picture ? element("div", { class: "search" }, queryPanel(values, picture, view, jump), side) : [element("h1", {}, title), side]);
  running = find(view.returning);
  const asksMore = values.region || values.like.length || values.unlike.length;
  if (picture && asksMore && isNarrowScreen() && !view.signal.aborted) side.scrollIntoView();
  await running;
}
