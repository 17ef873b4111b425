// A query beside its hits.

import { request } from "./api.js";
import { badge, caption, counted, element, failure, framed, link, loading, nameOf, notice, outline } from "./dom.js";
import { boxPicker, loadQuery } from "./query.js";

const STEP = 24;
const MOST = 480;

export const badges = (hit) => [
  hit.verified ? badge("Verified", "verified") : badge("Not verified"),
  hit.mirrored && badge("Mirrored", "mirrored"),
];

function hitCard(hit, { key, upload, region }) {
  const opened = { href: link("match", { key, upload, region, hit: hit.key }), "aria-label": `Open ${nameOf(hit)}` };
  const again = { href: link("search", { key: hit.key }), "aria-label": `Search with ${nameOf(hit)}` };
  return element(
    "article",
    { class: hit.verified ? "card hit" : "card hit unsure" },
    element("a", opened, framed(hit, 480, ...hit.outlines.map(outline)), caption(hit)),
    element("div", { class: "facts" }, badges(hit), element("a", { class: "again", ...again }, "Search")),
  );
}

export async function search(values, put, signal) {
  const { fields, picture } = await loadQuery(values, signal);
  const go = (changes) => (location.hash = link("search", { ...values, k: null, ...changes }));
  const onchange = (event) => go({ copies: event.target.checked || null });
  const copies = element("input", { id: "copies", type: "checkbox", checked: Boolean(values.copies), onchange });
  const results = element("section", { "aria-label": "Hits" }, loading("Searching…"));
  const panel = element(
    "aside",
    {},
    element("h1", { class: "name", title: picture.id }, nameOf(picture)),
    element("p", { class: "hint" }, "Drag a box to search for part of the picture."),
    boxPicker(picture, values.region, (region) => go({ region })),
    element("label", { class: "choice" }, copies, "Only copies of this very picture"),
  );
  put(nameOf(picture), element("div", { class: "search" }, panel, results));

  const k = Number(values.k) || STEP;
  try {
    const { hits } = await request("search", signal, { ...fields, region: values.region, copies: values.copies, k });
    const verified = hits.filter((hit) => hit.verified).length;
    if (!hits.length) return results.replaceChildren(notice("No match", "Nothing in the collection looks like this."));
    results.replaceChildren(
      element("h2", { role: "status" }, verified ? counted(verified, "verified hit") : "No verified match"),
      element("p", { class: "hint" }, verified ? "Open one to see its matches." : "These are only the nearest pictures."),
      element("div", { class: "grid" }, hits.map((hit) => hitCard(hit, values))),
    );
    if (hits.length === k && k < MOST) {
      const more = element("button", { id: "more", onclick: () => go({ k: Math.min(2 * k, MOST) }) }, "Show more");
      results.append(element("div", { class: "pager" }, more));
    }
  } catch (error) {
    results.replaceChildren(failure(error));
  }
}
