// The tabs, the search box, and the three ways to bring a photo.

import { element, link, onSubmit, warning } from "./dom.js";
import { narrowingOf } from "./narrowing.js";
import { keepUpload } from "./uploads.js";

const [form, file, drop] = ["#words", "#file", "#drop"].map((selector) => document.querySelector(selector));
const PARENTS = { compare: "duplicates" };
let shown = {};

const hasPhoto = ({ key, upload }) => Boolean(key || upload);

export function showHeader(name, values) {
  shown = values;
  for (const tab of document.querySelectorAll("[data-view]")) {
    tab.ariaCurrent = tab.dataset.view === (PARENTS[name] ?? name) ? "page" : null;
    tab.href = link(tab.dataset.view === "library" ? "" : tab.dataset.view, narrowingOf(values));
  }
  form.elements.q.value = values.q ?? "";
  form.elements.q.placeholder = hasPhoto(values) ? "Add words to this photo" : "Search by words";
}

export const offerKeywords = (words) => form.querySelector("datalist").replaceChildren(...words.map((value) => element("option", { value })));

function searchForWords() {
  const q = form.elements.q.value.trim();
  const kept = hasPhoto(shown) ? { ...shown, hit: null, shown: null, rest: null, copies: null } : narrowingOf(shown);
  location.hash = link(q || hasPhoto(shown) ? "search" : "", { ...kept, q });
}

async function searchFor(photo) {
  try {
    if (photo) location.hash = link("search", { upload: await keepUpload(photo), ...narrowingOf(shown) });
  } catch (error) {
    document.querySelector("main").prepend(warning(`This browser could not keep the photo: ${error.message}`));
  }
}

form.addEventListener("submit", onSubmit(searchForWords));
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
