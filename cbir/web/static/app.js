// Routing, and the three ways to bring a photo.

import { keepUpload } from "./api.js";
import { collection } from "./collection.js";
import { failure, link, loading } from "./dom.js";
import { duplicates } from "./duplicates.js";
import { match } from "./match.js";
import { search } from "./search.js";
import { offerKeywords, searchKeywords } from "./keywords.js";

const VIEWS = { collection, search, match, duplicates, words: searchKeywords };
const [main, file, drop] = ["main", "#file", "#drop"].map((selector) => document.querySelector(selector));
const scrolled = new Map();
let current = new AbortController();

async function show() {
  current.abort();
  const { signal } = (current = new AbortController());
  const [path, query] = location.hash.slice(2).split("?");
  const view = Object.hasOwn(VIEWS, path) ? path : "collection";
  for (const tab of document.querySelectorAll("[data-view]")) tab.ariaCurrent = tab.dataset.view === view ? "page" : null;
  const focused = document.activeElement?.id;
  const put = (title, ...nodes) => {
    if (signal.aborted) return;
    document.title = `${title} · cbir`;
    main.replaceChildren(...nodes.filter(Boolean));
    if (document.activeElement === document.body) (document.getElementById(focused) ?? main).focus({ preventScroll: true });
  };
  const slow = setTimeout(() => put("Loading", loading("Loading…")), 200);
  const shown = (...content) => (clearTimeout(slow), put(...content));
  offerKeywords(signal).catch(() => {}); // the view itself reports a server that is down
  try {
    await VIEWS[view](Object.fromEntries(new URLSearchParams(query)), shown, signal);
    if (!signal.aborted) scrollTo(0, scrolled.get(location.hash) ?? 0);
  } catch (error) {
    shown("Error", failure(error));
  }
}

async function searchFor(photo) {
  try {
    if (photo) location.hash = link("search", { upload: await keepUpload(photo) });
  } catch (error) {
    main.replaceChildren(failure(error));
  }
}

document.querySelector("#pick").addEventListener("click", () => file.click());
file.addEventListener("change", () => searchFor(file.files[0]).then(() => (file.value = "")));
addEventListener("paste", (event) => searchFor(event.clipboardData.files[0]));
addEventListener("dragover", (event) => {
  event.preventDefault();
  drop.hidden = !event.dataTransfer.types.includes("Files");
});
drop.addEventListener("dragleave", () => (drop.hidden = true));
addEventListener("drop", (event) => {
  event.preventDefault();
  drop.hidden = true;
  searchFor(event.dataTransfer.files[0]);
});
addEventListener("hashchange", (event) => {
  scrolled.set(new URL(event.oldURL).hash, scrollY);
  show();
});
addEventListener("retry", show);
show();
