// The keyword box, and the images that it finds.

import { request } from "./api.js";
import { card } from "./collection.js";
import { badge, element, link, notice } from "./dom.js";

const HITS = 120;
const box = document.querySelector("#keywords");

box.addEventListener("submit", (event) => {
  event.preventDefault();
  location.hash = link("words", { q: box.elements.q.value });
});

/** The box shows only once the index has learned some keywords. */
export async function offerKeywords(signal) {
  const { words } = await request("words", signal);
  box.hidden = !words.length;
  box.querySelector("datalist").replaceChildren(...words.map((value) => element("option", { value })));
}

export async function searchKeywords({ q = "" }, put, signal) {
  box.elements.q.value = q;
  const { hits } = await request(`words/search?${new URLSearchParams({ q, k: HITS })}`, signal);
  if (!hits.length) return put(q, notice("No match", "No image is likely to show this."));
  const facts = (hit) => element("div", { class: "facts" }, hit.score < 1 ? badge("Predicted") : badge("Tagged", "verified"));
  put(
    q,
    element("h1", {}, q),
    element("p", { class: "hint" }, "Tagged images come first, then those likeliest to show it."),
    element("div", { class: "grid" }, hits.map((hit) => card(hit, facts(hit)))),
  );
}
