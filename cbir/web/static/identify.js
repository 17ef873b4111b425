// A photo with each entry that it shows outlined, beside those entries.

import { request } from "./api.js";
import { action, badge, bar, counted, element, failure, grid, hint, link, linkButton, loading, notice } from "./dom.js";
import { choosePhoto } from "./header.js";
import { layer } from "./layers.js";
import { narrower, narrowingOf } from "./narrowing.js";
import { card, nameOf, outline } from "./pictures.js";
import { loadQuery, placePicker } from "./query.js";
import { boxAround, wholeOf } from "./transforms.js";
import { Zoom } from "./zoom.js";

const percent = (probability) => (probability < 0.01 ? "under 1%" : probability > 0.99 ? "over 99%" : `${Math.round(100 * probability)}%`);

function numbered({ outline: points, likely }, number, picture) {
  const [x, y, width, height] = boxAround(points, wholeOf(picture)) ?? [];
  const label = element("text", { x: x + width / 2, y: y + height / 2 }, `${number}`);
  return element("g", { class: "numbered" }, outline(points, { ...picture, verified: likely }), label);
}

/** The entry at one place or, if that is in doubt, all that it may be. */
function placeSection(found, number, values, picture, base) {
  const region = boxAround(found.outline, wholeOf(picture))?.join();
  const entryCard = (entry, probability, kind) => {
    const href = link("match", { ...values, by: null, region, hit: entry.key });
    const metadata = Object.entries(entry.metadata).slice(0, 3).map(([name, value]) => element("span", { class: "path" }, `${name}: ${value}`));
    return card(entry, { href, id: `${number}-${entry.key}`, base }, badge(percent(probability), kind), metadata);
  };
  const rivals = found.look_alikes.map((entry, at) => entryCard(entry, found.alternatives[at][1]));
  const winner = entryCard(found, found.probability, found.likely ? "sure" : "");
  const title = element("h3", {}, `${number}. ${found.likely ? "Identified" : rivals.length ? "Not sure: it may be one of these" : "Not sure: it may be this"}`);
  if (!found.likely) return element("section", { class: "place unsure" }, title, grid([winner, rivals]));
  const lost = rivals.length > 0 && element("details", {}, element("summary", {}, counted(rivals.length, "look-alike")), grid(rivals));
  return element("section", { class: "place" }, title, winner, lost);
}

function byChooser(values, names) {
  const onchange = ({ target }) => (location.hash = link("identify", { ...values, by: target.value }));
  const options = ["", ...names].map((name) => element("option", { value: name, selected: name === values.by }, name ? `the same ${name}` : "the same file"));
  return element("label", { class: "choice" }, "An entry is", element("select", { id: "by", onchange }, options));
}

export async function identify(values, view) {
  const { fields, picture } = await loadQuery(values, view.signal);
  if (!picture) {
    const about = notice("Which of your entries does a photo show?", "Bring a photo of a shelf, a cover or a poster. Each indexed picture that it shows is named, and outlined on it.");
    about.append(action("Choose a photo", choosePhoto, { class: "primary" }));
    return view.put("Identify", element("h1", {}, "Identify"), about);
  }
  const [zoom, shapes] = [new Zoom(wholeOf(picture)), element("g")];
  const query = element(
    "section",
    { class: "query", "aria-label": "Photo" },
    element("h1", {}, nameOf(picture)),
    values.upload && placePicker(picture, (place) => (location.hash = link("identify", { ...values, ...place }))),
    zoom.pane(nameOf(picture), [layer(picture, { shapes: [shapes] })]),
    bar(zoom.controls(), action("Another photo", choosePhoto)),
    view.info.metadata.length > 0 && byChooser(values, view.info.metadata),
  );
  const list = element("section", { "aria-label": "Entries" }, loading("Looking…"));
  view.put("Identify", element("div", { class: "search halves" }, query, element("div", {}, narrower("identify", values, view), list)));
  try {
    const { found } = await request("identify", { fields: { ...fields, ...narrowingOf(values), by: values.by }, signal: view.signal });
    const sure = found.filter(({ likely }) => likely).length;
    const headline = [sure ? `${counted(sure, "entry", "entries")} identified` : "Nothing identified", found.length > sure && `${found.length - sure} in doubt`];
    const onward = linkButton("Search with this photo", link("search", { ...values, by: null }));
    shapes.append(...found.map((each, at) => numbered(each, at + 1, picture)));
    list.replaceChildren(
      bar(element("div", { role: "status" }, element("h2", {}, headline.filter(Boolean).join(", "))), onward),
      found.length
        ? element("div", { class: "grid" }, found.map((each, at) => placeSection(each, at + 1, values, picture, view.folders.base)))
        : hint("No indexed picture is in this photo as a whole. A search also finds parts, and other views."),
    );
  } catch (error) {
    list.replaceChildren(failure(error));
  }
}
